package mqttack_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cubbymq/cubby/mqttack"
)

var manual = mqttack.Config{ManualAck: true}

// reconnect cuts the connection and lets the subscriber make another.
func (p *peer) reconnect() {
	p.current().Close()
	time.Sleep(5 * time.Second)
}

func TestAnAckFollowsTheHandlersSuccess(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		results := make(chan error)
		p.start(mqttack.Config{}, func(context.Context, *mqttack.Delivery) error { return <-results })
		p.publish(1, 7, "t", "a")
		p.publish(1, 8, "t", "b")
		p.handled.want(t, "a")
		results <- errCable
		wantIs(t, p.lastError(), errCable)
		time.Sleep(time.Second)
		p.handled.want(t, "a")
		p.packets.want(t)
		results <- nil
		p.packets.want(t, "PUBACK 7") // with no time gone by
		p.handled.want(t, "b")
		results <- nil
		p.packets.want(t, "PUBACK 8")
	})
}

func TestAcksLeaveInArrivalOrder(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(mqttack.Config{ManualAck: true, MaxInFlight: 200}, nil)
		var want []string
		var deliveries []*mqttack.Delivery
		for i, id := range rand.Perm(200) {
			p.publish(byte(1+i%2), uint16(id+1), fmt.Sprint("t", i%7), fmt.Sprint(i))
			want = append(want, fmt.Sprint([]string{"PUBACK ", "PUBREC "}[i%2], id+1))
			deliveries = append(deliveries, p.delivery(fmt.Sprint(i)))
		}
		var acking sync.WaitGroup
		for _, i := range rand.Perm(200) {
			if i != 50 {
				acking.Go(func() { check(t, deliveries[i].Ack()) })
			}
		}
		acking.Wait()
		p.packets.want(t, want[:50]...)

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := deliveries[199].Wait(ctx)
		wantIs(t, err, context.DeadlineExceeded)
		wantBlocked(t, err, mqttack.BlockedError{Topic: "t1", PacketID: deliveries[50].PacketID, Behind: 149})
		check(t, deliveries[49].Wait(ctx))

		check(t, deliveries[50].Ack())
		p.packets.want(t, want[50:]...)
		check(t, deliveries[199].Wait(ctx))
	})
}

func TestAnAckCarriesItsReasonAndNothingElse(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.connack.Properties.MaximumPacketSize = new(uint32(100))
		p.start(manual, nil)
		p.publish(1, 1, "t", "a")
		p.publish(2, 2, "t", "b")
		a, b := p.delivery("a"), p.delivery("b")
		for _, bad := range []mqttack.Reason{
			{Code: 0x10}, {Code: 0x81}, {Text: "\xff"}, {Text: "a\x00"}, {Text: "a\nb"}, {Text: "\uffff"},
			{Text: strings.Repeat("x", 100)}, {Text: strings.Repeat("x", 1<<16)},
			{Properties: mqttack.Properties{{Key: "\xff"}}}, {Properties: mqttack.Properties{{Value: "\x00"}}},
		} {
			if a.AckWith(bad) == nil {
				t.Errorf("acked with %.40q", fmt.Sprint(bad))
			}
		}
		p.packets.want(t)

		a.PacketID, a.QoS = 2, 2
		reason := mqttack.Reason{Code: mqttack.QuotaExceeded, Text: "é", Properties: mqttack.Properties{{"k", "1"}, {"k", "2"}}}
		check(t, b.AckWith(reason))
		reason.Code, reason.Properties[1].Value = mqttack.Success, "3"
		check(t, a.AckWith(reason))
		p.packets.want(t, "PUBACK 1 é k=1 k=3", "PUBREC 2 0x97 é k=1 k=2")
	})
}

func TestNoAckReachesAnotherMessage(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, "t", "done")
		done := p.delivery("done")
		check(t, done.Ack())
		check(t, done.AckWith(mqttack.Reason{Code: mqttack.NotAuthorized}))
		p.packets.want(t, "PUBACK 1")

		p.publish(1, 1, "t", "old")
		p.publish(1, 2, "t", "stuck")
		old, stuck := p.delivery("old"), p.delivery("stuck")
		check(t, errors.Join(done.Ack(), stuck.Ack()))
		wantIs(t, (&mqttack.Delivery{QoS: 1, PacketID: 1}).Ack(), mqttack.ErrUnknown)

		p.reconnect()
		p.publish(1, 1, "t", "new")
		wantIs(t, old.Ack(), mqttack.ErrStale)
		wantIs(t, context.Cause(old.Context()), mqttack.ErrStale)
		wantIs(t, stuck.Wait(t.Context()), mqttack.ErrStale)
		check(t, done.Ack())
		p.packets.want(t)
		check(t, p.delivery("new").Ack())
		p.packets.want(t, "PUBACK 1")
	})
}

