package native_test

// The client's tests cover what a client does. These send what none would.

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/cubbytest"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) (context.Context, cubbypb.BrokerClient) {
	conn, err := grpc.NewClient(cubbytest.Start(t).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	t.Cleanup(func() { cancel(); _ = conn.Close() })
	return ctx, cubbypb.NewBrokerClient(conn)
}

func oneMessage() *cubbypb.SendRequest {
	req := &cubbypb.SendRequest{Producer: &cubbypb.Producer{Id: 1, Epoch: 1}, Topic: "chat", Messages: cubbypb.NewMessages(), Numbers: []uint64{0}}
	req.Messages.Add("ada", "", []byte("hello"), nil)
	return req
}

func sendOne(ctx context.Context, t *testing.T, c cubbypb.BrokerClient, req *cubbypb.SendRequest) (*cubbypb.SendResponse, error) {
	stream, err := c.Send(ctx)
	must(t, err)
	must(t, stream.Send(req))
	must(t, stream.CloseSend())
	resp, err := stream.Recv()
	if err == nil {
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v", err)
		}
	}
	return resp, err
}

func TestMalformedSendsAreRefused(t *testing.T) {
	ctx, c := start(t)
	for name, spoil := range map[string]func(*cubbypb.SendRequest){
		"no producer":      func(r *cubbypb.SendRequest) { r.Producer = nil },
		"no messages":      func(r *cubbypb.SendRequest) { r.Messages = nil },
		"no numbers":       func(r *cubbypb.SendRequest) { r.Numbers = nil },
		"too many numbers": func(r *cubbypb.SendRequest) { r.Numbers = make([]uint64, broker.MaxBatch+1) },
		"missing column":   func(r *cubbypb.SendRequest) { r.Messages.Ids = nil },
		"wrong size":       func(r *cubbypb.SendRequest) { r.Messages.Bodies.Sizes[0] = 1 << 31 },
		"stray extras":     func(r *cubbypb.SendRequest) { r.Messages.Extras = []*cubbypb.Extras{{Index: 1}} },
		"half a property":  func(r *cubbypb.SendRequest) { r.Messages.Extras = []*cubbypb.Extras{{Properties: []string{"a"}}} },
	} {
		req := oneMessage()
		spoil(req)
		if _, err := sendOne(ctx, t, c, req); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := c.Supersede(ctx, &cubbypb.SupersedeRequest{Topic: "chat"}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a supersede with no message: got %v", err)
	}
	if _, err := c.EndHold(ctx, &cubbypb.EndHoldRequest{Topic: "chat"}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("no ending: got %v", err)
	}
	resp, err := sendOne(ctx, t, c, oneMessage())
	if must(t, err); !slices.Equal(resp.Offsets, []uint64{0}) || len(resp.Exceptions) > 0 {
		t.Errorf("the first good message got %v", resp)
	}
}

func TestReceiptsOfAnotherStoreAreStale(t *testing.T) {
	ctx, c := start(t)
	_, err := sendOne(ctx, t, c, oneMessage())
	must(t, err)
	stream, err := c.Consume(ctx)
	must(t, err)
	exchange := func(req *cubbypb.ConsumeRequest) (*cubbypb.ConsumeResponse, error) {
		must(t, stream.Send(req))
		return stream.Recv()
	}
	_, err = exchange(&cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Open{Open: &cubbypb.Open{
		Member: &cubbypb.Member{Topic: "chat", Group: "agents", Consumer: "one"}, Mailboxes: []string{"ada"}, Credit: 1,
	}}})
	must(t, err)
	resp, err := exchange(&cubbypb.ConsumeRequest{}) // a ping has no answer of its own
	must(t, err)

	receipts := resp.GetDeliveries().GetReceipts()
	cubbypb.Add(receipts, "foreign")
	ack := &cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Settle{Settle: &cubbypb.Settle{Receipts: receipts}}}
	resp, err = exchange(ack)
	if must(t, err); resp.GetSettled().GetCount() != 2 || !slices.Equal(resp.GetSettled().GetStale(), []uint32{1}) {
		t.Errorf("got %v", resp)
	}

	receipts.Sizes[0]++
	if _, err := exchange(ack); status.Code(err) != codes.InvalidArgument {
		t.Errorf("sizes that do not add up: got %v", err)
	}
}

func TestReceiptsOfAMissingTopicAreStale(t *testing.T) {
	ctx, c := start(t)
	stream, err := c.Consume(ctx)
	must(t, err)
	must(t, stream.Send(&cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Open{Open: &cubbypb.Open{
		Member: &cubbypb.Member{Topic: "chat", Group: "agents", Consumer: "one"}, Mailboxes: []string{"*"}, Credit: 1,
	}}}))
	resp, err := stream.Recv()
	if must(t, err); !resp.GetOpened().GetWaiting() {
		t.Fatalf("got %v", resp)
	}
	receipts := &cubbypb.Column{}
	cubbypb.Add(receipts, "foreign")
	must(t, stream.Send(&cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Settle{Settle: &cubbypb.Settle{Receipts: receipts}}}))
	resp, err = stream.Recv()
	if must(t, err); resp.GetSettled().GetCount() != 1 || !slices.Equal(resp.GetSettled().GetStale(), []uint32{0}) {
		t.Errorf("got %v", resp)
	}
}

func TestClientsKnowTheLimits(t *testing.T) {
	known := []int{cubbypb.MaxBatch, cubbypb.MaxMessageBytes, cubbypb.MaxProperties, cubbypb.MaxCredit, cubbypb.MaxMailboxes, cubbypb.MaxMailboxName}
	kept := []int{broker.MaxBatch, broker.MaxMessageBytes, broker.MaxProperties, broker.MaxStreamCredit, broker.MaxSubscriptions, broker.MaxMailboxName}
	if !slices.Equal(known, kept) {
		t.Errorf("the protocol has %v, and the broker %v", known, kept)
	}
}
