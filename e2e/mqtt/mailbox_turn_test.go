package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// A turnScene has a mailbox to itself on a broker that it shares.
type turnScene struct {
	*site
	mailbox, name, filter string
	sender                *client
}

func (s turnScene) message(body string, keysAndValues ...string) packet.Publish {
	return packet.Publish{Topic: s.name, QoS: 1, Payload: []byte(body), Properties: labelled(keysAndValues...)}
}

func (s turnScene) publish(body string, keysAndValues ...string) {
	s.t.Helper()
	s.sender.publishWith(s.message(body, keysAndValues...))
}

func (s turnScene) device(room uint16) *client {
	s.t.Helper()
	return s.consumer(withRoom(durable(packet.V5, "device-"+s.mailbox), room), s.filter)
}

func (s turnScene) awaitState(offset int, want string) {
	s.t.Helper()
	s.awaitEqual(fmt.Sprint("the state of message ", offset), func() any {
		var reply struct{ States map[string]string }
		s.call("GET", fmt.Sprintf("/mailboxes/%s/messages/%d", s.mailbox, offset), "", &reply)
		return reply.States["workers"]
	}, want)
}

// wantAnHour checks a message expiry that was an hour when the test began.
func (s turnScene) wantAnHour(p *packet.Publish) *packet.Publish {
	s.t.Helper()
	if left := p.Properties.MessageExpiry; left == nil || *left > 3600 || *left < 3000 {
		s.t.Fatalf("%s has the properties %+v, want a message expiry of about an hour", describe(p), p.Properties)
	}
	return s.wantLabels(p, "cubby_ttl", "")
}

// crowded returns a device whose only ordinary slot is taken by a message of no mailbox.
func (s turnScene) crowded() (*client, *packet.Publish) {
	c := s.device(2)
	c.subscribe(s.mailbox, 1)
	s.sender.publish(s.mailbox, 1, "news")
	return c, c.expect("news")
}

