package mqttack_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/mqtttest"
	"github.com/cubbymq/cubby/mqttack"
)

const patience = 30 * time.Second

// A rig is a real broker, a publisher, and what the handlers have been given.
type rig struct {
	t          *testing.T
	address    string
	publisher  *mqtttest.Publisher
	deliveries chan *mqttack.Delivery
}

func newRig(t *testing.T, address string) *rig {
	publisher, err := mqtttest.NewPublisher(address)
	check(t, err)
	t.Cleanup(func() { _ = publisher.Close() })
	return &rig{t, address, publisher, make(chan *mqttack.Delivery, 1000)}
}

func onEachBroker(t *testing.T, test func(*testing.T, *rig)) {
	mqtttest.EachBroker(t, func(t *testing.T, address string) { test(t, newRig(t, address)) })
}

// session makes every subscriber of a test resume the same session.
func session(config mqttack.Config) mqttack.Config {
	config.ClientID = "subscriber"
	if config.Filters == nil {
		config.Filters = []mqttack.Filter{{Topic: "t/#", QoS: 2}}
	}
	return config
}

func (r *rig) subscribe(config mqttack.Config, h mqttack.Handler) *mqttack.Subscriber {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	sub, err := mqttack.Subscribe(ctx, r.address, session(config), func(ctx context.Context, d *mqttack.Delivery) error {
		r.deliveries <- d
		return h(ctx, d)
	})
	check(r.t, err)
	r.t.Cleanup(func() { _ = sub.Close(r.t.Context()) })
	return sub
}

func (r *rig) publish(topic string, qos byte, payloads ...string) {
	r.t.Helper()
	for _, payload := range payloads {
		check(r.t, r.publisher.Publish(topic, qos, payload))
	}
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		t.Fatalf("no %T came", v)
	}
	return v
}

func (r *rig) expect(payload string) *mqttack.Delivery {
	r.t.Helper()
	d := receive(r.t, r.deliveries)
	if string(d.Payload) != payload {
		r.t.Fatalf("got %q, want %q", d.Payload, payload)
	}
	return d
}

// wantNothingOwed closes sub, and checks that its session has no message left on topic t.
func (r *rig) wantNothingOwed(sub *mqttack.Subscriber, qos byte) {
	r.t.Helper()
	check(r.t, sub.Close(r.t.Context()))
	r.subscribe(mqttack.Config{}, succeed)
	r.publish("t", qos, "last")
	r.expect("last")
}

func atEachQoS(t *testing.T, test func(t *testing.T, r *rig, qos byte)) {
	t.Parallel()
	for _, qos := range []byte{1, 2} {
		t.Run(fmt.Sprint("qos", qos), func(t *testing.T) {
			onEachBroker(t, func(t *testing.T, r *rig) { test(t, r, qos) })
		})
	}
}

func TestBrokerDeliversAtEachQoS(t *testing.T) {
	onEachBroker(t, func(t *testing.T, r *rig) {
		sub := r.subscribe(mqttack.Config{MaxInFlight: 1}, succeed)
		for qos := range byte(3) {
			check(t, r.publisher.Publish("t", qos, "hello", "k", "1", "k", "2"))
			d := r.expect("hello")
			if d.Topic != "t" || d.QoS != qos || !slices.Equal(d.Properties, mqttack.Properties{{"k", "1"}, {"k", "2"}}) {
				t.Errorf("at QoS %d got %+v", qos, d)
			}
		}
		r.wantNothingOwed(sub, 2)
	})
}

