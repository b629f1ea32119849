package broker_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func subscribing(filter string) exchange.Request {
	return exchange.Request{Verb: exchange.Subscribe, Subscription: &exchange.Subscription{Filter: filter, QoS: 1}}
}

func publishing(name string, retain bool) exchange.Request {
	return exchange.Request{Message: &exchange.Message{Topic: name, QoS: 1, Retain: retain, Content: make(mailbox.Packed, 256)}}
}

func TestMembersOfAShareReadItsQueueOnce(t *testing.T) {
	run(t, func(r *rig) {
		var members []*broker.Session
		for _, name := range numbered("member", 50) {
			s, err := r.NewSession(r.ctx, name)
			r.ok(err)
			r.ok(errOf(s.Connect(r.ctx, exchange.Connect{})))
			r.ok(errOf(s.Submit(r.ctx, []exchange.Request{subscribing("$share/workers/jobs")})))
			members = append(members, s)
		}
		before := r.store.journalled.Load()
		r.ok(errOf(members[0].Submit(r.ctx, slices.Repeat([]exchange.Request{publishing("jobs", false)}, len(members)))))
		queued := r.store.journalled.Load() - before
		r.sleep(4 * time.Second) // for a checkpoint

		before = r.store.read.Load()
		resume := r.store.blockScans()
		var trading sync.WaitGroup
		for _, s := range members {
			trading.Go(func() {
				if traded, err := s.Trade(r.ctx, exchange.Trade{Room: 1}); err != nil || len(traded.Deliveries) != 1 {
					t.Errorf("%s got %d messages and %v, want one", s.Name(), len(traded.Deliveries), err)
				}
			})
		}
		r.sleep(time.Millisecond)
		resume()
		trading.Wait()
		if read := r.store.read.Load() - before; read < queued/2 || read > 2*queued {
			t.Errorf("read %d bytes of a queue of %d", read, queued)
		}
	})
}
