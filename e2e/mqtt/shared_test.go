package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestSharedSubscriptions(t *testing.T) {
	play(t, scenes{
		"each message reaches one member of each group": func(s scene) {
			const count = 20
			for qos := range byte(3) {
				s.topic += "x"
				members := []*client{s.member(s.clean("a"), "g", qos), s.member(s.clean("b"), "g", qos)}
				alone, plain := s.member(s.clean("c"), "other", qos), s.listener(qos)
				// A member that is slow to ask may miss a whole round.
				busy := map[*client]bool{}
				for round := 0; len(busy) < len(members) && round < 50; round++ {
					s.publishNumbers(qos, count)
					for i := range count {
						wantEqual(s, "topic", alone.ack(alone.expect(fmt.Sprint(i))).Topic, s.topic)
						plain.ack(plain.expect(fmt.Sprint(i)))
					}
					seen := map[string]bool{}
					for range count {
						c := firstToHear(s, members...)
						seen[string(c.ack(c.receive()).Payload)], busy[c] = true, true
					}
					wantEqual(s, "different messages", len(seen), count)
				}
				wantEqual(s, "members with work", len(busy), 2)
				members[0].wantSilence()
				members[1].wantSilence()
			}
		},
		"QoS 1 outlives a member's session": func(s scene) {
			leaver := s.member(s.clean("leaver"), "g", 1)
			s.publishNumbers(1, 3)
			leaver.ack(leaver.expect("0"))
			leaver.expect("1")
			leaver.expect("2")
			heir := s.member(s.clean("heir"), "g", 1)
			leaver.disconnect()
			heir.expect("1")
			heir.expect("2")
			heir.wantSilence()
		},
		"QoS 1 waits for a member that is away": func(s scene) {
			s.member(s.durable("away"), "g", 1).disconnect()
			leaver := s.member(s.clean("leaver"), "g", 1)
			s.publishNumbers(1, 1)
			leaver.expect("0")
			leaver.disconnect()
			s.resume(s.durable("away"), true).expect("0")
		},
		"QoS 2 stays with its session and ends with it": func(s scene) {
			holder := s.member(s.durable("holder"), "g", 2)
			s.publishNumbers(2, 1)
			id := holder.expect("0").ID
			other := s.member(s.clean("other"), "g", 2)
			holder.drop()
			other.wantSilence()
			wantEqual(s, "id", s.resume(s.durable("holder"), true).expect("0").ID, id)
			s.resume(s.clean("holder"), false)
			other.wantSilence()
		},
		"the group ends with its last member": func(s scene) {
			c := s.member(s.clean("a"), "g", 1)
			c.unsubscribe("$share/g/" + s.topic)
			s.publishNumbers(1, 1)
			s.member(s.clean("b"), "g", 1).wantSilence()
			c.wantSilence()
		},
	}, scenes{
		"a member with a full window is passed over": func(s scene) {
			hello := s.clean("slow")
			hello.Properties.ReceiveMaximum = 1
			slow := s.member(hello, "g", 1)
			s.publishNumbers(1, 5)
			slow.expect("0")
			quick := s.member(s.clean("quick"), "g", 1)
			for i := 1; i < 5; i++ {
				quick.expect(fmt.Sprint(i))
			}
		},
		"a message that one member refuses goes to no other": func(s scene) {
			refuser := s.member(s.clean("refuser"), "g", 1)
			s.publishNumbers(1, 1)
			id := refuser.expect("0").ID
			other := s.member(s.clean("other"), "g", 1)
			refuser.send(&packet.Ack{Kind: packet.Puback, ID: id, Reason: packet.UnspecifiedError})
			refuser.disconnect()
			other.wantSilence()
		},
	})
}

// member connects a client that shares the scene's topic with a group.
func (s scene) member(hello *packet.Connect, group string, qos byte) *client {
	s.Helper()
	c := s.connect(hello)
	wantEqual(s, "granted QoS", c.subscribe("$share/"+group+"/"+s.topic, qos), qos)
	return c
}

// firstToHear returns a client with a packet to read.
func firstToHear(s scene, clients ...*client) *client {
	s.Helper()
	for began := time.Now(); time.Since(began) < patience; {
		for _, c := range clients {
			if c.pending(time.Millisecond) {
				return c
			}
		}
	}
	s.Fatal("no client received anything")
	return nil
}
