package mailbox

import (
	"slices"
	"sort"

	"github.com/cubbymq/cubby/internal/codec"
)

// A cursor takes most messages in their turn. It steps over those that were withdrawn, and over
// control messages, which it is given as they arrive. The head lists both, so that this takes
// no loading and a backlog counts neither.

const (
	// maxControlRuns bounds that list. A cursor that meets an older control message loads it to find out.
	maxControlRuns = 128
	// MaxWithdrawnRuns is how many separate stretches of withdrawn messages a mailbox may store.
	MaxWithdrawnRuns = 1024
)

// A run is the offsets from up to, but not including, to.
type run struct{ from, to uint64 }

// runs are ascending, and apart from each other.
type runs []run

func (rs *runs) code(c *codec.Coder) {
	var last uint64
	codec.Slice(c, rs, func(c *codec.Coder, r *run) {
		gap, length := r.from-last, r.to-r.from
		codec.Uint(c, &gap)
		if codec.Uint(c, &length); c.Reading() {
			*r = run{last + gap, last + gap + length}
		}
		last = r.to
	})
}

// above returns the runs that have an offset from the given one on.
func (rs runs) above(offset uint64) runs {
	if len(rs) == 0 || rs[len(rs)-1].to <= offset {
		return nil
	}
	return rs[sort.Search(len(rs), func(i int) bool { return rs[i].to > offset }):]
}

// skip returns the first offset, from the given one on, that is in no run.
func (rs runs) skip(offset uint64) uint64 {
	if rest := rs.above(offset); rest != nil && rest[0].from <= offset {
		return rest[0].to
	}
	return offset
}

func (rs runs) has(offset uint64) bool { return rs.skip(offset) > offset }

// count returns how many of their offsets are from one up to another.
func (rs runs) count(from, to uint64) (n uint64) {
	for _, r := range rs.above(from) {
		if r.from >= to {
			break
		}
		n += min(r.to, to) - max(r.from, from)
	}
	return n
}

// gaps calls visit for the stretches from one offset up to another that are in no run.
func (rs runs) gaps(from, to uint64, visit func(from, to uint64)) {
	for _, r := range rs.above(from) {
		if r.from >= to {
			break
		}
		if from < r.from {
			visit(from, r.from)
		}
		from = r.to
	}
	if from < to {
		visit(from, to)
	}
}

func (rs *runs) add(offset uint64) {
	i := len(*rs) - len(rs.above(offset))
	*rs = slices.Insert(*rs, i, run{offset, offset + 1})
	for _, j := range []int{i, i - 1} {
		if list := *rs; j >= 0 && j+1 < len(list) && list[j].to == list[j+1].from {
			list[j].to = list[j+1].to
			*rs = slices.Delete(list, j+1, j+2)
		}
	}
}

// dropBelow forgets the offsets below the given one.
func (rs *runs) dropBelow(offset uint64) {
	if *rs = rs.above(offset); *rs != nil {
		(*rs)[0].from = max((*rs)[0].from, offset)
	}
}

// outOfTurn is what a head knows of such messages. Most mailboxes have none.
type outOfTurn struct {
	// No offset is in both of the first two, so a withdrawn steer is in the first and the third.
	controls, withdrawn, withdrawnSteers runs
	// owed has the control messages for every group that a new cursor starts with: the
	// latest supersede's, and the latest steers since.
	owed []owedControl
}

type owedControl struct {
	offset uint64
	sentAt Time
}

func (o *outOfTurn) entries() int {
	return len(o.controls) + len(o.withdrawn) + len(o.withdrawnSteers) + len(o.owed)
}

func (o *outOfTurn) dropBelow(offset uint64) {
	o.controls.dropBelow(offset)
	o.withdrawn.dropBelow(offset)
	o.withdrawnSteers.dropBelow(offset)
	o.owed = slices.DeleteFunc(o.owed, func(owed owedControl) bool { return owed.offset < offset })
}

func (m *Mailbox) codeOutOfTurn(c *codec.Coder) {
	m.controls.code(c)
	m.withdrawn.code(c)
	m.withdrawnSteers.code(c)
	codec.Slice(c, &m.owed, func(c *codec.Coder, o *owedControl) {
		codec.Uint(c, &o.offset)
		m.codeTime(c, &o.sentAt)
	})
}

// nextTurn returns the first offset, from the given one on, that may have a turn.
func (m *Mailbox) nextTurn(offset uint64) uint64 {
	for {
		next := m.controls.skip(m.withdrawn.skip(offset))
		if next == offset {
			return offset
		}
		offset = next
	}
}

// turns counts the offsets from one up to another that may have a turn.
func (m *Mailbox) turns(from, to uint64) int64 {
	if from >= to {
		return 0
	}
	return int64(to - from - m.controls.count(from, to) - m.withdrawn.count(from, to))
}

// passOver settles for a group all that has a turn from one offset up to another.
func (s *Step) passOver(group GroupID, from, to uint64, status Status, counter Counter) {
	s.count(group, counter, s.Box.turns(from, to))
	s.Box.controls.gaps(from, to, func(from, to uint64) { s.note(group, from, to, status) })
}

// pass settles for c a message that is next in line and has outlived its ttl, or moves c over
// one that is not for it. It reports whether it did.
func (s *Step) pass(c *Cursor, message *Message) bool {
	switch {
	case message.Offset == c.Next && (message.Kind != Ordinary || !message.isFor(c.Group)):
		s.emit(Event{Kind: Passed, Group: c.Group, Offset: message.Offset + 1})
	case message.Content.ExpiredAt(s.Now):
		s.emit(Event{Kind: Settled, Group: c.Group, Offset: message.Offset, Cause: ByTTL})
	default:
		return false
	}
	return true
}

// passLoaded passes as many messages as it can without loading any.
func (s *Step) passLoaded(c *Cursor) {
	for c.Next < s.Box.Special {
		if loaded := s.Box.Log.From(c.Next); loaded == nil || !s.pass(c, &loaded[0]) {
			return
		}
	}
}

// catchUp passes messages until c's head is one that its group has or is to get.
func (s *Step) catchUp(c *Cursor) bool {
	for c.Head() < s.Box.Special && (len(c.Open) == 0 || !c.Open[0].InFlight) {
		message, ok := s.message(c.Head())
		if !ok || !s.pass(c, message) {
			return ok
		}
	}
	return true
}
