package shard

import (
	"math"
	"slices"
	"sort"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	maxBuckets = 256
	maxOddEnds = 128
)

// A ledger is what a group knows of the tickets from one queue without reading
// them. Its size is bounded however many there are. It follows from the events,
// so it is saved with the group and never journaled.
type ledger struct {
	// Tickets are numbered from 1. A rewind to rewoundTo voided those up to voided.
	issued, voided, rewoundTo uint64
	// buckets count the open tickets by offset, which keeps their messages stored.
	buckets []bucket
	// awaited says that retention is waiting for the first bucket to empty.
	awaited bool
	// oddEnds lists the closed tickets whose first lease was not the one acked, so that a
	// repeated ack can be told from a stale one. Up to forgotten that is not known.
	oddEnds   []oddEnd
	forgotten uint64
}

// A bucket reaches from its first offset to that of the next.
type bucket struct{ first, count uint64 }

type oddEnd struct{ number, acked uint64 }

func (l *ledger) code(c *codec.Coder) {
	codec.Uint(c, &l.issued)
	codec.Uint(c, &l.voided)
	codec.Uint(c, &l.rewoundTo)
	codec.Slice(c, &l.buckets, func(c *codec.Coder, b *bucket) {
		codec.Uint(c, &b.first)
		codec.Uint(c, &b.count)
	})
	codec.Slice(c, &l.oddEnds, func(c *codec.Coder, o *oddEnd) {
		codec.Uint(c, &o.number)
		codec.Uint(c, &o.acked)
	})
	codec.Uint(c, &l.forgotten)
	codec.Flags(c, &l.awaited)
}

func (l *ledger) lowest() uint64 {
	if len(l.buckets) == 0 {
		return math.MaxUint64
	}
	return l.buckets[0].first
}

// open notes a ticket. Between rewinds, their offsets rise.
func (l *ledger) open(number, offset uint64) {
	if l.issued = number; len(l.buckets) == maxBuckets {
		l.coarsen()
	}
	l.buckets = append(l.buckets, bucket{offset, 1})
}

// coarsen joins neighbours, which about halves their number. It spares the first,
// so that one empties in the end even if it is never the only one.
func (l *ledger) coarsen() {
	var total uint64
	for _, b := range l.buckets {
		total += b.count
	}
	joined := l.buckets[:2]
	for _, b := range l.buckets[2:] {
		if last := &joined[len(joined)-1]; last.count+b.count <= 4*total/maxBuckets {
			last.count += b.count
		} else {
			joined = append(joined, b)
		}
	}
	l.buckets = joined
}

// close notes the end of a ticket, and the serial that was acked.
func (l *ledger) close(number, offset, acked uint64) {
	if number <= l.voided {
		return
	}
	i := sort.Search(len(l.buckets), func(i int) bool { return l.buckets[i].first > offset }) - 1
	if l.buckets[i].count--; l.buckets[i].count == 0 {
		l.buckets = slices.Delete(l.buckets, i, i+1)
	}
	if acked == mailbox.FirstLease {
		return
	}
	if l.oddEnds = append(l.oddEnds, oddEnd{number, acked}); len(l.oddEnds) > maxOddEnds {
		l.forgotten = max(l.forgotten, l.oddEnds[0].number)
		l.oddEnds = slices.Delete(l.oddEnds, 0, 1)
	}
}

func (l *ledger) rewind(to uint64) {
	*l = ledger{issued: l.issued, voided: l.issued, rewoundTo: to, forgotten: l.issued}
}

// wasAcked reports whether a ticket that is gone ended in an ack of this serial.
func (l *ledger) wasAcked(number, serial uint64) bool {
	for _, odd := range l.oddEnds {
		if odd.number == number {
			return odd.acked == serial
		}
	}
	return serial == mailbox.FirstLease && l.forgotten < number && number <= l.issued
}