func TestQoS0IsNeverAckedAndIsBounded(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		gate := make(chan struct{})
		p.start(manual, func(_ context.Context, d *mqttack.Delivery) error {
			<-gate
			return errors.Join(d.Ack(), d.Wait(t.Context()))
		})
		big := strings.Repeat("x", 1<<20)
		for range 70 {
			p.publish(0, 0, "t", big)
		}
		p.errs.want(t, mqttack.ErrOverflow.Error())
		close(gate)
		if n := len(p.handled.take()); n != 65 {
			t.Errorf("handled %d, want the running one and 64 MiB", n)
		}
		p.publish(0, 0, "t", "a")
		p.handled.want(t, "a")
		p.packets.want(t)
		p.errs.want(t)
	})
}

func TestQoS2IsHandledOnce(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(2, 1, "t", "refused")
		p.publish(2, 2, "t", "a")
		check(t, p.delivery("a").AckWith(mqttack.Reason{Text: "stored"}))
		p.reconnect()
		p.handled.take()

		p.publish(2, 1, "t", "refused")
		p.publish(2, 2, "t", "a")
		p.handled.want(t, "refused")
		check(t, p.delivery("refused").AckWith(mqttack.Reason{Code: mqttack.UnspecifiedError}))
		p.packets.want(t, "PUBREC 1 0x80", "PUBREC 2 stored")
		p.release(2)
		p.packets.want(t, "PUBCOMP 2")

		// Both ids are free again.
		p.publish(2, 1, "t", "b")
		p.publish(2, 2, "t", "c")
		p.handled.want(t, "b", "c")

		// So is every id when the session is gone.
		check(t, p.delivery("b").Ack())
		p.packets.want(t, "PUBREC 1")
		p.mu.Lock()
		p.connack.SessionPresent = false
		p.mu.Unlock()
		p.reconnect()
		p.publish(2, 1, "t", "d")
		p.handled.want(t, "d")
	})
}

func TestPubcompWaitsForTheReleaseHook(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		var calls journal
		results := make(chan error)
		p.start(mqttack.Config{
			OnConnect: func(_ context.Context, resumed bool) error { calls.add("resumed %v", resumed); return nil },
			OnRelease: func(_ context.Context, id uint16) error { calls.add("release %d", id); return <-results },
		}, nil)
		p.publish(2, 5, "t", "a")
		p.release(5)
		p.publish(1, 6, "t", "b")
		p.packets.want(t, "PUBREC 5", "PUBACK 6")
		results <- errCable
		wantIs(t, p.lastError(), errCable)
		time.Sleep(time.Second)
		p.release(5)
		p.packets.want(t)
		results <- nil
		p.packets.want(t, "PUBCOMP 5")
		p.release(9) // from an earlier run of the program
		results <- nil
		p.packets.want(t, "PUBCOMP 9")
		calls.want(t, "resumed true", "release 5", "resumed true", "release 5", "release 9")
	})
}

func TestAFailedWriteIsReported(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.publish(1, 1, "t", "a")
		p.failWrites.Store(true)
		check(t, p.delivery("a").Ack())
		wantIs(t, p.delivery("a").Wait(t.Context()), mqttack.ErrStale, errCable)
		wantIs(t, p.lastError(), errCable)
		if p.sub.Close(t.Context()) == nil {
			t.Error("Close hid the lost ack")
		}
	})
}

func TestAnAckTimeoutDropsTheConnection(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(mqttack.Config{ManualAck: true, AckTimeout: time.Minute}, nil)
		p.connects.take()
		time.Sleep(time.Hour)
		p.publish(1, 4, "slow", "a")
		p.publish(1, 5, "t", "b")
		check(t, p.delivery("b").Ack())
		time.Sleep(time.Minute - 1)
		p.errs.want(t)
		time.Sleep(time.Nanosecond)
		wantBlocked(t, p.lastError(), mqttack.BlockedError{Topic: "slow", PacketID: 4, Behind: 1})
		wantIs(t, p.delivery("a").Ack(), mqttack.ErrStale)
		time.Sleep(time.Second)
		p.connects.want(t, "window 64, expiry 60")
		p.packets.want(t)
	})
}

