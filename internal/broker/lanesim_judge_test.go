package broker_test

import (
	"cmp"
	"slices"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
)

// An inquest judges what the broker did in one step.
type inquest struct {
	*laneSim
	// now has the outlooks that may be in force, and during also those earlier in the step.
	now, during []*outlook
	stats       broker.GroupStats
	arrivals    []arrival
	letters     []*parcel // new dead letters that no consumer caused
	// Those that are listening have a call that got nothing, and the hungry have room too.
	listening, hungry []*runner
}

type arrival struct {
	broker.Delivery
	to *runner
}

// observe lets the broker come to rest, and brings the model up to date with it.
func (s *laneSim) observe(earlier ...*outlook) {
	synctest.Wait()
	q := &inquest{laneSim: s, stats: s.agents.stats()}
	rooms := q.gather()
	silent := q.findSilent()
	q.now = s.outlooks()
	q.during = slices.Concat(earlier, s.outlooksAsTheyGo(silent))
	s.lapse()

	// A consumer may have been given something just before it was dismissed.
	q.accept(func(a arrival) bool { return slices.Contains(silent, a.to) })
	for _, r := range silent {
		s.reach("silent with work in flight", len(s.heldBy(r)) > 0)
		s.takeBackAll(s.heldBy(r), true)
	}
	answered := slices.Clone(q.arrivals)
	q.accept(func(arrival) bool { return true })
	if len(q.letters) > 0 {
		s.t.Fatalf("%v became dead letters while in flight", q.letters)
	}

	q.findHungry(rooms)
	q.doubt()
	for _, st := range slices.Clone(s.strands) {
		q.demandProgress(st)
	}
	q.demandPriority(answered)
	q.compareGroup()
	if s.asking, s.sorting = nil, false; q.stats.DeadLetters > 0 {
		s.observe() // their purge may have set the broker going
	}
}

// gather collects deliveries and dead letters. It returns the room of each call that
// is still open, or that did not wait and got nothing.
func (q *inquest) gather() map[*runner]int {
	rooms := map[*runner]int{}
	for _, r := range append(slices.Clone(q.runners), q.asking) {
		if r == nil || r.open == nil {
			continue
		}
		in := r.open
		got, ended := in.take()
		if len(got) > 0 {
			q.tell("%s gets %v", r, describeDeliveries(got))
		}
		for _, d := range got {
			q.arrivals = append(q.arrivals, arrival{d, r})
		}
		if r.style != streamer && len(got) > max(in.room, 1) {
			q.t.Fatalf("%s asked for %d, and got %d", r, in.room, len(got))
		}
		if !ended || !in.waits && len(got) == 0 {
			rooms[r] = in.room
		}
		if ended {
			if q.hangUp(r); r.style != streamer || slices.Contains(q.agents.consumerNames(), r.name) {
				q.ok(in.err)
			}
		}
	}
	slices.SortStableFunc(q.arrivals, func(a, b arrival) int { return cmp.Compare(a.Offset, b.Offset) })
	q.gatherLetters()
	return rooms
}

func (q *inquest) gatherLetters() {
	if q.stats.DeadLetters == 0 {
		return
	}
	letters := q.agents.deadLetters()
	q.equal("the number of dead letters", q.stats.DeadLetters, len(letters))
	q.ok(errOf(q.Purge(q.ctx, topic, q.agents.name, broker.DeadFilter{Mailbox: broker.Wildcard})))
	q.tell("dead letters: %v", collect(letters, func(l broker.DeadLetter) string { return l.ID + " " + l.Reason }))
	for _, letter := range letters {
		p := q.parcels[letter.ID]
		if p.buried {
			q.t.Fatalf("%s is a dead letter twice", p)
		}
		p.buried, q.letters = true, append(q.letters, p)
	}
}

