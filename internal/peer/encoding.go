package peer

import (
	"math"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/grpc/mem"
)

// Fields go by name, and unknown ones are ignored, so a release may add some without
// changing the protocol's version.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

// Raw is a value that has been encoded already, or is yet to be decoded.
type Raw = cbor.RawMessage

// Encode returns a value as it travels.
func Encode(value any) (Raw, error) { return encoding.Marshal(value) }

// Decode undoes Encode. The value shares no memory with raw.
func Decode(raw Raw, value any) error { return decoding.Unmarshal(raw, value) }

type grpcCodec struct{}

func (grpcCodec) Name() string { return "cbor" }

func (grpcCodec) Marshal(value any) (mem.BufferSlice, error) {
	data, err := Encode(value)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (grpcCodec) Unmarshal(data mem.BufferSlice, value any) error {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return Decode(whole.ReadOnlyData(), value)
}
