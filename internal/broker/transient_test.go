package broker_test

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTransientConsumerEndsWithTheRunAtNoCost(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){"restart": (*rig).restart, "power cut": (*rig).crash} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.send("m", "A")
				r.agents.stream(r.TransientName("device"), 10, "m").take("A")
				r.agents.worker("lasting", "n")
				before := r.RunID()
				if interrupt(r); r.nodes > 0 {
					r.sleep(2 * time.Second)
				}
				r.equal("the run's id is new", r.RunID() != before, true)
				r.equal("the consumers", r.agents.consumerNames(), []string{"lasting"})
				r.agents.worker("next", "*").take("A").wantAttempt(1)
			}, shards(4))
		})
	}
}

func TestTransientConsumerGoesWhenItsNodeDoes(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.send("n", "B")
		leaving, staying := r.fleet.brokers[0], r.fleet.brokers[1]
		kept := staying.TransientName("device")
		r.agents.pushWorker(leaving.TransientName("device"), "m").take("A")
		r.agents.pushWorker(kept, "n").take("B")
		r.sleep(5 * time.Second)
		r.equal("the number of consumers", len(r.agents.consumers()), 2)

		r.removeNode(leaving)
		r.sleep(2 * time.Second)
		r.equal("the consumers", r.agents.consumerNames(), []string{kept})
		r.agents.worker("next", "*").take("A").wantAttempt(1)
	}, nodes(3), shards(6))
}

func TestSilentTransientConsumerPaysNoAttempt(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		s := r.agents.stream(r.TransientName("device"), 10, "m")
		s.take("A")
		s.liveFor(5 * time.Minute)
		s.wantNothing()
		r.sleep(40 * time.Second)
		r.equal("the consumers", r.agents.consumerNames(), []string{})
		r.agents.worker("next", "*").take("A").wantAttempt(1)
	})
}

func TestAnyLabelGivesATransientNameOfItsOwn(t *testing.T) {
	run(t, func(r *rig) {
		var names []string
		for _, label := range []string{"", "", " ", "\x00a\nb", "\xff", strings.Repeat("é", 500), "x" + strings.Repeat("é", 500), "a@transient:b:1"} {
			names = append(names, r.agents.worker(r.TransientName(label), "m").Consumer)
		}
		r.sleep(5 * time.Second)
		slices.Sort(names)
		r.equal("the consumers", r.agents.consumerNames(), names)
		r.mentions(r.TransientName("pump 7"), "pump 7")
	})
}
