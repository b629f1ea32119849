package rocketmq_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"testing"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

func pack[W io.WriteCloser](t *testing.T, format func(io.Writer) W, plain []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	w := format(&packed)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return packed.Bytes()
}

func (f *fixture) packed(body []byte) *pb.Message {
	m := f.normal("")
	m.Body, m.SystemProperties.BodyEncoding = body, pb.Encoding_GZIP
	return m
}

func TestPackedBodyIsStoredPlain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, body := range [][]byte{pack(t, gzip.NewWriter, []byte("hello")), pack(t, zlib.NewWriter, []byte("hello"))} {
			f.store(f.packed(body))
			if got := f.simple("x").expect("hello").GetSystemProperties().GetBodyEncoding(); got != pb.Encoding_IDENTITY {
				t.Fatalf("it arrives as %s", got)
			}
			wantCode(t, f.trySend(f.packed(body[:len(body)-1])).GetStatus(), pb.Code_MESSAGE_CORRUPTED)
		}
	})
}

func TestUnpackingIsBounded(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		largest := pack(t, gzip.NewWriter, make([]byte, broker.MaxMessageBytes))
		// It would come to 2 GiB. Its end is broken, which would show if it were read.
		bomb := append(bytes.Repeat(largest, 512), "broken"...)
		wantCode(t, f.trySend(f.normal("A"), f.packed(bomb)).GetStatus(), pb.Code_MESSAGE_BODY_TOO_LARGE)

		var batch []*pb.Message
		for range 512 {
			batch = append(batch, f.packed(largest))
		}
		wantCode(t, f.trySend(append(batch, f.packed([]byte("broken")))...).GetStatus(), pb.Code_PAYLOAD_TOO_LARGE)
		f.simple("x").expect("")

		f.store(f.packed(largest))
	})
}
