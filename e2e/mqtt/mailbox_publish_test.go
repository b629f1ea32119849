package mqtt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestMailboxTakesEachQoSWithNobodySubscribed(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := &site{harness.Start(t), t} // the first publish makes the topic
		c := s.connect(clean(v, "sender"))
		c.publish(pumpName, 0, "0")
		for _, qos := range []byte{1, 2} {
			a := c.tryPublish(packet.Publish{Topic: pumpName, QoS: qos, Payload: fmt.Append(nil, qos)})
			s.equal("the reason code", a.Reason, packet.Success)
		}
		s.equal("the mailbox", s.bodies("pump"), "[0 1 2]")
	})
}

func TestMailboxKeepsTheOrderOfPipelinedPublishes(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		c := s.connect(clean(v, "sender"))
		var batch []packet.Packet
		want := map[string][]string{}
		for i := range 600 {
			name := fmt.Sprint("pump-", i%5)
			want[name] = append(want[name], fmt.Sprint(i))
			batch = append(batch, &packet.Publish{Topic: "$cubby/devices/" + name, QoS: 1, ID: c.newID(), Payload: fmt.Append(nil, i)})
		}
		c.send(batch...)
		for i := range batch {
			s.equal("the next ack", describe(c.next()), describe(&packet.Ack{Kind: packet.Puback, ID: uint16(i + 1)}))
		}
		for name, bodies := range want {
			s.equal(name, s.bodies(name), bodies)
		}
	})
}

func TestMailboxRefusesAPublishThatItCannotTake(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		for name, mention := range map[string]string{
			"$cubby/":                       "$cubby/",
			"$cubby/devices":                "$cubby/",
			pumpName + "/control":           "$cubby/",
			pumpName + "/supersede/id/more": "$cubby/",
			"$cubby/devices/no good":        "letters",
			"$cubby/x/pump":                 "characters",
		} {
			for _, qos := range []byte{1, 2} {
				s.wantRefusal(s.connect(clean(v, "sender")), packet.Publish{Topic: name, QoS: qos}, packet.TopicNameInvalid, mention)
			}
		}
		s.connect(clean(v, "sender")).publish(pumpName, 1, "A")
		s.equal("the mailbox", s.bodies("pump"), "[A]")
	})
}

func TestMailboxRefusesASubscriptionThatItCannotServe(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		c := s.connect(clean(v, "device"))
		want := map[packet.Version]packet.Reason{packet.V5: packet.TopicFilterInvalid, packet.V311: packet.UnspecifiedError}[v]
		for _, filter := range []string{
			"$cubby/#", "$cubby/devices", "$cubby/+/pump", "$cubby/devices/+", "$cubby/devices/#", pumpName + "/supersede",
			"$cubby/devices/no good", "$share/workers/$cubby/#", "$share/workers/$cubby/+/pump", pumpFilter + "/control",
			"$share/no good/" + pumpName,
		} {
			a := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: filter}, {Filter: "plain", QoS: 1}}})
			s.equal("the answer to "+filter, a.Reasons, []packet.Reason{want, packet.GrantedQoS1})
			s.equal(filter+" has an explanation", strings.TrimSpace(a.Properties.ReasonString) != "", v == packet.V5)
		}
		s.send("pump", "A")
		c.wantSilence()
	})
}

func TestMailboxIsHiddenFromOrdinaryWildcards(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	c := s.consumer(clean(packet.V5, "curious"), "#")
	c.subscribe("+/devices/pump", 1)
	c.publish(pumpName, 1, "A")
	c.wantSilence()
}

func TestMailboxReaderSeesWhatIsLiveAndConsumesNothing(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.send("pump", "old")
		reader := s.connect(clean(v, "reader"))
		reader.subscribe(pumpName, 0)
		s.send("valve", "other")
		s.send("pump", "A")
		s.supersede("pump", "stop")
		a, stop := reader.expect("A"), reader.expect("stop")
		s.equal("the name and QoS", []any{a.Topic, a.QoS}, []any{pumpName, 0})
		if v == packet.V5 {
			s.wantLabels(a, "cubby_offset", "1", "cubby_control", "")
			s.wantLabels(stop, "cubby_control", "supersede", "cubby_boundary", "2")
		}
		reader.unsubscribe(pumpName)
		s.send("pump", "D")
		reader.wantSilence()

		c := s.consumer(clean(v, "device"), pumpFilter)
		c.ack(c.expect("stop"))
		c.expect("D")
	})
}