func TestAnAckTimeoutAcksAnyway(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		config := mqttack.Config{AckTimeout: time.Minute, TimeoutAck: &mqttack.Reason{Code: mqttack.ImplementationError, Text: "late"}}
		p.start(config, func(ctx context.Context, _ *mqttack.Delivery) error { <-ctx.Done(); return nil })
		p.publish(1, 1, "t", "a")
		p.publish(1, 2, "t", "b")
		time.Sleep(time.Minute)
		p.packets.want(t, "PUBACK 1 0x83 late")
		wantBlocked(t, p.lastError(), mqttack.BlockedError{Topic: "t", PacketID: 1, Behind: 1})
		wantBlocked(t, context.Cause(p.delivery("a").Context()), mqttack.BlockedError{Topic: "t", PacketID: 1, Behind: 1})
		time.Sleep(time.Minute - 1) // waiting its turn cost b nothing
		p.packets.want(t)
		time.Sleep(time.Nanosecond)
		p.packets.want(t, "PUBACK 2 0x83 late")
		p.handled.want(t, "a", "b")
	})
}

func TestABatchClosesBySizeOrTime(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		commits := make(chan error)
		p.startBatches(mqttack.Config{}, mqttack.Batch{Size: 3, Wait: time.Second}, func(context.Context, []*mqttack.Delivery) error { return <-commits })
		for i, payload := range []string{"a", "b", "c", "d"} {
			p.publish(1, uint16(i+1), payload, payload)
		}
		p.handled.want(t, "a+b+c")
		check(t, p.delivery("b").AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid}))
		commits <- errCable
		time.Sleep(100 * time.Millisecond)
		p.handled.want(t, "a+c")
		p.packets.want(t)
		commits <- nil
		p.packets.want(t, "PUBACK 1", "PUBACK 2 0x99", "PUBACK 3")

		p.publish(1, 5, "t", "e")
		time.Sleep(900*time.Millisecond - 1)
		p.handled.want(t)
		time.Sleep(time.Nanosecond)
		p.handled.want(t, "d+e")
		commits <- nil
		p.packets.want(t, "PUBACK 4", "PUBACK 5")
	})
}

func TestAFullWindowClosesABatch(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.startBatches(mqttack.Config{MaxInFlight: 2}, mqttack.Batch{Wait: time.Hour}, func(ctx context.Context, _ []*mqttack.Delivery) error {
			<-ctx.Done()
			wantIs(t, context.Cause(ctx), mqttack.ErrStale)
			return ctx.Err()
		})
		for range 2 {
			p.publish(1, 1, "t", "a")
			p.publish(1, 2, "t", "b")
			p.handled.want(t, "a+b")
			p.send(&packets.Disconnect{ReasonCode: packets.DisconnectServerShuttingDown, Properties: &packets.Properties{}})
			p.errs.want(t, "mqttack: the broker ended the connection (0x8B)")
			time.Sleep(time.Second)
		}
	})
}

func TestABatchIsCancelledOnceNoAckIsOwed(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.startBatches(mqttack.Config{AckTimeout: time.Minute}, mqttack.Batch{Size: 3}, func(ctx context.Context, batch []*mqttack.Delivery) error {
			if len(batch) > 1 {
				check(t, batch[0].AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid}))
				<-ctx.Done()
				wantIs(t, context.Cause(ctx), mqttack.ErrStale)
			}
			return ctx.Err()
		})
		p.publish(1, 1, "t", "refused")
		p.publish(0, 0, "t", "casual")
		p.publish(1, 2, "t", "stuck")
		p.handled.want(t, "refused+casual+stuck")
		p.packets.want(t, "PUBACK 1 0x99")
		time.Sleep(time.Minute)
		p.handled.want(t, "casual") // which the broker would not send again
	})
}

func TestAnAckEndsTheRetriesAtQoS0(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(mqttack.Config{}, func(_ context.Context, d *mqttack.Delivery) error {
			return errors.Join(errCable, d.AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid}))
		})
		p.publish(0, 0, "t", "a")
		p.publish(0, 0, "t", "b")
		time.Sleep(time.Minute)
		p.handled.want(t, "a", "b")
		p.packets.want(t)
	})
}
