package mqtt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// Each test here brings one client to each step of a flow, and kills the broker under them
// all. What was sent and not answered may or may not have arrived, so it is sent last.

// A landing is where an incoming flow ends: a mailbox, or the session of a subscriber who is away.
type landing struct {
	*site
	name string
}

func (s *site) landings(id string) []landing {
	s.t.Helper()
	c := s.connect(durable(packet.V5, "plain/"+id))
	c.subscribe("plain/"+id, 2)
	c.disconnect()
	return []landing{{s, "plain/" + id}, {s, "$cubby/devices/" + id}}
}

// arrivals returns the payloads up to "end".
func (l landing) arrivals() (payloads []string) {
	l.t.Helper()
	if mailbox, ok := strings.CutPrefix(l.name, "$cubby/devices/"); ok {
		return l.bodies(mailbox)
	}
	for c := l.resume(durable(packet.V5, l.name)); !slices.Contains(payloads, "end"); {
		payloads = append(payloads, string(c.ack(c.receive()).Payload))
	}
	return payloads
}

func TestIncomingFlowsSurviveAKillAtEachStep(t *testing.T) {
	// What the sender has had answered, what it sends just before the kill, and what after.
	flows := []struct {
		qos                  byte
		answered, unanswered string
		after                string
	}{
		{1, "", "PUBLISH", "PUBLISH"},
		{1, "PUBLISH", "", ""},
		{2, "", "PUBLISH", "PUBLISH PUBREL"},
		{2, "PUBLISH", "", "PUBLISH PUBREL"}, // the PUBREC was lost
		{2, "PUBLISH", "", "PUBREL"},
		{2, "PUBLISH", "PUBREL", "PUBREL"},
		{2, "PUBLISH PUBREL", "", "PUBREL"}, // the PUBCOMP was lost
		{2, "PUBLISH PUBREL", "", ""},
	}
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		var lastWords, checks []func()
		for i, flow := range flows {
			for _, to := range s.landings(fmt.Sprint("flow-", i)) {
				hello := durable(v, "to "+to.name)
				publish := &packet.Publish{Topic: to.name, QoS: flow.qos, ID: 1, Payload: []byte("A")}
				packets := map[string]packet.Packet{"PUBLISH": publish, "PUBREL": &packet.Ack{Kind: packet.Pubrel, ID: 1}}
				answers := map[string]packet.Kind{"PUBLISH": []packet.Kind{1: packet.Puback, 2: packet.Pubrec}[flow.qos], "PUBREL": packet.Pubcomp}
				play := func(c *client, steps string) {
					for step := range strings.FieldsSeq(steps) {
						c.send(packets[step])
						if a := c.awaitAck(answers[step], 1); step == "PUBLISH" {
							s.equal(fmt.Sprint("the answer to ", to.name, flow), a.Reason, packet.Success)
						}
					}
				}
				c := s.connect(hello)
				if play(c, flow.answered); flow.unanswered != "" {
					lastWords = append(lastWords, func() { c.send(packets[flow.unanswered]) })
				}
				checks = append(checks, func() {
					c := s.resume(hello)
					publish.Dup = true
					play(c, flow.after)
					c.publish(to.name, flow.qos, "end") // under the same id, which is free again
					got := to.arrivals()
					if flow.qos == 1 && flow.after != "" {
						got = slices.Compact(got)
					}
					s.equal(fmt.Sprint("what came to ", to.name, flow), got, "[A end]")
				})
			}
		}
		s.killAfter(lastWords, checks)
	})
}

func (s *site) killAfter(lastWords, checks []func()) {
	s.t.Helper()
	for _, say := range lastWords {
		say()
	}
	s.Restart()
	for _, check := range checks {
		check()
	}
}

func TestPipelinedQoS2SurvivesKillsWithNoLossOrDuplicate(t *testing.T) {
	t.Parallel()
	const rounds, each = 3, 150
	s := newSite(t, `{}`)
	for _, to := range s.landings("pump") {
		hello := durable(packet.V5, "sender")
		c := s.connect(hello)
		var want []string
		for range rounds {
			var batch, releases []packet.Packet
			for id := uint16(1); id <= each; id++ {
				want = append(want, fmt.Sprint(len(want)))
				batch = append(batch, &packet.Publish{Topic: to.name, QoS: 2, ID: id, Payload: []byte(want[len(want)-1])})
				releases = append(releases, &packet.Ack{Kind: packet.Pubrel, ID: id})
			}
			c.send(batch[:each/2]...)
			c.awaitAck(packet.Pubrec, 1)
			c.send(slices.Concat(releases[:1], batch[each/2:])...)
			s.Restart()

			c = s.resume(hello)
			for _, p := range batch[1:] {
				p.(*packet.Publish).Dup = true
			}
			c.send(batch[1:]...)
			c.awaitAck(packet.Pubrec, each)
			c.send(releases...)
			c.awaitAck(packet.Pubcomp, each)
			c.skipped = nil
		}
		c.publish(to.name, 2, "end")
		s.equal("what came to "+to.name, to.arrivals(), append(want, "end"))
	}
}

