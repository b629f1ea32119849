//go:build soak

package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

var (
	length = flag.Duration("length", 20*time.Second, "how long the load lasts, unless one of each fault takes longer")
	plant  = flag.String("plant", "", `a fault for the soak to find, which must then fail: "loss", "reorder" or "leak"`)
)

// leastSamples is how often the broker's usage is measured, however short the run.
const leastSamples = 15

func TestSoak(t *testing.T) {
	if !slices.Contains([]string{"", "loss", "reorder", "leak"}, *plant) {
		t.Fatalf("-plant %q: use loss, reorder or leak", *plant)
	}
	r := newRun(t, *plant)
	var director sync.WaitGroup
	director.Go(r.soak) // a finding ends the goroutine that makes it
	director.Wait()
	r.abort()
	r.producers.Wait()
	r.consumers.Wait()

	counts := r.counts()
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[what], what)
	}
	for _, v := range r.findings {
		t.Errorf("%s: %s", v.Kind, v.Evidence)
	}
}

// note writes to the test's log and the broker's, so that they can be read side by side.
func (r *run) note(format string, args ...any) {
	line := fmt.Sprintf("%7.1fs %s", r.now().Seconds(), fmt.Sprintf(format, args...))
	fmt.Fprintln(r.t.Output(), line)
	fmt.Fprintln(r.broker.log, line)
}

// soak has three parts. One process serves the last two, and in the last no shard reloads.
func (r *run) soak() {
	fresh := r.order(Measure, 0).Usage
	r.note("new: %v", fresh)
	disconnect := sync.OnceFunc(r.connect())
	defer disconnect()
	defer r.abort()
	r.declare()
	r.startClients()
	r.awaitService()

	r.inflict(slices.Concat(ofTheProcess, ofTheShards, ofNothing), *length/3)
	withReloads := r.measureDuring(func() { r.inflict(slices.Concat(ofTheShards, ofNothing), *length*2/3) })
	without := r.measureDuring(func() { r.inflict(ofNothing, *length) })
	for _, samples := range [][]Usage{slices.Concat(withReloads, without), without} {
		early, late := Ends(samples)
		r.note("over the last %d samples,\n\tfrom %v\n\t  to %v", len(samples), early, late)
		r.report(CheckFlat(samples))
	}

	r.drain()
	disconnect()
	r.note("drained: %v", r.order(Measure, 0).Usage)
	r.checkAccounts()
	r.expireAll()
	r.awaitRest(fresh)
}

func (r *run) declare() {
	r.put(topicPath(chat), object{"auto_delete": false, "expiration": "1s", "retention": "0s"})
	for _, group := range groups {
		r.put(groupPath(chat, group), object{"wildcard": true, "lease": lease.String(), "backoff": []string{retryDelay.String()}, "max_attempts": 10_000})
	}
	if *plant == "reorder" { // the broker then lets a message overtake the one ahead
		r.put(groupPath(chat, overHTTP), object{"window": 2})
	}
	r.put(topicPath(turns), object{"retention": "0s", "expiration": "1d", "keep_unsettled": "1d"})
	r.put(groupPath(turns, agents), object{"lease": "12h"})
	r.put(topicPath(crowd), object{"expiration": "5s", "retention": "0s"})
}

func (r *run) startClients() {
	const brief = 20 * time.Millisecond
	consume := func(longestPause time.Duration, step func()) {
		r.consumers.Go(func() { repeat(r.consuming, longestPause, step) })
	}
	produce := func(longestPause time.Duration, step func()) {
		r.producers.Go(func() { repeat(r.producing, longestPause, step) })
	}
	for range 2 {
		name := r.name("consumer")
		consume(brief, func() { r.consumeHTTP(name) })
		consume(brief, func() { r.consumeRocketMQ(name) })
		consume(10*brief, func() { r.consumeGo(rand.N(longestStay)) })
		consume(10*brief, func() { r.consumeMQTT(name, rand.N(longestStay)) })
	}
	consume(time.Second, func() { r.dawdle(r.followHTTP) })
	consume(time.Second, func() { r.dawdle(r.followGo) })
	consume(time.Second, func() { r.playDeaf(rand.N(longestStay)) })
	for range 4 {
		produce(brief, func() { r.converse(200 * time.Millisecond) })
	}
	produce(time.Second, r.takeTurn)
	produce(time.Second, r.gather)
	r.producers.Go(func() { r.pileUp(*length) })
	r.pairs = []*plainPair{r.startPlainPair(1), r.startPlainPair(2)}
}

// measureDuring samples the broker's usage for as long as work takes.
func (r *run) measureDuring(work func()) (samples []Usage) {
	working, done := context.WithCancel(r.ctx)
	r.producers.Go(func() {
		defer done()
		work()
	})
	for (working.Err() == nil || len(samples) < leastSamples) && pause(r.ctx, *length/3/60+200*time.Millisecond) {
		if samples = append(samples, r.order(Measure, 0).Usage); len(samples)%10 == 0 {
			r.note("%v", samples[len(samples)-1])
		}
	}
	r.must(r.ctx.Err())
	return samples
}

func (r *run) drain() {
	r.stopProducing()
	r.producers.Wait()
	for _, pair := range r.pairs {
		pair.awaitAll()
	}
	r.stopConsuming()
	r.consumers.Wait()
	r.must(r.ctx.Err())
}

// checkAccounts demands that the stuck mailbox is whole, and that each group has a counter
// for every message.
func (r *run) checkAccounts() {
	counts := r.counts()
	check, seen := r.checkHeavy()
	if r.stored(chat, stuck, func(m reply) { check(m.message()) }); *seen != counts[heavies] {
		r.fail(Misread, "the stuck mailbox has %d messages of %d", *seen, counts[heavies])
	}
	talked := counts["messages of conversations"]
	r.report(r.counters(topicPath(chat)).CheckSum(chat, talked+counts[heavies], "sent"))
	r.report(r.counters(topicPath(crowd)).CheckSum(crowd, counts[crowded], "sent"))
	for _, group := range groups {
		counters := r.counters(groupPath(chat, group))
		r.report(counters.CheckSum(group, talked, "acked", "superseded"))
		r.report(counters.CheckSum(group, counts[heavies], "backlog"))
	}
}

// expireAll moves the clock past everything's time, and demands a counter for what goes unread.
func (r *run) expireAll() {
	r.put(topicPath(chat), object{"auto_delete": true})
	r.jump(8 * 24 * time.Hour)
	counts := r.counts()
	for topic, unread := range map[string]int64{chat: counts[heavies], crowd: counts[crowded]} {
		var counters Counters
		r.await("the mailboxes of "+topic+" to expire", func() error {
			counters = r.counters(topicPath(topic))
			return unless(counters["mailboxes"] == 0, fmt.Sprint(counters))
		})
		r.report(counters.CheckSum(topic, unread, "lost_to_expiry"))
		r.report(counters.CheckSum(topic, 0, "messages", "bytes", "lost_to_retention", "lost_to_deletion"))
	}
	r.web.CloseIdleConnections()
}

// awaitRest waits for the broker to be as it was when it was new.
func (r *run) awaitRest(fresh Usage) {
	for began := time.Now(); pause(r.ctx, time.Second); {
		used := r.order(Measure, 0).Usage
		if found := CheckRest(fresh, used); len(found) == 0 || time.Since(began) > patience {
			r.note("at rest: %v", used)
			r.report(found)
			return
		}
	}
}
