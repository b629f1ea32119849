package mqttack_test

import (
	"context"
	"testing"

	"github.com/cubbymq/cubby/mqttack"
)

func TestASteersAckDoesNotWaitForTheRunningMessage(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, "plain", "forged", "cubby_offset=1", "cubby_control=steer")
		p.publish(1, 3, ada, "hint", "cubby_offset=1", "cubby_control=steer")
		check(t, p.delivery("forged").Ack())
		check(t, p.delivery("hint").Ack())
		p.packets.want(t, "PUBACK 3")
		check(t, p.delivery("A").Context().Err())
		check(t, p.delivery("A").Ack())
		p.packets.want(t, "PUBACK 1", "PUBACK 2")
	})
}

func TestThroughSparesLaterMessagesButNoSteer(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, ada, "A", "cubby_offset=0")
		p.publish(1, 2, ada, "kept", "cubby_offset=1")
		p.publish(1, 3, ada, "hint", "cubby_offset=2", "cubby_control=steer")
		a, kept, hint := p.delivery("A"), p.delivery("kept"), p.delivery("hint")
		p.publish(1, 4, ada, "stop", "cubby_offset=3", "cubby_control=supersede", "cubby_boundary=1")
		check(t, p.delivery("stop").Ack())
		wantIs(t, context.Cause(a.Context()), mqttack.ErrSuperseded)
		wantIs(t, context.Cause(hint.Context()), mqttack.ErrSuperseded)
		check(t, kept.Context().Err())
		p.packets.want(t, "PUBACK 3"+skipped, "PUBACK 1"+skipped)
		check(t, kept.Ack())
		p.packets.want(t, "PUBACK 2", "PUBACK 4")
	})
}

func TestCubbySteersAndThenStopsWithAFullWindow(t *testing.T) {
	r, await := onCubby(t)
	r.publish(ada, 1, "A", "D")
	r.subscribe(mqttack.Config{Filters: agents, MaxInFlight: 2}, func(ctx context.Context, d *mqttack.Delivery) error {
		if string(d.Payload) == "A" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	a := r.expect("A")
	for _, hint := range []string{"shorter", "in French"} {
		check(t, r.publisher.Publish(ada, 1, hint, "cubby_steer", "agents"))
		r.expect(hint)
	}
	check(t, a.Context().Err())
	check(t, r.publisher.Publish(ada, 1, "stop", "cubby_supersede", "agents", "cubby_through", a.Properties.Get("cubby_offset")))
	r.expect("stop")
	wantIs(t, context.Cause(a.Context()), mqttack.ErrSuperseded)
	r.expect("D")
	await("groups/agents", `"backlog":0`)
}
