//go:build linux && !race

package limits

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

const stockSend = pb.MessagingService_SendMessage_FullMethodName

// frame is a gRPC message that announces size bytes, whatever it has.
func frame(compressed byte, size int, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{compressed}, uint32(size)), data...)
}

// callGRPC sends exactly these bytes, and never ends its side of the call unless they are a
// whole frame. It returns the first message of the reply.
func (r rig) callGRPC(method string, request []byte, headers ...string) ([]byte, error) {
	var body io.Reader = bytes.NewReader(request)
	if len(request) < 5+int(binary.BigEndian.Uint32(request[1:])) {
		never, end := io.Pipe()
		defer end.Close()
		body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(body, never), never}
	}
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://"+r.GRPC()+method, body)
	r.ok(err)
	headers = append(headers, "Content-Type: application/grpc", "X-Mq-Client-Id: test")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	transport := &http.Transport{Protocols: &http.Protocols{}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	reply, err := (&http.Client{Transport: transport, Timeout: patience}).Do(req)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if status := reply.Header.Get("Grpc-Status") + reply.Trailer.Get("Grpc-Status"); err != nil || status != "0" {
		return nil, fmt.Errorf("gRPC status %s: %s%s (%w)", status, reply.Header.Get("Grpc-Message"), reply.Trailer.Get("Grpc-Message"), err)
	}
	return data[min(5, len(data)):], nil
}

func (r rig) tryGRPC(method string, request []byte, headers ...string) func() error {
	return func() error {
		_, err := r.callGRPC(method, request, headers...)
		return err
	}
}

func stock(change func(m *pb.Message)) *pb.Message {
	m := &pb.Message{
		Topic:            &pb.Resource{Name: "chat"},
		SystemProperties: &pb.SystemProperties{MessageType: pb.MessageType_LITE, LiteTopic: new("alice")},
	}
	change(m)
	return m
}

func (r rig) sendStock(messages ...*pb.Message) error {
	data, err := (&pb.SendMessageRequest{Messages: messages}).MarshalVT()
	r.ok(err)
	if data, err = r.callGRPC(stockSend, frame(0, len(data), data)); err != nil {
		return err
	}
	var reply pb.SendMessageResponse
	if r.ok(proto.Unmarshal(data, &reply)); reply.GetStatus().GetCode() != pb.Code_OK {
		return fmt.Errorf("%v: %s", reply.GetStatus().GetCode(), reply.GetStatus().GetMessage())
	}
	return nil
}

func TestRocketMQSends(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	plain := func(size int) *pb.Message { return stock(func(m *pb.Message) { m.Body = make([]byte, size) }) }
	packed := func(body []byte) *pb.Message {
		return stock(func(m *pb.Message) { m.Body, m.SystemProperties.BodyEncoding = body, pb.Encoding_GZIP })
	}
	r.passAndMeet(
		limit{"message", largestMessage, "MESSAGE_BODY_TOO_LARGE", "", func(n int) error { return r.sendStock(plain(n)) }},
		limit{"gzipped message", largestMessage, "MESSAGE_BODY_TOO_LARGE", "", func(n int) error { return r.sendStock(packed(zipped(r, n))) }},
		limit{"properties", 128, "MESSAGE_PROPERTIES_TOO_LARGE", "", func(n int) error {
			return r.sendStock(stock(func(m *pb.Message) { m.UserProperties = properties(n) }))
		}},
		limit{"messages", 1000, "PAYLOAD_TOO_LARGE", "", func(n int) error { return r.sendStock(copies(n, plain(1))...) }},
		limit{"request", 16 * mib, "PAYLOAD_TOO_LARGE", "", func(n int) error { return r.sendStock(append(copies(15, plain(mib)), plain(n-15*mib))...) }},
	)
	r.refuses(func() error { return r.sendStock(packed(gzipBomb(r))) }, "MESSAGE_BODY_TOO_LARGE", "unpacks")
	r.refuses(func() error { return r.sendStock(copies(1000, packed(zipped(r, 2*mib)))...) }, "PAYLOAD_TOO_LARGE", "unpack")
}

