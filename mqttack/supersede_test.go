package mqttack_test

import (
	"context"
	"testing"

	"github.com/cubbymq/cubby/mqttack"
)

const (
	ada     = "$cubby/chat/ada"
	skipped = " 0x80 cubby_retry_after=0s"
)

var stopAt3 = []string{"cubby_offset=3", "cubby_control=supersede", "cubby_boundary=3"}

func TestASupersedeCancelsWhatIsBelowItsBoundary(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		tidied := make(chan struct{})
		p.start(mqttack.Config{}, func(ctx context.Context, d *mqttack.Delivery) error {
			if string(d.Payload) == "A" {
				<-ctx.Done()
				<-tidied
			}
			return ctx.Err()
		})
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, ada, "queued", "cubby_offset=1")
		p.publish(1, 3, ada, "stop", stopAt3...)
		p.publish(1, 4, ada, "overtaken", "cubby_offset=2")
		p.publish(1, 5, "$cubby/chat/bob", "other", "cubby_offset=0")
		p.handled.want(t, "A", "stop", "other")
		wantIs(t, context.Cause(p.delivery("A").Context()), mqttack.ErrSuperseded)
		p.packets.want(t)

		close(tidied)
		p.packets.want(t, "PUBACK 1"+skipped, "PUBACK 2"+skipped, "PUBACK 3", "PUBACK 4"+skipped, "PUBACK 5")
		p.publish(1, 6, ada, "D", "cubby_offset=4")
		p.handled.want(t, "D")
		p.packets.want(t, "PUBACK 6")
		p.errs.want(t)
	})
}

func TestASupersedeFreesAWithheldAck(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, ada, "stop", stopAt3...)
		wantIs(t, context.Cause(p.delivery("A").Context()), mqttack.ErrSuperseded)
		check(t, p.delivery("stop").Ack())
		check(t, p.delivery("A").Ack())
		p.packets.want(t, "PUBACK 1"+skipped, "PUBACK 2")
	})
}

func TestASupersedeCancelsAHandlerThatHasAcked(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, func(ctx context.Context, d *mqttack.Delivery) error {
			check(t, d.Ack())
			<-ctx.Done()
			return nil
		})
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, ada, "stop", stopAt3...)
		wantIs(t, context.Cause(p.delivery("A").Context()), mqttack.ErrSuperseded)
		p.packets.want(t, "PUBACK 1", "PUBACK 2")
	})
}

func TestOnlyAGroupsSupersedeCancels(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, "plain", "a", "cubby_offset=0")
		p.publish(1, 2, "plain", "forged", stopAt3...)
		p.publish(1, 3, ada, "b", "cubby_offset=0")
		p.publish(0, 0, ada, "read", stopAt3...)
		p.publish(1, 4, ada, "steer", "cubby_offset=3", "cubby_control=steer")
		p.handled.want(t, "a", "forged", "b", "read", "steer")
		check(t, p.delivery("a").Context().Err())
		check(t, p.delivery("b").Context().Err())
		p.packets.want(t)
	})
}

func TestASupersedeSparesTheRestOfABatch(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.startBatches(mqttack.Config{}, mqttack.Batch{Size: 2}, func(ctx context.Context, batch []*mqttack.Delivery) error {
			if string(batch[0].Payload) == "A" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, "$cubby/chat/bob", "other", "cubby_offset=0")
		p.publish(1, 3, ada, "stop", stopAt3...)
		wantIs(t, context.Cause(p.delivery("A").Context()), mqttack.ErrSuperseded)
		p.packets.want(t)
		p.publish(1, 4, "$cubby/chat/bob", "halt", stopAt3...)
		p.packets.want(t, "PUBACK 1"+skipped, "PUBACK 2"+skipped, "PUBACK 3", "PUBACK 4")
	})
}
