// Package grpccodec has gRPC encode messages with their generated
// vtprotobuf methods, which use no reflection.
//
// Unlike the standard codec, those methods do not check that strings are UTF-8.
// The broker checks whatever it keeps.
package grpccodec

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// ServerOption installs the codec for every service of a server. Messages that
// lack the generated methods go through the standard codec. A request may have
// so many items in its lists and maps, and so many messages within it.
func ServerOption(items, objects int) grpc.ServerOption {
	c := newCodec()
	c.most = &census{items, objects}
	return grpc.ForceServerCodecV2(c)
}

// DialOption installs the codec for every call on a connection.
func DialOption() grpc.DialOption {
	return grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()))
}

type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

type codec struct {
	standard encoding.CodecV2
	most     *census // nil is no limit
}

func newCodec() codec { return codec{standard: encoding.GetCodecV2(proto.Name)} }

func (codec) Name() string { return proto.Name }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(generated)
	if !ok {
		return c.standard.Marshal(v)
	}
	size := message.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		data := make([]byte, size)
		if _, err := message.MarshalToSizedBufferVT(data); err != nil {
			return nil, err
		}
		return mem.BufferSlice{mem.SliceBuffer(data)}, nil
	}
	data := pool.Get(size)
	if _, err := message.MarshalToSizedBufferVT(*data); err != nil {
		pool.Put(data)
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(data, pool)}, nil
}

// Unmarshal copies what it decodes, so a message may outlive its call.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(generated)
	if !ok {
		return c.standard.Unmarshal(data, v)
	}
	whole := data.MaterializeToBuffer(pool)
	defer whole.Free()
	if c.most != nil {
		if err := c.most.check(whole.ReadOnlyData(), v); err != nil {
			return err
		}
	}
	return message.UnmarshalVT(whole.ReadOnlyData())
}