func TestBrokerKeepsAWithheldMessageAndThoseBehindIt(t *testing.T) {
	atEachQoS(t, func(t *testing.T, r *rig, qos byte) {
		sub := r.subscribe(manual, succeed)
		r.publish("t", qos, "a", "b", "c")
		a, b, c := r.expect("a"), r.expect("b"), r.expect("c")
		check(t, errors.Join(c.Ack(), a.Ack()))
		wantBlocked(t, sub.Close(t.Context()), mqttack.BlockedError{Topic: "t", PacketID: b.PacketID, Behind: 1})

		sub = r.subscribe(manual, succeed)
		again := r.expect("b")
		if !again.Duplicate || again.PacketID != b.PacketID {
			t.Errorf("got %+v again as %+v", b, again)
		}
		wantIs(t, b.Ack(), mqttack.ErrStale)
		check(t, errors.Join(r.expect("c").Ack(), again.Ack()))
		r.wantNothingOwed(sub, qos)
	})
}

func TestBrokerTakesARefusalAsFinal(t *testing.T) {
	atEachQoS(t, func(t *testing.T, r *rig, qos byte) {
		sub := r.subscribe(mqttack.Config{ManualAck: true, OnError: func(err error) { t.Error(err) }}, succeed)
		for _, code := range []mqttack.Code{0, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99} {
			r.publish("t", qos, "a")
			d := r.expect("a")
			check(t, d.AckWith(mqttack.Reason{Code: code, Text: "because", Properties: mqttack.Properties{{"k", "v"}}}))
			check(t, d.Wait(t.Context()))
		}
		r.wantNothingOwed(sub, qos)
	})
}

func TestBrokerResendsAfterAnAckTimeout(t *testing.T) {
	atEachQoS(t, func(t *testing.T, r *rig, qos byte) {
		errs := make(chan error, 100)
		r.subscribe(mqttack.Config{ManualAck: true, AckTimeout: 200 * time.Millisecond, OnError: func(err error) { errs <- err }}, succeed)
		r.publish("t", qos, "a")
		first := r.expect("a")
		wantBlocked(t, receive(t, errs), mqttack.BlockedError{Topic: "t", PacketID: first.PacketID})
		wantIs(t, first.Ack(), mqttack.ErrStale)
		if !r.expect("a").Duplicate {
			t.Error("the resend is not marked")
		}
	})
}

func TestBrokerMovesOnAfterATimeoutAck(t *testing.T) {
	atEachQoS(t, func(t *testing.T, r *rig, qos byte) {
		sub := r.subscribe(mqttack.Config{ManualAck: true, AckTimeout: 200 * time.Millisecond, TimeoutAck: &mqttack.Reason{}}, succeed)
		r.publish("t", qos, "a")
		check(t, r.expect("a").Wait(t.Context()))
		r.wantNothingOwed(sub, qos)
	})
}

func TestBrokerRepeatsAFailedRelease(t *testing.T) {
	onEachBroker(t, func(t *testing.T, r *rig) {
		released, failure := make(chan uint16, 10), errCable
		sub := r.subscribe(mqttack.Config{OnRelease: func(_ context.Context, id uint16) (err error) {
			released <- id
			err, failure = failure, nil
			return err
		}}, succeed)
		r.publish("t", 2, "a")
		id := r.expect("a").PacketID
		if first, second := receive(t, released), receive(t, released); first != id || second != id {
			t.Errorf("released %d and %d, want %d", first, second, id)
		}
		r.wantNothingOwed(sub, 2)
	})
}

func TestBrokerIsNotStalledByALargeBatch(t *testing.T) {
	atEachQoS(t, func(t *testing.T, r *rig, qos byte) {
		sub, err := mqttack.SubscribeBatches(t.Context(), r.address, session(mqttack.Config{MaxInFlight: 8}), mqttack.Batch{Size: 1000},
			func(_ context.Context, batch []*mqttack.Delivery) error {
				for _, d := range batch {
					r.deliveries <- d
				}
				return nil
			})
		check(t, err)
		defer sub.Close(t.Context())
		for i := range 50 {
			r.publish("t", qos, fmt.Sprint(i))
		}
		for i := range 50 {
			r.expect(fmt.Sprint(i))
		}
		r.wantNothingOwed(sub, qos)
	})
}
