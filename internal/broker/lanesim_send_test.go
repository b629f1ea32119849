package broker_test

import (
	"strconv"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
)

// newParcel makes a message that suits the topic. An unordered one ignores the mailbox.
func (s *laneSim) newParcel(name string) (*parcel, broker.Outgoing) {
	p := &parcel{id: s.newName("m"), v: s.dice.IntN(4), tag: draw(s, "", "red", "blue")}
	out := padded("", p.id, draw(s, 0, 10, 300))
	if out.Type, out.Tag = s.kind, p.tag; p.v != 0 {
		out.Properties = properties("v", strconv.Itoa(p.v))
	}
	if s.oneIn(3) {
		p.asks = draw(s, laneNames...)
		out.Properties = append(out.Properties, properties(lane.Property, p.asks)...)
	}
	switch s.kind {
	case broker.Lite, broker.FIFO:
		out.Mailbox = name
	case broker.Priority:
		p.priority = draw(s, 0, 1, 5, 9)
		out.Priority = p.priority
	case broker.Delay:
		out.Delay = draw[time.Duration](s, 0, 1500, 4000, 45_000) * time.Millisecond
		p.notBefore = time.Now().Add(out.Delay)
		p.readyBy = p.notBefore.Add(time.Second)
	case broker.Transaction:
		p.tentative = true
	}
	return p, out
}

func (s *laneSim) sendTo(names []string) (parcels []*parcel) {
	var batch []broker.Outgoing
	for _, name := range names {
		p, out := s.newParcel(name)
		parcels, batch = append(parcels, p), append(batch, out)
	}
	for i, sent := range s.sendAll(batch...) {
		p := parcels[i]
		if p.handle = sent.Handle; s.kind.IsOrdered() {
			p.offset = sent.Offset
			s.add(p, names[i])
		} else {
			s.add(p, p.id)
		}
		if len(names) < 10 {
			s.tell("send %s to %q: %s %v, delay %s, priority %d", p, batch[i].Mailbox, p.tag, batch[i].Properties, batch[i].Delay, p.priority)
		}
	}
	s.observe()
	return parcels
}

func (s *laneSim) sendSome() {
	s.sendTo(collect(make([]int, draw(s, 1, 1, 2, 5)), func(int) string { return draw(s, s.mailboxes...) }))
}

// sendBurst sends more than the lists of ready work keep in memory.
func (s *laneSim) sendBurst() {
	if s.bursts == 0 {
		return
	}
	s.bursts--
	parcels := s.sendTo(numbered("burst", draw(s, 200, 200, 700)))
	s.tell("that was a burst of %s to %s", parcels[0], parcels[len(parcels)-1])
	if s.reach("burst", true); s.kind == broker.Transaction {
		s.hangUpAll() // or each commit would need a look
		for _, p := range parcels {
			s.commit(p)
		}
		s.observe()
	}
}

func (s *laneSim) supersedeOne() {
	if !s.kind.IsOrdered() {
		return
	}
	name := draw(s, s.mailboxes...)
	stop, out := s.newParcel(name)
	sent, err := s.Supersede(s.ctx, topic, draw(s, "", s.agents.name), out)
	s.ok(err)
	s.tell("supersede %s with %s: %s %v; %+v", name, stop, stop.tag, out.Properties, *sent.Supersede)
	stop.control, stop.offset = true, sent.Offset
	s.add(stop, name)

	var waiting, flying []*parcel
	for _, p := range stop.strand.open[:len(stop.strand.open)-1] {
		if !p.inFlight {
			waiting = append(waiting, p)
			continue
		}
		if p.latest.isRenewed() {
			p.latest.until = time.Now().Add(s.settings.Lease)
		}
		p.superseded, flying = true, append(flying, p)
	}
	s.equal("in flight", sorted(sent.Supersede.InFlight), sorted(collect(flying, (*parcel).String)))
	// The number skipped tells how many of those in doubt a filter had taken.
	skipped := len(waiting)
	for _, p := range waiting {
		if p.doubtful && skipped > int(sent.Supersede.Skipped) {
			s.endFiltered(p)
			skipped--
		} else {
			s.end(p, "superseded", &s.totals.Superseded)
		}
	}
	s.equal("skipped", sent.Supersede.Skipped, skipped)
	s.observe()
}

func (s *laneSim) commit(p *parcel) {
	s.ok(errOf(s.Commit(s.ctx, topic, p.handle)))
	s.reach("committed", true)
	p.tentative = false
}

// endOneHold recalls a delayed message, or ends some transactions.
func (s *laneSim) endOneHold() {
	held := s.unsettled(func(p *parcel) bool { return p.tentative || s.kind == broker.Delay })
	s.dice.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	if s.kind == broker.Delay {
		held = held[:min(1, len(held))]
	}
	for _, p := range held[:min(8, len(held))] {
		switch {
		case s.kind == broker.Delay:
			s.recall(p)
		case s.oneIn(5):
			s.tell("roll back %s", p)
			s.ok(errOf(s.Rollback(s.ctx, topic, p.handle)))
			s.end(p, "rolled back", nil)
		default:
			s.tell("commit %s", p)
			s.commit(p)
		}
		s.observe()
	}
}

func (s *laneSim) recall(p *parcel) {
	_, err := s.Recall(s.ctx, topic, p.handle)
	s.tell("recall %s: %v", p, err)
	switch wasDelivered := p.latest != nil; {
	case wasDelivered || p.isReady() || p.mayBeReady() && err != nil:
		s.refused(err, fault.TooLate)
	default:
		s.ok(err)
		s.end(p, "recalled", nil)
	}
}
