package broker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

// A crowd is producers and consumers that work at once, and retry as real ones
// do. It notes who is working on each mailbox, and what has been done.
type crowd struct {
	*rig
	faults bool // whether storage may refuse

	mu      sync.Mutex
	working map[string]string
	done    map[string][]string
}

// retry repeats a call for as long as storage refuses it.
func (c *crowd) retry(ctx context.Context, do func() error) {
	for ctx.Err() == nil {
		err := do()
		if err == nil || ctx.Err() != nil {
			return
		}
		if !c.faults || fault.CodeOf(err).Kind() != fault.KindUnavailable {
			c.t.Errorf("unexpected error: %v", err)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (c *crowd) produce(name string, ids []string, dice *rand.Rand) {
	for _, id := range ids {
		c.retry(c.ctx, func() error { return c.trySend(text(name, id)).Err })
		time.Sleep(time.Duration(dice.IntN(3)) * 100 * time.Millisecond)
	}
}

func (c *crowd) consume(ctx context.Context, w *worker, dice *rand.Rand) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		var got broker.Received
		req := w.request(broker.Receive{Max: 1 + dice.IntN(4), Wait: 20 * time.Second, RequestID: fmt.Sprint(attempt)})
		c.retry(ctx, func() (err error) {
			got, err = c.Receive(ctx, req)
			return err
		})
		for _, d := range got.Deliveries {
			c.begin(w, d)
		}
		time.Sleep(time.Duration(dice.IntN(2)) * 100 * time.Millisecond)
		for _, d := range got.Deliveries {
			settle := broker.Settle{Topic: topic, Group: w.Group, Action: broker.Nack, Receipts: []string{d.Receipt}, Delay: new(time.Second / 2)}
			if c.end(d, dice.IntN(8) > 0) {
				settle.Action = broker.Ack
			}
			c.retry(ctx, func() error { return errOf(c.Settle(ctx, settle)) })
		}
	}
}

func (c *crowd) begin(w *worker, d broker.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.working[d.Mailbox]; other != "" {
		c.t.Errorf("%s got %s of %s while %s was working on that mailbox", w.Consumer, d.ID, d.Mailbox, other)
	}
	c.working[d.Mailbox] = w.Consumer
}

func (c *crowd) end(d broker.Delivery, succeeded bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.working, d.Mailbox)
	if succeeded {
		c.done[d.Mailbox] = append(c.done[d.Mailbox], d.ID)
	}
	return succeeded
}

// work has the crowd get through many mailboxes while disturb runs. No lease is short
// enough to lapse, so a lost wake-up leaves work undone.
func (c *crowd) work(seed uint64, disturb func()) {
	r := c.rig
	r.agents.configure(broker.GroupPatch{Lease: patch.Set(time.Hour), MaxInFlight: patch.Set(2), MaxAttempts: patch.Set(100)})
	c.working, c.done = map[string]string{}, map[string][]string{}
	dice := func(n int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(n))) }
	names, ids := numbered("m", 30), numbered("x", 30)

	var producers, consumers sync.WaitGroup
	ctx, stop := context.WithCancel(r.ctx)
	for i, w := range []*worker{
		r.agents.worker("wild-1", "*"), r.agents.worker("wild-2", "*"), r.agents.pushWorker("wild-3", "*"),
		r.agents.worker("named-1", names[:6]...), r.agents.pushWorker("named-2", names[3:9]...),
	} {
		consumers.Go(func() { c.consume(ctx, w, dice(100+i)) })
	}
	for i, name := range names {
		producers.Go(func() { c.produce(name, ids, dice(i)) })
	}
	disturb()
	producers.Wait()
	r.sleep(2 * time.Minute)
	stop()
	consumers.Wait()

	for _, name := range names {
		r.equal("done in "+name, c.done[name], ids)
	}
	stats := r.agents.stats()
	r.equal("backlog, in flight and acked", []int64{stats.Backlog, stats.InFlight, stats.Acked}, []int{0, 0, len(names) * len(ids)})
}

func TestCrowdGetsEachMailboxInOrderThroughOneConsumerAtATime(t *testing.T) {
	for seed := range uint64(4) {
		faults := seed%2 == 1
		t.Run(fmt.Sprintf("seed=%d,faults=%t", seed, faults), func(t *testing.T) {
			run(t, func(r *rig) {
				(&crowd{rig: r, faults: faults}).work(seed, func() {
					for i := 0; faults && i < 8; i++ {
						time.Sleep(700 * time.Millisecond)
						r.disk.FailSyncs(syscall.EIO)
						time.Sleep(200 * time.Millisecond)
						r.disk.SetFault(nil)
					}
				})
			}, shards(4), memory(32<<10))
		})
	}
}

func TestCrowdSeesNoErrorWhileNodesComeAndGo(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			run(t, func(r *rig) {
				(&crowd{rig: r}).work(seed, func() {
					for range 8 {
						time.Sleep(400 * time.Millisecond) // in step with the crowd, so that both are at it at once
						r.moveOthers()
					}
				})
			}, nodes(3), shards(6), memory(48<<10))
		})
	}
}
