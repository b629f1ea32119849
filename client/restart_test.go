package client_test

import (
	"strings"
	"testing"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/harness"
)

func newProcessRig(t *testing.T, kind client.TopicType) (*rig, *harness.Broker) {
	t.Parallel()
	b := harness.Start(t)
	return rigFor(t, b.GRPC(), b.HTTP(), kind), b
}

func TestPipelineAcrossCrashes(t *testing.T) {
	r, broker := newProcessRig(t, client.TypeLite)
	r.pipeline(r.connect(r.grpc), 30_000, 10_000, broker.Restart)
}

func TestLongTaskOutlastsRestarts(t *testing.T) {
	r, broker := newProcessRig(t, client.TypeLite)
	handler, seen := r.blocking()
	r.consume(r.direct, client.Subscription{Mailboxes: []string{"ada", "bob"}}, handler)
	r.send("ada", "long", "next")
	long := r.expect(seen, "long", 1)

	// A reader that has stalled, far behind, must not hold up the stop.
	for range 12 {
		r.send("big", strings.Repeat("x", 1<<20))
	}
	_, err := r.pull(r.direct, "big", client.Oldest())()
	r.must(err)
	if broker.Stop(); strings.Contains(broker.Log(), "still open") {
		t.Errorf("streams held up the stop:\n%s", broker.Log())
	}
	broker.Restart()
	r.send("bob", "between")
	between := r.expect(seen, "between", 1)
	broker.Restart()

	r.must(long.ctx.Err())
	long.finish <- nil
	r.must(long.Wait(r.ctx))
	r.expect(seen, "next", 1).finish <- nil
	between.finish <- nil
	r.awaitFigure("acked", 3)
	r.awaitFigure("delivered", 3)
}

func TestCloseInAnOutage(t *testing.T) {
	r, broker := newProcessRig(t, client.TypeLite)
	relay := r.relay()
	cutOff, _ := r.manual(r.connect(relay.address), client.Subscription{Mailboxes: []string{"bob"}})
	consumer, seen := r.manual(r.direct, client.Subscription{})
	r.send("ada", "A")
	r.expect(seen, "A", 1)

	relay.down.Store(true)
	broker.Stop()
	closed := make(chan error, 1)
	go func() { closed <- consumer.Close(r.ctx) }()
	receive(r, consumer.Done())
	broker.Restart()
	r.must(receive(r, closed))
	_, seen = r.manual(r.direct, client.Subscription{})
	r.expect(seen, "A", 1)

	r.wantCode(cutOff.Close(r.ctx), client.CodeUnavailable)
}