func TestGRPCRefusesWhatIsAnnouncedOrWouldSwell(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	bomb := gzipBomb(r)
	for _, method := range []string{stockSend, cubbypb.Broker_Send_FullMethodName} {
		r.refuses(r.tryGRPC(method, frame(0, 20*mib+1, nil)), "status 8", "20971520")
		r.refuses(r.tryGRPC(method, frame(1, len(bomb), nil), "Grpc-Encoding: gzip"), "status 12", "gzip")
		r.refuses(r.tryGRPC(method, frame(1, len(bomb), bomb), "Grpc-Encoding: gzip"), "status 12", "gzip")
	}
	r.ok(r.tryGRPC(stockSend, frame(0, 0, nil), "Padding: "+text(63*kib))())
	r.refuses(r.tryGRPC(stockSend, frame(0, 0, nil), "Padding: "+text(64*kib)), "stream error")

	// Two bytes each would come to a hundred.
	emptyMessages := bytes.Repeat([]byte{0x0a, 0}, 10*mib)
	r.refuses(r.tryGRPC(stockSend, frame(0, len(emptyMessages), emptyMessages)), "50000 objects")
	r.refuses(func() error {
		return r.sendStock(stock(func(m *pb.Message) { m.SystemProperties.Keys = make([]string, 500_001) }))
	}, "500000 items")
	numbers, err := (&cubbypb.SendRequest{Numbers: make([]uint64, 500_001)}).MarshalVT()
	r.ok(err)
	r.refuses(r.tryGRPC(cubbypb.Broker_Send_FullMethodName, frame(0, len(numbers), numbers)), "500000 items")

	fullest := stock(func(m *pb.Message) {
		m.UserProperties, m.SystemProperties.Keys = properties(128), listOf(128, numbered)
	})
	r.ok(r.sendStock(copies(1000, fullest)...))
}

func TestGoClient(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	c, err := client.New(r.GRPC())
	r.ok(err)
	defer c.Close()
	send := func(m client.Message) error {
		m.Mailbox = "alice"
		_, err := c.Send(t.Context(), "chat", m)
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			return fmt.Errorf("%s: %w", refusal.Code, err)
		}
		return err
	}
	r.passAndMeet(
		limit{"message", largestMessage, "message_too_large", "", func(n int) error { return send(client.Message{Body: make([]byte, n)}) }},
		limit{"properties", 128, "properties_too_large", "", func(n int) error { return send(client.Message{Properties: properties(n)}) }},
		limit{"bytes of properties", 16 * kib, "properties_too_large", "", func(n int) error { return send(client.Message{Tag: text(n)}) }},
		limit{"message id", 255, "invalid_id", "", func(n int) error { return send(client.Message{ID: text(n)}) }},
	)
}

func TestABackupIsNeitherUnpackedNorTakenAtItsWord(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	file := filepath.Join(t.TempDir(), "backup")
	if backup := r.Client("backup", file); backup.Wait() != 0 {
		t.Fatal("the backup failed")
	}
	whole, err := os.ReadFile(file)
	r.ok(err)
	// The first frame is the header, in JSON. Its kind and length come before that.
	announcing := func(size uint32) []byte {
		return binary.BigEndian.AppendUint32(bytes.Clone(whole[:bytes.IndexByte(whole, '{')-4]), size)
	}
	for want, content := range map[string][]byte{
		"not a Cubby backup":  gzipBomb(r),
		"a frame is too long": announcing(256*mib + 1),
		"no end mark":         announcing(256 * mib),
	} {
		r.ok(os.WriteFile(file, content, 0o600))
		folder := filepath.Join(t.TempDir(), "new")
		restore := harness.Run(t, "restore", file, "--data", folder)
		if restore.Wait() == 0 || !strings.Contains(restore.Stderr(), want) {
			t.Errorf("want a failure with %q", want)
		}
		if made, _ := os.ReadDir(folder); len(made) > 0 {
			t.Errorf("%s: the folder has %v", want, made)
		}
	}
}
