package mqtt

import (
	"bufio"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

func TestManyWillsReachTheirMailboxAtOnceAndOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 3 * willsAtOnce
		ok := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		store, err := pebblestore.Open("data", pebblestore.Options{FS: storetest.NewDisk(), Shards: 2})
		ok(err)
		defer store.Close()
		b, err := broker.Open(t.Context(), store, broker.Options{AutoCreate: true})
		ok(err)
		defer b.Close()
		s := New(b, Options{})
		defer s.Stop(t.Context())

		var conns []net.Conn
		for i := range clients {
			near, far := net.Pipe()
			s.Serve(far)
			hello := &packet.Connect{ClientID: fmt.Sprint(i), CleanStart: true, Will: &packet.Publish{Topic: "$cubby/devices/lost"}}
			_, err := near.Write(hello.Append(nil, packet.V5))
			ok(err)
			_, err = packet.Read(bufio.NewReader(near), packet.V5, 1024)
			ok(err)
			conns = append(conns, near)
		}
		for _, conn := range conns {
			ok(conn.Close())
		}

		for _, wait := range []time.Duration{time.Second, 4 * exchange.WatchEvery} {
			time.Sleep(wait)
			reader, err := b.Follow(t.Context(), "devices", "lost", mailbox.Position{Kind: mailbox.AtOldest})
			ok(err)
			stored := 0
			for more := true; more; {
				stretch, err := reader.Next(t.Context(), time.Millisecond)
				ok(err)
				stored, more = stored+len(stretch.Messages), len(stretch.Messages) > 0
			}
			if stored != clients {
				t.Fatalf("after %v the mailbox has %d wills, want %d", wait, stored, clients)
			}
		}
	})
}