// findSilent follows the broker in dismissing consumers, if it is on time.
func (q *inquest) findSilent() (silent []*runner) {
	lanes := map[string]string{}
	for _, c := range q.agents.consumers() {
		lanes[c.Name] = c.Lane
	}
	for _, r := range slices.Clone(q.runners) {
		isBusy := r.style == poller && (r.open != nil || len(q.heldBy(r)) > 0)
		if isBusy {
			r.busy = time.Now()
		}
		lane, listed := lanes[r.name]
		switch quiet := time.Since(r.seen); {
		case !listed && (quiet < patience || r.style == poller && r.open != nil):
			q.t.Fatalf("%s was dismissed after %s", r, quiet)
		case !listed:
			q.tell("%s is dismissed", r)
			q.depart(r)
			silent = append(silent, r)
		case quiet > patience+time.Second && time.Since(r.busy) > time.Second:
			q.t.Fatalf("%s is still there after %s", r, quiet)
		case lane != r.lane:
			q.t.Fatalf("%s is listed in lane %s", r, lane)
		}
	}
	q.equal("the number of consumers", len(lanes), len(q.runners))
	return silent
}

// accept judges the arrivals that match, and the dead letters that came between them.
func (q *inquest) accept(match func(arrival) bool) {
	for i := 0; i < len(q.arrivals); {
		a := q.arrivals[i]
		if !match(a) {
			i++
			continue
		}
		p := q.parcels[a.ID]
		q.bury(func(dead *parcel) bool { return dead.strand == p.strand && dead.offset < p.offset })
		q.deliver(p, a)
		q.arrivals = slices.Delete(q.arrivals, i, i+1)
	}
	q.bury(func(dead *parcel) bool {
		return len(q.arrivals) == 0 && dead.strand.holder() == nil || dead.outcome != ""
	})
}

func (q *inquest) ever(holds func(*outlook) bool) bool { return slices.ContainsFunc(q.during, holds) }

func (q *inquest) bury(match func(*parcel) bool) {
	slices.SortStableFunc(q.letters, func(a, b *parcel) int { return cmp.Compare(a.offset, b.offset) })
	q.letters = slices.DeleteFunc(q.letters, func(p *parcel) bool {
		if !match(p) {
			return false
		}
		if p.outcome == "rejected" || p.outcome == "out of attempts" {
			return true
		}
		if p.control || !q.ever(func(o *outlook) bool { return o.isDealtTo(forsaken, p) }) {
			q.t.Fatalf("%s is a dead letter for no reason", p)
		}
		q.demandTurn(p)
		q.end(p, "forsaken", &q.totals.DeadLettered)
		return true
	})
}

func (q *inquest) mayBeFiltered(p *parcel) bool {
	return p.doubtful || !p.control && p.mayBeReady() && q.stats.Filtered > q.lastFiltered && q.ever(func(o *outlook) bool { return o.rejects(p) })
}

// demandTurn demands that p was the next of its strand, but for what a filter took.
func (q *inquest) demandTurn(p *parcel) {
	switch {
	case p.outcome != "":
		q.t.Fatalf("%s came, though it was %s", p, p.outcome)
	case p.inFlight:
		q.t.Fatalf("%s came, though %s has it", p, p.latest.holder)
	case !p.mayBeReady():
		q.t.Fatalf("%s came early", p)
	}
	for next := p.strand.next(); next != p; next = p.strand.next() {
		if next == nil || !q.mayBeFiltered(next) {
			q.t.Fatalf("%s came out of its order in %v", p, p.strand.open)
		}
		q.endFiltered(next)
	}
}

func (q *inquest) deliver(p *parcel, a arrival) {
	r, holder := a.to, p.strand.holder()
	q.demandTurn(p)
	usual, reason := q.now[0].laneFor(p)
	switch {
	case a.Attempt != p.paid+1 || (a.Control != "") != p.control:
		q.t.Fatalf("%s came as attempt %d after %d, and as control message %q", p, a.Attempt, p.paid, a.Control)
	case p.control:
		if !q.ever(func(o *outlook) bool { return o.mayControl(r, p) }) {
			q.t.Fatalf("control message %s went to %s; the holder is %v, and its lane %s", p, r, holder, usual)
		}
		q.reach("control message to the holder", r == holder)
		q.reach("control message to a holder outside its lane", r == holder && r.lane != usual)
		q.reach("control message to another lane", holder == nil && r.lane != usual)
	case !q.hasRoom(p.strand, r):
		q.t.Fatalf("%s went to %s while %s has %v", p, r, holder, p.strand.flying())
	case !q.ever(func(o *outlook) bool { return o.isFor(r, p) }):
		q.t.Fatalf("%s went to %s, but is for lane %s by %s, or for %v", p, r, usual, reason, q.now[0].subscribers[p.strand.name])
	case !r.filter.holds(p):
		q.t.Fatalf("%s went to %s past its filter", p, r)
	default:
		q.reach("delivery by "+reason, r.names == nil)
		q.reach("delivery by name", r.names != nil)
		q.reach("delivery with no name", r.name == "")
		q.reach("delivery to a "+string(r.style), true)
		q.reach("redelivery in another lane", p.latest != nil && p.latest.lane != r.lane)
		q.reach("window of several", holder != nil)
	}
	p.latest = &grant{parcel: p, holder: r, lane: r.lane, receipt: a.Receipt, until: a.LeaseUntil}
	p.inFlight, p.doubtful, q.grants = true, false, append(q.grants, p.latest)
	q.totals.Delivered++
	q.books[r.lane].totals.Delivered++
}

