package mqtt

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestMailboxSupersedeCutsTheQueue(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		sender, c := s.connect(clean(v, "sender")), s.consumer(clean(v, "device"), pumpFilter)
		for _, body := range []string{"A", "B", "C"} {
			sender.publish(pumpName, 1, body)
		}
		a := c.expect("A")
		sender.publish(pumpName+"/supersede/turn-1", 1, "stop")
		sender.publish(pumpName, 1, "D")
		sender.publish(pumpName+"/supersede/turn-1", 2, "stop") // a repeat, which spares D

		stop := c.ack(c.expect("stop"))
		if s.equal("its name", stop.Topic, pumpName); v == packet.V5 {
			s.wantLabels(stop, "cubby_control", "supersede", "cubby_boundary", "3", "cubby_offset", "3")
		}
		c.wantSilence()
		c.ack(a)
		c.ack(c.expect("D"))
		s.equal("the mailbox", s.bodies("pump"), "[A B C stop D]")
	})
}

func TestMailboxSupersedeKeepsItsPlaceAmongPipelinedPublishes(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	c := s.connect(clean(packet.V311, "sender"))
	c.send(
		&packet.Publish{Topic: pumpName, QoS: 1, ID: 1, Payload: []byte("A")},
		&packet.Publish{Topic: pumpName + "/supersede", QoS: 1, ID: 2, Payload: []byte("stop")},
		&packet.Publish{Topic: pumpName, QoS: 1, ID: 3, Payload: []byte("D")},
	)
	c.awaitAck(packet.Puback, 3)
	s.equal("the mailbox", s.bodies("pump"), "[A stop D]")
	s.equal("the kind of stop", s.read("pump")[1].Control, "supersede")
}

func TestMailboxSupersedeByPropertyIsForOneGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A")
	c := s.consumer(clean(packet.V5, "device"), "plain")
	stop := packet.Publish{Topic: pumpName, QoS: 1, Payload: []byte("stop"), Properties: labelled("cubby_supersede", "workers", "cubby_request_id", "turn-1")}
	c.publishWith(stop)
	c.publishWith(stop)
	c.subscribe(pumpFilter, 1)
	s.wantLabels(c.expect("stop"), "cubby_control", "supersede", "cubby_supersede", "", "cubby_request_id", "")
	s.equal("the mailbox", s.bodies("pump"), "[A stop]")

	audit := s.consumer(clean(packet.V5, "audit"), "$share/audit/"+pumpName)
	audit.ack(audit.expect("A"))
	audit.wantSilence()
}

func TestMailboxSupersededMessageDoesNotReturnAfterADisconnect(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.send("pump", "A", "B")
		c := s.consumer(durable(v, "device"), pumpFilter)
		c.expect("A")
		s.supersede("pump", "stop")
		s.send("pump", "D")
		c.expect("stop")
		c.drop()
		c = s.resume(durable(v, "device"))
		c.ack(c.expect("stop"))
		c.expect("D")
	})
}

func TestMailboxConsumerKeepsASlotForAControlMessage(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		const room = 32 // as 3.1.1 has
		s := newSite(t, `{}`)
		for i := range room + 5 {
			s.send(fmt.Sprint("pump-", i), "A")
		}
		c := s.consumer(withRoom(clean(v, "gateway"), room), anyDevice)
		var held *packet.Publish
		for range room - 1 {
			held = c.expect("A")
		}
		c.wantSilence()
		s.connect(clean(v, "sender")).publish(held.Topic+"/supersede", 1, "stop")
		c.ack(c.expect("stop"))
		c.wantSilence()
		c.ack(held)
		c.expect("A")
		c.wantSilence()
	})
}

func TestMailboxSlotIsKeptFromOrdinaryMessagesAndOtherGroups(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	c := s.consumer(withRoom(clean(packet.V5, "device"), 2), pumpFilter)
	c.subscribe("plain", 1)
	c.subscribe("$share/audit/$cubby/devices/valve", 1)
	s.send("pump", "A")
	c.expect("A")
	s.connect(clean(packet.V5, "sender")).publish("plain", 1, "news")
	s.send("valve", "V")
	c.wantSilence()
	s.supersede("pump", "stop")
	c.expect("stop")
}

// wantNotice checks that the next message tells of the supersede "stop" in the mailbox pump.
func (s *site) wantNotice(c *client) {
	s.t.Helper()
	const mailbox, id, boundary = "pump", "stop", 1
	p := c.receive()
	s.equal("the name and QoS", []any{p.Topic, p.QoS}, []any{"$cubby/devices/" + mailbox + "/control", 0})
	var got map[string]any
	s.ok(json.Unmarshal(p.Payload, &got))
	s.equal("the notice", got, map[string]any{"mailbox": mailbox, "id": id, "boundary": boundary})
}

func TestMailboxNoticePassesAFullWindow(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A")
	c := s.consumer(withRoom(clean(packet.V5, "device"), 1), pumpFilter)
	s.equal("the granted QoS", c.subscribe(pumpName+"/control", 1), 0)
	a := c.expect("A")
	s.supersede("valve", "other")
	s.supersede("pump", "stop")
	s.wantNotice(c)
	c.wantSilence()
	c.ack(a)
	c.expect("stop")
}

func TestMailboxNoticeIsRepeatedWhileTheSupersedeIsUnsettled(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.send("pump", "A")
		s.supersede("pump", "stop")
		filters := []string{pumpName + "/control", "$cubby/devices/+/control"}
		for _, filter := range filters {
			w := s.connect(durable(v, filter))
			w.subscribe(filter, 0)
			s.wantNotice(w)
			w.subscribe(filter, 0)
			s.wantNotice(w)
			w.disconnect()
			s.wantNotice(s.resume(durable(v, filter)))
		}

		c := s.consumer(clean(v, "device"), pumpFilter)
		c.ack(c.expect("stop"))
		s.awaitFigure("backlog", 0)
		for _, filter := range filters {
			c.subscribe(filter, 0)
		}
		c.wantSilence()
	})
}

func TestMailboxHolderThatIgnoresASupersedeIsDisconnected(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{"lease":"1s"}`)
		s.send("pump", "A")
		stuck := s.consumer(clean(v, "stuck"), anyDevice)
		stuck.expect("A")
		s.supersede("pump", "stop")
		s.send("pump", "D")
		stuck.wantDisconnect(packet.AdministrativeAction)
		c := s.consumer(clean(v, "next"), anyDevice)
		c.ack(c.expect("stop"))
		c.expect("D")
	})
}

func TestMailboxHolderOutlivesAnOperatorsRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A", "B")
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)
	a := c.expect("A")
	s.call("POST", "/groups/workers/release", `{"mailbox":"pump","action":"skip"}`, nil)
	c.expect("B")
	c.ack(a)
	c.wantSilence()
	s.awaitFigure("in_flight", 1)
}
