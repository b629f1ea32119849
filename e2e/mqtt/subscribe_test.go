package mqtt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// TestWildcards has a broker to itself, since its filters match other tests' topics.
func TestWildcards(t *testing.T) {
	t.Parallel()
	topics := []string{"TopicA", "TopicA/", "TopicA/B", "TopicA/B/C", "TopicA/C", "Topic/C", "/TopicA", "topica", "$TopicA/C", "é ü/$"}
	matches := map[string][]string{
		"#":          slices.Concat(topics[:8], topics[9:]),
		"+":          {"TopicA", "topica"},
		"+/+":        {"TopicA/", "TopicA/B", "TopicA/C", "Topic/C", "/TopicA", "é ü/$"},
		"+/C":        {"TopicA/C", "Topic/C"},
		"/#":         {"/TopicA"},
		"/+":         {"/TopicA"},
		"TopicA":     {"TopicA"},
		"TopicA/#":   topics[:5],
		"TopicA/+":   {"TopicA/", "TopicA/B", "TopicA/C"},
		"TopicA/+/#": topics[1:5],
		"$TopicA/#":  {"$TopicA/C"},
		"$TopicA/+":  {"$TopicA/C"},
	}
	broker := harness.Start(t)
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		s := newScene(t, broker, v)
		sender := s.guest()
		subscribers := func() map[string]*client {
			byFilter := map[string]*client{}
			for filter := range matches {
				byFilter[filter] = s.guest()
				byFilter[filter].subscribe(filter, 1)
				byFilter[filter].subscribe("$end", 1)
			}
			return byFilter
		}
		retain := func(payload []byte) {
			for _, topic := range topics {
				sender.publishWith(packet.Publish{Topic: topic, QoS: 1, Retain: true, Payload: payload})
			}
		}
		live := subscribers()
		retain([]byte("kept"))
		late := subscribers()
		sender.publish("$end", 1, "")
		for kind, byFilter := range map[string]map[string]*client{"live": live, "retained": late} {
			for filter, c := range byFilter {
				var got []string
				for p := c.ack(c.receive()); p.Topic != "$end"; p = c.ack(c.receive()) {
					got = append(got, p.Topic)
				}
				slices.Sort(got)
				wantEqual(s, kind+" matches of "+filter, got, slices.Sorted(slices.Values(matches[filter])))
				c.disconnect()
			}
		}
		retain(nil)
	}
}

func TestSubscribe(t *testing.T) {
	play(t, scenes{
		"overlapping filters give one copy at the highest QoS": func(s scene) {
			c := s.guest()
			c.subscribe(s.topic+"/#", 2)
			c.subscribe(s.topic+"/+", 1)
			c.publish(s.topic+"/a", 2, "one")
			wantEqual(s, "QoS", c.ack(c.expect("one")).QoS, 2)
			c.wantSilence()
		},
		"a bad filter is refused and the others stand": func(s scene) {
			refusal := packet.TopicFilterInvalid
			if s.version == packet.V311 {
				refusal = packet.UnspecifiedError
			}
			for _, bad := range []string{"a/#/b", "a#", "a/b+", "$share/g", "$share//a", "$share/+/a", "$cubby/#", strings.Repeat("a", 1025)} {
				c := s.guest()
				answer := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: bad}, {Filter: s.topic, QoS: 1}}})
				wantEqual(s, "SUBACK for "+bad, answer.Reasons, []packet.Reason{refusal, packet.GrantedQoS1})
				c.publish(s.topic, 1, bad)
				c.expect(bad)
			}
		},
		"unsubscribing leaves the other filters": func(s scene) {
			c := s.guest()
			for _, filter := range []string{"/a", "/b", "/c"} {
				c.subscribe(s.topic+filter, 1)
			}
			answer := c.unsubscribe(s.topic+"/a", s.topic+"/+")
			if s.version == packet.V5 {
				wantEqual(s, "UNSUBACK", answer.Reasons, []packet.Reason{packet.Success, packet.NoSubscriptionExisted})
			}
			for _, topic := range []string{"/a", "/b", "/c"} {
				c.publish(s.topic+topic, 1, topic)
			}
			c.expect("/b")
			c.expect("/c")
		},
		"subscriptions change in packet order": func(s scene) {
			c, messages := s.guest(), numbered(s.topic, 1, 0, 4)
			subscribe := func(id uint16) packet.Packet {
				return &packet.Subscribe{ID: id, Subscriptions: []packet.Subscription{{Filter: s.topic, QoS: 1}}}
			}
			c.send(messages[0], subscribe(10), messages[1])
			c.expect("1")
			c.send(&packet.Unsubscribe{ID: 11, Filters: []string{s.topic}}, messages[2], subscribe(12), messages[3])
			c.expect("3")
		},
		"a subscription stands though its SUBACK was not awaited": func(s scene) {
			c := s.connect(s.durable("a"))
			c.send(&packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: s.topic, QoS: 1}}})
			c.disconnect()
			s.guest().publish(s.topic, 1, "kept")
			s.resume(s.durable("a"), true).expect("kept")
		},
	}, scenes{
		"No Local hides only the client's own messages": func(s scene) {
			c, other := s.guest(), s.listener(1)
			c.subscribeWith(packet.Subscription{Filter: s.topic, QoS: 1, NoLocal: true})
			c.publish(s.topic, 1, "mine")
			other.expect("mine")
			other.publish(s.topic, 1, "theirs")
			c.expect("theirs")
		},
		"one copy carries the id of every matching subscription": func(s scene) {
			c := s.guest()
			wantIDs := func(want ...uint32) {
				s.Helper()
				for qos := range byte(2) {
					c.publish(s.topic+"/a", qos, fmt.Sprint(want))
					wantEqual(s, "ids", slices.Sorted(slices.Values(c.expect(fmt.Sprint(want)).Properties.SubscriptionIDs)), want)
				}
			}
			subscribe := func(filter string, ids ...uint32) {
				c.trySubscribe(&packet.Subscribe{
					Properties:    packet.Properties{SubscriptionIDs: ids},
					Subscriptions: []packet.Subscription{{Filter: s.topic + filter, QoS: 1}},
				})
			}
			subscribe("/a", 1)
			subscribe("/b", 2)
			subscribe("/#", 268_435_455)
			wantIDs(1, 268_435_455)
			subscribe("/a", 3)
			subscribe("/#")
			wantIDs(3)
		},
	})
}
