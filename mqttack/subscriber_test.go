package mqttack_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cubbymq/cubby/mqttack"
)

func succeed(context.Context, *mqttack.Delivery) error { return nil }

func wantCode(t *testing.T, err error, code mqttack.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*mqttack.BrokerError](err); !ok || refusal.Code != code {
		t.Fatalf("got %v, want code %#x", err, code)
	}
}

func TestCloseFinishesWhatHasArrived(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(mqttack.Config{}, func(context.Context, *mqttack.Delivery) error { time.Sleep(time.Minute); return nil })
		p.publish(1, 1, "t", "a")
		p.publish(2, 2, "t", "b")
		closed := make(chan error)
		go func() { closed <- p.sub.Close(t.Context()) }()
		p.publish(1, 3, "u", "late")
		time.Sleep(2 * time.Minute)
		p.packets.want(t, "PUBACK 1", "PUBREC 2")
		p.release(2)
		check(t, <-closed)
		p.packets.want(t, "PUBCOMP 2", "DISCONNECT")
		p.handled.want(t, "a", "b")
		wantIs(t, p.sub.Err(), mqttack.ErrClosed)
	})
}

func TestCloseCommitsAnOpenBatch(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.startBatches(mqttack.Config{}, mqttack.Batch{Wait: time.Hour}, func(context.Context, []*mqttack.Delivery) error { return nil })
		p.publish(1, 1, "t", "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, p.sub.Close(ctx))
		p.packets.want(t, "PUBACK 1", "DISCONNECT")
	})
}

func TestCloseNamesWhatBlockedAnAck(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		for i, payload := range []string{"a", "b", "c"} {
			p.publish(1, uint16(i+1), "t", payload)
		}
		a, b, c := p.delivery("a"), p.delivery("b"), p.delivery("c")
		check(t, errors.Join(c.Ack(), a.Ack()))
		wantBlocked(t, p.sub.Close(t.Context()), mqttack.BlockedError{Topic: "t", PacketID: 2, Behind: 1})
		p.packets.want(t, "PUBACK 1", "DISCONNECT")
		wantIs(t, b.Ack(), mqttack.ErrStale, mqttack.ErrClosed)
	})
}

func TestCloseGivesUp(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(mqttack.Config{}, func(ctx context.Context, d *mqttack.Delivery) error {
			if d.Topic == "slow" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		p.publish(1, 1, "t", "a")
		p.deaf.Store(true)
		p.publish(1, 2, "t", "b")
		p.publish(1, 3, "t", "unheard")
		p.publish(1, 4, "slow", "c")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := p.sub.Close(ctx)
		wantIs(t, err, context.DeadlineExceeded)
		if !strings.Contains(err.Error(), "acks could not be written") {
			t.Errorf("got %v", err)
		}
		wantIs(t, context.Cause(p.delivery("c").Context()), mqttack.ErrClosed)
		wantIs(t, p.delivery("unheard").Wait(t.Context()), mqttack.ErrStale)
	})
}

func TestARefusalEndsSubscribe(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.suback = packets.SubackTopicFilterinvalid
		_, err := mqttack.Subscribe(t.Context(), "peer:1883", p.configure(mqttack.Config{}), succeed)
		if want := `mqttack: the broker refused the filter "#" (0x8F): so there`; err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
		p.connack = packets.Connack{ReasonCode: packets.ConnackNotAuthorized, Properties: &packets.Properties{}}
		_, err = mqttack.Subscribe(t.Context(), "peer:1883", p.configure(mqttack.Config{}), succeed)
		wantCode(t, err, packets.ConnackNotAuthorized)
	})
}

func TestSubscribeTriesEachAddressUntilItsContextEnds(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		config := p.configure(mqttack.Config{ClientID: "me"})
		config.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if address != "up:1" {
				return nil, errCable
			}
			return p.dial(ctx, address)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := mqttack.Subscribe(ctx, "down:1", config, succeed)
		wantIs(t, err, context.DeadlineExceeded, errCable)
		p.adopt(mqttack.Subscribe(t.Context(), "down:1, up:1", config, succeed))
		p.connects.want(t, "window 64, expiry 86400")
	})
}

func TestATakeoverEndsTheSubscriber(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		p.start(manual, nil)
		p.send(&packets.Disconnect{ReasonCode: packets.DisconnectSessionTakenOver, Properties: &packets.Properties{}})
		<-p.sub.Done()
		wantCode(t, p.sub.Err(), packets.DisconnectSessionTakenOver)
	})
}

func TestABadConfigIsRefusedBeforeDialling(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		for want, spoil := range map[string]func(*mqttack.Config){
			"needs Filters":       func(c *mqttack.Config) { c.Filters = nil },
			"QoS from 0 to 2":     func(c *mqttack.Config) { c.Filters[0].QoS = 3 },
			"MaxInFlight":         func(c *mqttack.Config) { c.MaxInFlight = 1 << 16 },
			"negative":            func(c *mqttack.Config) { c.AckTimeout = -1 },
			"ClientID":            func(c *mqttack.Config) { c.ClientID = "\xff" },
			"needs an AckTimeout": func(c *mqttack.Config) { c.TimeoutAck = &mqttack.Reason{} },
			"reason code 0x01":    func(c *mqttack.Config) { c.AckTimeout, c.TimeoutAck = 1, &mqttack.Reason{Code: 1} },
			"a subscriber each": func(c *mqttack.Config) {
				c.Filters = []mqttack.Filter{{"$share/a/$cubby/chat/+", 1}, {"$share/b/$cubby/chat/x", 1}}
			},
		} {
			config := p.configure(mqttack.Config{})
			spoil(&config)
			if _, err := mqttack.Subscribe(t.Context(), "peer:1883", config, succeed); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		for _, address := range []string{"", "peer", "peer:1,", "mqtt://peer", "mqtt://me:secret@peer:1883"} {
			if _, err := mqttack.Subscribe(t.Context(), address, p.configure(mqttack.Config{}), succeed); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q gave %v", address, err)
			}
		}
		p.connects.want(t)
	})
}

func TestANewSessionIsAnnouncedUntilOnConnectSucceeds(t *testing.T) {
	scripted(t, func(t *testing.T, p *peer) {
		var calls journal
		failure := errCable
		p.connack.SessionPresent = false
		p.start(mqttack.Config{OnConnect: func(_ context.Context, resumed bool) (err error) {
			calls.add("resumed %v", resumed)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.connack.SessionPresent = true
			err, failure = failure, nil
			return err
		}}, nil)
		p.errs.want(t, "mqttack: OnConnect: the cable is cut")
		p.reconnect()
		calls.want(t, "resumed false", "resumed false", "resumed true")
	})
}
