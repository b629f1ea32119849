package rocketmq

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// An unpacker decodes the bodies of one request. It stops at the broker's limits,
// however much they would come to.
type unpacker struct{ total int }

func (u *unpacker) unpack(encoding pb.Encoding, body []byte) ([]byte, error) {
	switch encoding {
	case pb.Encoding_ENCODING_UNSPECIFIED, pb.Encoding_IDENTITY:
		return body, nil
	case pb.Encoding_GZIP:
	default:
		return nil, refuse(pb.Code_UNSUPPORTED, "the body encoding %s is not served: send the body as it is, or with gzip", encoding)
	}
	plain, err := inflate(body, min(broker.MaxMessageBytes, broker.MaxRequestBytes-u.total)+1)
	switch u.total += len(plain); {
	case len(plain) > broker.MaxMessageBytes:
		return nil, refuse(pb.Code_MESSAGE_BODY_TOO_LARGE, "the body unpacks to more than the limit of %d bytes", broker.MaxMessageBytes)
	case u.total > broker.MaxRequestBytes:
		return nil, refuse(pb.Code_PAYLOAD_TOO_LARGE, "the bodies unpack to more than a request's limit of %d bytes", broker.MaxRequestBytes)
	case err != nil:
		return nil, refuse(pb.Code_MESSAGE_CORRUPTED, "the body is marked as gzip, but does not unpack: %v", err)
	default:
		return plain, nil
	}
}

var gzipMagic = []byte{0x1f, 0x8b}

// inflate returns at most the first limit bytes. As in the clients, what the
// protocol calls gzip may also be zlib.
func inflate(packed []byte, limit int) (plain []byte, err error) {
	var r io.Reader
	if bytes.HasPrefix(packed, gzipMagic) {
		r, err = gzip.NewReader(bytes.NewReader(packed))
	} else {
		r, err = zlib.NewReader(bytes.NewReader(packed))
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, int64(limit)))
}
