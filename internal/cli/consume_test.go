package cli

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/server"
)

// brokerWith returns a client of a new broker whose mailbox chat/m holds bodies.
func brokerWith(t *testing.T, bodies ...string) *client {
	t.Helper()
	running, err := server.Start(t.Context(), server.Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", Shards: 1, AutoCreate: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = running.Close() })
	c := &client{server: "http://" + running.HTTPAddr(), printer: printer{out: io.Discard, err: io.Discard}}
	for _, body := range bodies {
		if err := c.post(t.Context(), mailboxPath("chat", "m")+"/messages", textMessage(body), nil); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// A fullDisk takes a number of lines and then fails.
type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room--; d.room < 0 {
		return 0, syscall.ENOSPC
	}
	return len(p), nil
}

func TestConsumeAcksOnlyWhatItPrinted(t *testing.T) {
	ctx := t.Context()
	c := brokerWith(t, "one", "two", "three", "four")
	c.out = &fullDisk{room: 2}
	path := groupPath("chat", "agents")
	if _, err := c.exchange(ctx, http.MethodPut, path, wire.GroupPatch{Window: wire.Set(10)}, nil); err != nil {
		t.Fatal(err)
	}

	m := consumer{client: c, path: path, count: 4, request: wire.Receive{Consumer: "test", Mailboxes: []string{broker.Wildcard}}}
	if err := m.consume(ctx); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("consume = %v, want the failure to print", err)
	}
	if err := m.leave(ctx); err != nil {
		t.Fatal(err)
	}

	var rest strings.Builder
	c.out, m.count = &rest, 2
	if err := m.consume(ctx); err != nil {
		t.Fatal(err)
	}
	if want := "m #2: three\nm #3: four\n"; rest.String() != want {
		t.Errorf("the next consumer printed %q, want %q", rest.String(), want)
	}
}