// A taker receives as the standard says: a QoS 2 id is a duplicate until it is released.
type taker struct {
	*client
	handled    []string
	unreleased map[uint16]bool
}

// take reads one packet, and returns it and its answer.
func (k *taker) take() (got packet.Packet, answer *packet.Ack) {
	k.t.Helper()
	switch p := k.next().(type) {
	case *packet.Publish:
		if !k.unreleased[p.ID] {
			k.handled = append(k.handled, string(p.Payload))
		}
		if p.QoS == 1 {
			return p, &packet.Ack{Kind: packet.Puback, ID: p.ID}
		}
		k.unreleased[p.ID] = true
		return p, &packet.Ack{Kind: packet.Pubrec, ID: p.ID}
	case *packet.Ack:
		delete(k.unreleased, p.ID)
		return p, &packet.Ack{Kind: packet.Pubcomp, ID: p.ID}
	default:
		k.t.Fatalf("got %s", describe(p))
		return nil, nil
	}
}

func TestOutgoingFlowsSurviveAKillAtEachStep(t *testing.T) {
	// The subscriber has taken so many packets, and perhaps answered the last. Resent is
	// what the broker must then begin with, if that is certain.
	flows := []struct {
		qos      byte
		taken    int
		answered bool
		resent   string
	}{
		{1, 0, false, ""},
		{1, 1, false, "PUBLISH"},
		{1, 1, true, ""},
		{2, 0, false, ""},
		{2, 1, false, "PUBLISH"},
		{2, 1, true, ""},
		{2, 2, false, "PUBREL"},
		{2, 2, true, ""},
	}
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		var lastWords, checks []func()
		for i, flow := range flows {
			name := fmt.Sprint("plain/", i)
			k := &taker{client: s.connect(durable(v, name)), unreleased: map[uint16]bool{}}
			if k.subscribe(name, flow.qos); flow.taken == 0 {
				k.disconnect()
			}
			s.connect(clean(v, "sender")).publish(name, flow.qos, "A")
			var answer *packet.Ack
			for range flow.taken {
				if answer != nil {
					k.send(answer)
				}
				_, answer = k.take()
			}
			if flow.answered {
				lastWords = append(lastWords, func() { k.send(answer) })
			}
			checks = append(checks, func() {
				k.client = s.resume(durable(v, name))
				s.connect(clean(v, "sender")).publish(name, flow.qos, "end")
				if flow.resent != "" {
					want := map[string]packet.Packet{
						"PUBLISH": &packet.Publish{Topic: name, QoS: flow.qos, ID: answer.ID, Dup: true, Payload: []byte("A")},
						"PUBREL":  &packet.Ack{Kind: packet.Pubrel, ID: answer.ID},
					}
					got, again := k.take()
					s.equal(fmt.Sprint("the first packet of ", flow), describe(got), describe(want[flow.resent]))
					k.send(again)
				}
				for !slices.Contains(k.handled, "end") || len(k.unreleased) > 0 {
					_, answer := k.take()
					k.send(answer)
				}
				if flow.qos == 1 {
					k.handled = slices.Compact(k.handled)
				}
				s.equal(fmt.Sprint("what was handled in ", flow), k.handled, "[A end]")
			})
		}
		s.killAfter(lastWords, checks)
	})
}

func TestMailboxDeliveriesSurviveAKillOrAStopAtEachStep(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*site){"kill": (*site).Kill, "stop": (*site).Stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, `{"max_attempts":1}`)
			clients := map[string]*client{}
			for _, step := range []string{"away", "held", "acked", "superseded"} {
				clients[step] = s.consumer(durable(packet.V5, step), "$share/workers/$cubby/devices/"+step)
				if step == "away" {
					clients[step].disconnect()
				}
				s.send(step, "A", "B")
			}
			clients["held"].expect("A")
			clients["acked"].ack(clients["acked"].expect("A"))
			clients["acked"].expect("B")
			clients["superseded"].expect("A")
			s.supersede("superseded", "stop")
			end(s)
			s.Restart()

			for step, bodies := range map[string][]string{"away": {"A", "B"}, "held": {"A", "B"}, "acked": {"B"}, "superseded": {"stop"}} {
				c := s.resume(durable(packet.V5, step))
				for _, body := range bodies {
					c.ack(s.wantLabels(c.expect(body), "cubby_attempt", "1"))
				}
			}
			s.awaitFigure("backlog", 0)
			s.awaitFigure("dead_letters", 0)
		})
	}
}

// In a cluster the other nodes live on, and one of them may have the mailbox or the group.
func TestMailboxLeaseEndsAtNoCostWhenItsNodeIsKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{"max_attempts":1}`)
	s.send("pump", "A")
	var nodes []*harness.Node
	for n := s.Node(); !slices.Contains(nodes, n); n = s.Node() {
		nodes = append(nodes, n)
	}
	c := connect(t, nodes[0].MQTT, clean(packet.V5, "device"))
	c.subscribe(pumpFilter, 1)
	c.expect("A")
	nodes[0].Restart()
	harness.AwaitSettled(t, nodes...)
	s.awaitFigure("consumers", 0)
	s.wantLabels(s.consumer(clean(packet.V5, "next"), anyDevice).expect("A"), "cubby_attempt", "1")
}