func (q *inquest) findHungry(rooms map[*runner]int) {
	for r, room := range rooms {
		if r.style == streamer {
			room -= len(slices.DeleteFunc(q.heldBy(r), func(g *grant) bool { return g.parcel.control }))
		}
		if q.listening = append(q.listening, r); room > 0 {
			q.hungry = append(q.hungry, r)
		}
	}
}

// doubt marks what a filter may have taken in this step.
func (q *inquest) doubt() {
	for _, st := range q.strands {
		for _, p := range st.open {
			if p.holdsUp() || !p.inFlight && !q.mayBeFiltered(p) {
				break
			}
			p.doubtful = !p.inFlight
		}
	}
	q.lastFiltered = q.stats.Filtered
}

// demandProgress fails if a strand's next message should have moved. One that is in
// doubt has, so a filter took it.
func (q *inquest) demandProgress(st *strand) {
	for p := st.next(); p != nil && p.isReady(); p = st.next() {
		awaits := q.whatAwaits(p)
		if awaits == "" {
			return
		}
		if !p.doubtful {
			q.t.Fatalf("%s of %s is ready, and has not gone to %s; in flight are %v", p, st.name, awaits, st.flying())
		}
		q.endFiltered(p)
	}
}

func (q *inquest) whatAwaits(p *parcel) string {
	if p.control {
		return q.whoAwaitsControl(p)
	}
	for _, r := range q.hungry {
		// A consumer that has changed lane need not be given more of what it holds.
		hasStayed := p.strand.holder() == nil || !r.hasMoved
		if q.hasRoom(p.strand, r) && hasStayed && always(q.now, func(o *outlook) bool { return o.isFor(r, p) }) {
			return r.String()
		}
	}
	// An unordered backlog is sorted only as far as some lane needs.
	isSorted := p.strand.holder() == nil && (q.kind.IsOrdered() || len(q.hungry) > 0)
	if isSorted && always(q.now, func(o *outlook) bool { return o.isDealtTo(forsaken, p) }) {
		return forsaken
	}
	return ""
}

func (q *inquest) whoAwaitsControl(p *parcel) string {
	holder := p.strand.holder()
	isDealt := (holder == nil || holder.name == "") && len(q.now[0].subscribers[p.strand.name]) == 0
	isHeard := func(lane string) bool {
		return slices.ContainsFunc(q.listening, func(r *runner) bool { return r.lane == lane && r.names == nil })
	}
	for _, r := range q.listening {
		if always(q.now, func(o *outlook) bool { return o.mayControl(r, p) && (!isDealt || always(o.controlLanes(p), isHeard)) }) {
			return r.String()
		}
	}
	return ""
}

// demandPriority fails if a consumer was given less than the best that it could have.
// It may be if its call was waiting, or began while the backlog was being sorted.
func (q *inquest) demandPriority(arrivals []arrival) {
	if q.kind != broker.Priority || len(arrivals) == 0 || q.sorting || !always(arrivals, func(a arrival) bool { return a.to == q.asking }) {
		return
	}
	least := slices.MinFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.Priority, b.Priority) })
	better := q.unsettled(func(p *parcel) bool {
		return p.priority > least.Priority && !p.inFlight && !p.doubtful && p.isReady() && least.to.filter.holds(p) &&
			always(q.now, func(o *outlook) bool { return o.isFor(least.to, p) })
	})
	if len(better) > 0 {
		q.t.Fatalf("%s got %s of priority %d before %v", least.to, least.ID, least.Priority, better)
	}
}