var turnScenes = map[string]func(s turnScene){
	"a steer passes a full window and cancels nothing": func(s turnScene) {
		c := s.device(2)
		s.send(s.mailbox, "A", "B")
		a := c.expect("A")
		s.publish("first", "cubby_steer", "workers")
		s.publish("second", "cubby_steer", "*")
		c.ack(s.wantLabels(c.expect("first"), "cubby_control", "steer", "cubby_offset", "2", "cubby_boundary", "", "cubby_steer", ""))
		c.ack(c.expect("second"))
		c.wantSilence()
		c.ack(a)
		c.expect("B")
	},
	"a steer follows the message that waits for a slot": func(s turnScene) {
		c, news := s.crowded()
		s.publish("A")
		s.awaitState(0, "in_flight")
		s.publish("hint", "cubby_steer", "*")
		s.awaitState(1, "in_flight")
		c.wantSilence()
		c.ack(news)
		c.expect("A")
		c.expect("hint")
	},
	"a stop drops what waits for a slot, steers too": func(s turnScene) {
		c, news := s.crowded()
		s.publish("A")
		s.awaitState(0, "in_flight")
		s.publish("D")
		s.publish("hint", "cubby_steer", "*")
		s.awaitState(2, "in_flight")
		s.publish("stop", "cubby_supersede", "*", "cubby_through", "0")
		c.ack(c.expect("stop"))
		c.ack(news)
		c.expect("D")
		s.awaitState(0, "superseded")
		s.awaitState(2, "superseded")
	},
	"a late stop spares the next turn": func(s turnScene) {
		c := s.device(8)
		c.subscribe(s.name+"/control", 0)
		s.send(s.mailbox, "A", "D")
		a := c.expect("A")
		s.publish("hint", "cubby_steer", "*") // of which there is no notice
		c.ack(c.expect("hint"))
		s.awaitState(2, "acked")
		s.call("POST", "/mailboxes/"+s.mailbox+"/supersede", `{"id":"stop","body":"stop","through":0}`, nil)
		notice := await(c, func(p *packet.Publish) bool { return p.Topic == s.name+"/control" })
		s.equal("the notice", string(notice.Payload), fmt.Sprintf(`{"mailbox":%q,"id":"stop","boundary":1}`, s.mailbox))
		c.subscribe(s.name+"/control", 0)
		again := await(c, func(p *packet.Publish) bool { return p.Topic == notice.Topic })
		s.equal("the repeated notice", string(again.Payload), string(notice.Payload))
		c.ack(s.wantLabels(c.expect("stop"), "cubby_control", "supersede", "cubby_boundary", "1", "cubby_offset", "3"))
		c.ack(a)
		c.ack(c.expect("D"))

		late, next := s.message("stop", "cubby_through", "0"), s.message("E")
		late.Topic, late.ID, next.ID = s.name+"/supersede", 101, 102
		s.sender.send(&late, &next)
		s.equal("the answer to a stop that is too late", s.sender.awaitAck(packet.Puback, 101).Reason, packet.ImplementationSpecificError)
		s.equal("the answer to what followed it", s.sender.awaitAck(packet.Puback, 102).Reason, packet.Success)
		c.expect("E")
	},
	"a refusal names the condition": func(s turnScene) {
		refused := func(mention string, keysAndValues ...string) {
			s.t.Helper()
			s.wantRefusal(s.sender, s.message("refused", keysAndValues...), packet.ImplementationSpecificError, mention)
		}
		s.publish("A", "cubby_if_idle", "workers")
		receipt := s.label(s.wantLabels(s.device(8).expect("A"), "cubby_if_idle", ""), "cubby_receipt")
		refused("unsettled", "cubby_if_idle", "workers")
		s.publish("B", "cubby_fence", receipt)
		s.supersede(s.mailbox, "stop")
		refused("superseded", "cubby_fence", receipt)
		refused("cubby_ttl", "cubby_ttl", "soon")
		refused("only for a supersede", "cubby_through", "0")
		refused("not both", "cubby_steer", "*", "cubby_supersede", "*")
		for range 64 {
			s.publish("hint", "cubby_steer", "*")
		}
		s.wantRefusal(s.sender, s.message("hint", "cubby_steer", "*"), packet.QuotaExceeded, "64 steers")
	},
	"a device that was silent gets no stale command": func(s turnScene) {
		s.device(8).disconnect()
		stale, fresh := s.message("stale"), s.message("fresh")
		stale.Properties.MessageExpiry, fresh.Properties.MessageExpiry = new(uint32(1)), new(uint32(3600))
		s.sender.publishWith(stale)
		s.sender.publishWith(fresh)
		s.call("POST", "/mailboxes/"+s.mailbox+"/messages", `{"body":"from HTTP","ttl":"1h"}`, nil)
		s.publish("lasting")
		s.awaitState(0, "expired")

		c := s.resume(durable(packet.V5, "device-"+s.mailbox))
		c.ack(s.wantAnHour(c.expect("fresh")))
		c.ack(s.wantAnHour(c.expect("from HTTP")))
		s.equal("the expiry of a message with no ttl", c.expect("lasting").Properties.MessageExpiry == nil, true)
		s.awaitState(0, "expired")
	},
	"a command that expires while it waits for a slot is not sent": func(s turnScene) {
		c, news := s.crowded()
		s.publish("stale", "cubby_ttl", "500ms")
		s.publish("lasting")
		time.Sleep(500 * time.Millisecond)
		c.ack(news)
		c.expect("lasting")
		s.awaitState(0, "expired")
	},
	"a will has its expiry as a ttl": func(s turnScene) {
		reader, hello := s.connect(clean(packet.V5, "reader-"+s.mailbox)), clean(packet.V5, "doomed-"+s.mailbox)
		reader.subscribe(s.name, 0)
		hello.Will = new(s.message("gone"))
		hello.Will.Properties.MessageExpiry = new(uint32(3600))
		s.connect(hello).drop()
		s.wantAnHour(reader.expect("gone"))
		var will struct {
			SentAt    time.Time `json:"sent_at"`
			ExpiresAt time.Time `json:"expires_at"`
		}
		s.call("GET", "/mailboxes/"+s.mailbox+"/messages/0", "", &will)
		s.equal("its ttl", will.ExpiresAt.Sub(will.SentAt).Round(time.Minute), time.Hour)
	},
}

func TestMailboxTurnControl(t *testing.T) {
	t.Parallel()
	shared, n := newSite(t, `{}`), 0
	for name, scene := range turnScenes {
		n++
		mailbox := fmt.Sprint("pump-", n)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := turnScene{site: &site{shared.Broker, t}, mailbox: mailbox, name: "$cubby/devices/" + mailbox}
			s.filter, s.sender = "$share/workers/"+s.name, s.connect(clean(packet.V5, "sender-"+mailbox))
			scene(s)
		})
	}
}

// With a window above 1, a message that through keeps may be in flight already.
func TestMailboxStopKeepsALaterMessageThatWaitsForASlot(t *testing.T) {
	t.Parallel()
	s := turnScene{site: newSite(t, `{"window":4}`), mailbox: "pump", name: pumpName, filter: pumpFilter}
	s.sender = s.connect(clean(packet.V5, "sender"))
	c := s.device(3)
	c.subscribe("plain", 1)
	s.sender.publish("plain", 1, "news")
	news := c.expect("news")
	s.send("pump", "A", "kept")
	a := c.expect("A")
	s.awaitState(1, "in_flight")
	s.publish("stop", "cubby_supersede", "*", "cubby_through", "0")
	c.ack(c.expect("stop"))
	c.ack(news)
	kept := c.expect("kept")
	c.send(&packet.Ack{Kind: packet.Puback, ID: a.ID, Reason: packet.UnspecifiedError, Properties: labelled("cubby_retry_after", "0s")})
	s.awaitState(0, "superseded")
	c.wantSilence()
	c.ack(kept)
	s.awaitFigure("backlog", 0)
}
