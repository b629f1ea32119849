package mqtt

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestMailboxBacklogComesOneAtATimeToEachGroup(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.send("pump", "A", "B")
		for _, filter := range []string{pumpFilter, "$share/plus/$cubby/devices/+", "$share/hash/$cubby/devices/#"} {
			c := s.connect(clean(v, "device"))
			s.equal("the granted QoS", c.subscribe(filter, 2), 1)
			a := c.expect("A")
			s.equal("the name and QoS", []any{a.Topic, a.QoS}, []any{pumpName, 1})
			c.wantSilence()
			c.ack(a)
			c.ack(c.expect("B"))
			c.disconnect()
		}
		s.awaitFigure("backlog", 0)
	})
}

func TestMailboxMayBeSubscribedToBeforeItsTopicExists(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{pumpFilter, anyDevice, pumpName, pumpName + "/control", "$cubby/devices/+/control"} {
		t.Run(filter, func(t *testing.T) {
			t.Parallel()
			s := &site{harness.Start(t), t}
			c := s.connect(clean(packet.V5, "device"))
			c.subscribe(filter, 0)
			s.supersede("pump", "stop")
			if p := c.receive(); !strings.Contains(string(p.Payload), "stop") {
				t.Fatalf("got %s", describe(p))
			}
		})
	}
}

func TestMailboxConsumedAtQoS0SettlesWhatItSends(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A", "B")
	c := s.connect(clean(packet.V5, "device"))
	s.equal("the granted QoS", c.subscribe(pumpFilter, 0), 0)
	s.equal("the QoS", c.expect("A").QoS, 0)
	c.expect("B")
	s.awaitFigure("backlog", 0)
}

func TestMailboxLeaseLastsAsLongAsTheConnectionAndCostsNoAttempt(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{"lease":"1s","max_attempts":1}`)
	s.send("pump", "A")
	first := s.consumer(clean(packet.V5, "first"), anyDevice)
	first.expect("A")
	second := s.consumer(durable(packet.V5, "second"), anyDevice)
	s.equal("something came within three leases", second.pending(3*time.Second), false)
	first.wantSilence()

	first.drop()
	s.wantLabels(second.expect("A"), "cubby_attempt", "1")
	second.disconnect()
	second = s.resume(durable(packet.V5, "second"))
	second.ack(s.wantLabels(second.expect("A"), "cubby_attempt", "1"))
	s.awaitFigure("backlog", 0)
	s.awaitFigure("dead_letters", 0)
}

func TestMailboxIsNotHeldForASessionThatIsAway(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.consumer(durable(v, "away"), pumpFilter).disconnect()
		s.send("pump", "A")
		c := s.consumer(clean(v, "here"), anyDevice)
		c.ack(c.expect("A"))
		c.disconnect()
		s.send("pump", "B")
		s.resume(durable(v, "away")).expect("B")
	})
}

func TestMailboxAcksAreTakenInAnyOrderAndEachSettlesOne(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{"window":3}`)
		s.send("pump", "A", "B", "C")
		c := s.consumer(clean(v, "device"), pumpFilter)
		a, _, last := c.expect("A"), c.expect("B"), c.expect("C")
		c.ack(last)
		c.ack(a)
		c.disconnect()
		c = s.consumer(clean(v, "device"), pumpFilter)
		c.expect("B")
		c.wantSilence()
	})
}

func TestMailboxAckWithAFailureCodeMakesADeadLetter(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A", "B")
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)
	why := labelled("sensor", "pressure-2")
	why.ReasonString = "the valve is stuck"
	c.send(&packet.Ack{Kind: packet.Puback, ID: c.expect("A").ID, Reason: packet.PayloadFormatInvalid, Properties: why})
	c.expect("B")
	letter := s.deadLetter()
	s.equal("the dead letter", letter.Body, "A")
	for _, word := range []string{"the valve is stuck", "sensor", "pressure-2"} {
		s.equal(fmt.Sprintf("%q mentions %q", letter.Reason, word), strings.Contains(letter.Reason, word), true)
	}
}

func TestMailboxRejectionWithAVeryLongReasonStillCounts(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A")
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)
	why := packet.Properties{ReasonString: strings.Repeat("é€", 5000)}
	c.send(&packet.Ack{Kind: packet.Puback, ID: c.expect("A").ID, Reason: packet.UnspecifiedError, Properties: why})
	s.equal("the reason is kept", strings.Contains(s.deadLetter().Reason, "é€é€"), true)
}

func TestMailboxAckWithRetryAfterIsANack(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{"backoff":["1h"]}`)
	s.send("pump", "A", "B")
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)
	a, since := c.expect("A"), time.Now()
	c.send(&packet.Ack{Kind: packet.Puback, ID: a.ID, Reason: packet.UnspecifiedError, Properties: labelled("cubby_retry_after", "500ms")})
	c.ack(s.wantLabels(c.expect("A"), "cubby_attempt", "2"))
	s.equal("the delay was kept", time.Since(since) >= 500*time.Millisecond, true)
	c.expect("B")
	s.awaitFigure("dead_letters", 0)
}

func TestMailboxMessageTooLargeForTheClientIsADeadLetter(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.connect(clean(packet.V5, "sender")).publish(pumpName, 1, strings.Repeat("x", 2000))
	s.send("pump", "B")
	hello := clean(packet.V5, "device")
	hello.Properties.MaximumPacketSize = 1000
	s.consumer(hello, pumpFilter).expect("B")
	s.equal("the dead letter's size", len(s.deadLetter().Body), 2000)
}

func TestMailboxSubscriptionsOfOneConnectionEndOneByOne(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		c := s.consumer(clean(v, "gateway"), pumpFilter)
		s.send("pump", "A")
		a := c.expect("A")
		c.subscribe("$share/workers/$cubby/devices/valve", 1)
		s.send("valve", "V")
		c.ack(c.expect("V"))

		c.unsubscribe(pumpFilter)
		c.ack(a) // still counts
		s.send("pump", "B")
		s.send("valve", "W")
		c.ack(c.expect("W"))
		c.wantSilence()
		s.consumer(clean(v, "other"), pumpFilter).expect("B")
	})
}

func TestMailboxLanesDivideAGroup(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{"lanes":[{"name":"canary","match":"firmware = 'beta'"}]}`)
		stable := s.consumer(clean(v, "stable"), anyDevice)
		canary := s.consumer(clean(v, "canary"), "$share/workers--lane-canary/$cubby/devices/+")
		sender := s.connect(clean(packet.V5, "sender"))
		for _, firmware := range []string{"beta", "1.0", "beta"} {
			sender.publishWith(packet.Publish{Topic: pumpName, QoS: 1, Payload: []byte(firmware), Properties: labelled("firmware", firmware)})
		}
		canary.ack(canary.expect("beta"))
		stable.ack(stable.expect("1.0"))
		canary.ack(canary.expect("beta"))
		s.awaitFigure("backlog", 0)
		stable.wantSilence()
	})
}
