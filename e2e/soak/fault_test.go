//go:build soak

package soak

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// A fault begins, lasts for a moment and is mended.
type fault struct {
	name    string
	inflict func(*run)
}

// The faults, by how much of the broker's memory they wipe, which would hide a leak.
var (
	ofTheProcess = []fault{
		{"power cut", func(r *run) { r.restart(CutPower) }},
		{"power cut with torn writes", func(r *run) { r.restart(TearPower) }},
		{"power cut after failed syncs", func(r *run) { r.failSyncs(3); r.restart(TearPower) }},
		{"power cut on a full disk", func(r *run) { r.fillDisk(); r.restart(TearPower) }},
		{"restart with the clock an hour back", func(r *run) { r.anHourBack(func() { r.restart(CutPower) }) }},
		{"shutdown", func(r *run) { r.restart(Stop) }},
	}
	ofTheShards = []fault{
		{"all syncs fail", func(r *run) { r.failSyncs(1); r.order(FailSyncs, 0) }},
		{"some syncs fail", func(r *run) { r.failSyncs(20); r.order(FailSyncs, 0) }},
		{"full disk", func(r *run) { r.fillDisk(); r.order(SetFree, storetest.Capacity) }},
	}
	ofNothing = []fault{
		{"disk nearly full", (*run).runLow},
		{"clock forward", func(r *run) { r.jump(time.Second + rand.N(time.Hour)) }},
		{"clock a little back", func(r *run) { r.jump(-time.Second - rand.N(2*time.Second)) }},
		{"clock an hour back", func(r *run) { r.anHourBack(func() {}) }},
	}
)

func (r *run) order(verb Verb, n int64) Report {
	report, err := r.broker.order(verb, n)
	if err != nil {
		r.fail(stalled, "%v", err)
	}
	return report
}

func (r *run) restart(how Verb) {
	if err := r.broker.restart(how); err != nil {
		r.fail(stalled, "%v", err)
	}
}

// linger lets a fault last: mostly for a moment, and in a long run sometimes for seconds.
func (r *run) linger() {
	most := time.Second
	if oneIn(4) {
		most = max(most, min(*length/100, 10*time.Second))
	}
	pause(r.ctx, rand.N(most))
}

func (r *run) failSyncs(oneIn int64) {
	before := r.order(FailSyncs, oneIn).FailedSyncs
	r.await("a sync to fail", func() error { return unless(r.order(Count, 0).FailedSyncs > before, "none has") })
	r.linger()
	r.count("failed syncs", int(r.order(Count, 0).FailedSyncs-before))
}

// awaitRefusal sends until the broker refuses for the given cause, which may be "" for any.
func (r *run) awaitRefusal(code string) {
	r.await("a send to be refused", func() error {
		answer, _ := r.try(http.MethodPost, mailboxPath(turns, "probe")+"/messages", object{"body": "probe"})
		return unless(isPassing(answer.Code) && (code == "" || answer.Code == code), string(answer.raw))
	})
}

func (r *run) fillDisk() {
	r.order(SetFree, 0)
	r.awaitRefusal("")
	r.linger()
}

// runLow leaves less than the reserve. Sends must then be refused and change nothing, while
// supersedes, receives and acks go on.
func (r *run) runLow() {
	t := turn{r, r.name("low")}
	first := t.send("/messages", "running", object{})
	receipt, _ := t.receive("running")
	r.order(SetFree, 64<<20)
	r.awaitRefusal(client.CodeDiskFull)
	if answer, err := r.try(http.MethodPost, t.path()+"/messages", object{"body": "refused"}); answer.Code != client.CodeDiskFull {
		r.fail(misbehaved, "a send to a disk that is nearly full got %s, %v", answer.raw, err)
	}
	if offset := t.send("/supersede", "stop", object{}); offset != first+1 {
		r.fail(misbehaved, "a refused send took an offset: %d follows %d", offset, first)
	}
	t.take("stop")
	t.ack(receipt)
	r.linger()
	r.order(SetFree, storetest.Capacity)
	t.clear()
}

func (r *run) jump(by time.Duration) {
	r.steady.Lock()
	defer r.steady.Unlock()
	r.jumps.Add(1)
	defer r.jumps.Add(1)
	r.order(SetClock, r.broker.skew.Add(int64(by/time.Second)))
}

// anHourBack demands that new work flows meanwhile. A lease or a retry from before waits for
// the clock, so that is then put right.
func (r *run) anHourBack(meanwhile func()) {
	r.jump(-time.Hour)
	meanwhile()
	r.awaitService()
	r.linger()
	r.jump(time.Hour)
}

// awaitService demands that every front end takes messages and delivers them.
func (r *run) awaitService() {
	r.converse(time.Millisecond)
	for _, pair := range r.pairs {
		r.awaitMore(pair.tallyName())
	}
}

// inflict goes through the faults in random order: at least once, and then until a time.
func (r *run) inflict(faults []fault, until time.Duration) {
	for round := 0; ; round++ {
		for _, i := range rand.Perm(len(faults)) {
			if round > 0 && r.now() > until {
				return
			}
			r.note("%s", faults[i].name)
			faults[i].inflict(r)
			r.count("faults: "+faults[i].name, 1)
			r.awaitService()
			pause(r.ctx, rand.N(*length/200))
		}
	}
}
