package shard

import (
	"container/heap"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A leaseTable is the mailboxes that have something in flight, as a heap by the
// end of their first lease. They stay in memory, and are loaded at start.
type leaseTable struct {
	boxes []*box
	// deadlines has one for each box, apart, so that comparing them reads no box.
	deadlines []mailbox.Time
	// count is the leases of all groups.
	count int
	// changed says that the set of mailboxes is not the one last saved.
	changed bool
}

// A leaseSlot is a box's place in the table.
type leaseSlot struct {
	held  bool
	index int
	// lapsing keeps the box out of the way while its deadline is attended to.
	lapsing bool
}

// hasRoom reports whether a line may take another lease. A group or a lane may use
// no more of the table than is left free, so none can shut the others out, and
// control messages have room beyond that.
func (e *loop) hasRoom(l *line) bool {
	const bytesPerLease, leastCapacity = 512, 4096
	capacity := max(e.Memory/bytesPerLease, leastCapacity)
	switch {
	case l.class == mailbox.ControlWork:
		return e.leases.count < 2*capacity
	case l.lane != nil:
		return int(l.lane.InFlight) < capacity-e.leases.count
	case l.member != nil && l.group.plan != nil:
		return int(e.lane(l.group, l.member.consumer.Lane()).InFlight) < capacity-e.leases.count
	default:
		return int(l.group.InFlight) < capacity-e.leases.count
	}
}

func (t *leaseTable) track(b *box) {
	deadline := b.Deadline()
	if deadline == mailbox.Never {
		t.drop(b)
		return
	}
	if b.lease.lapsing {
		deadline = mailbox.Never
	}
	switch {
	case !b.lease.held:
		t.deadlines = append(t.deadlines, deadline)
		heap.Push(t, b)
	case t.deadlines[b.lease.index] != deadline:
		t.deadlines[b.lease.index] = deadline
		heap.Fix(t, b.lease.index)
	}
}

func (t *leaseTable) drop(b *box) {
	if b.lease.held {
		heap.Remove(t, b.lease.index)
	}
}

func (t *leaseTable) next() mailbox.Time {
	if len(t.boxes) == 0 {
		return mailbox.Never
	}
	return t.deadlines[0]
}

func (e *loop) lapseLeases() {
	for e.leases.next() <= e.now {
		b := e.leases.boxes[0]
		b.lease.lapsing = true
		e.leases.track(b)
		e.visit(b.topic, b.Name, task{run: e.lapse})
	}
}

func (e *loop) lapse(b *box, _ int) bool {
	for i := range b.Cursors {
		if c := &b.Cursors[i]; !e.step.Lapse(c, &e.groups[c.Group].Terms) {
			return e.loadMissing(b)
		}
	}
	b.lease.lapsing = false
	return true
}

// eachLease calls visit for every lease of a group that exists.
func (e *loop) eachLease(visit func(b *box, g *group, d *mailbox.Delivery)) {
	for _, b := range e.leases.boxes {
		for i := range b.Cursors {
			c := &b.Cursors[i]
			for j := range c.Open {
				if g := e.groups[c.Group]; g != nil && c.Open[j].InFlight {
					visit(b, g, &c.Open[j])
				}
			}
		}
	}
}

func (e *loop) saveLeaseTable() {
	if !e.leases.changed {
		return
	}
	e.leases.changed = false
	items := make([]item, len(e.leases.boxes))
	for i, b := range e.leases.boxes {
		items[i] = item{topic: b.topic.ID, name: b.Name}
	}
	e.putRow(leaseTableKey(), codec.Encode(func(c *codec.Coder) { codeItems(c, &items) }))
}

func (t *leaseTable) Len() int { return len(t.boxes) }

func (t *leaseTable) Less(i, j int) bool { return t.deadlines[i] < t.deadlines[j] }

func (t *leaseTable) Swap(i, j int) {
	t.boxes[i], t.boxes[j] = t.boxes[j], t.boxes[i]
	t.deadlines[i], t.deadlines[j] = t.deadlines[j], t.deadlines[i]
	t.boxes[i].lease.index, t.boxes[j].lease.index = i, j
}

// Push follows the append of the box's deadline.
func (t *leaseTable) Push(x any) {
	b := x.(*box)
	b.lease.held, b.lease.index = true, len(t.boxes)
	t.boxes, t.changed = append(t.boxes, b), true
}

func (t *leaseTable) Pop() any {
	t.deadlines = t.deadlines[:len(t.deadlines)-1]
	last := len(t.boxes) - 1
	b := t.boxes[last]
	b.lease.held, t.boxes[last] = false, nil
	t.boxes, t.changed = t.boxes[:last], true
	return b
}
