package shard

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Counters holds a total for each [mailbox.Counter].
type Counters [mailbox.Counters]int64

// code stores how many there are, so that more can be added.
func (totals *Counters) code(c *codec.Coder) {
	n := uint64(len(totals))
	if codec.Uint(c, &n); n > uint64(len(totals)) {
		c.Fail()
		return
	}
	for i := range n {
		codec.Int(c, &totals[i])
	}
}

func (totals *Counters) add(other *Counters) {
	for i := range totals {
		totals[i] += other[i]
	}
}

// TopicFigures are kept up to date by every step, so reading them costs nothing.
type TopicFigures struct {
	Mailboxes, Messages, Bytes, Held int64
	Counters                         Counters
}

func (f *TopicFigures) code(c *codec.Coder) {
	codec.Int(c, &f.Mailboxes)
	codec.Int(c, &f.Messages)
	codec.Int(c, &f.Bytes)
	codec.Int(c, &f.Held)
	f.Counters.code(c)
}

// GroupFigures are the same for a group.
type GroupFigures struct {
	Cursors, Backlog, Ready, InFlight, DeadLetters int64
	// Undealt counts the messages of queues that have no ticket yet.
	Undealt  int64
	Counters Counters
	// ReadySince is when the longest-waiting mailbox became ready, or zero. It
	// and Lanes are worked out for each report.
	ReadySince mailbox.Time
	Lanes      map[string]LaneFigures
}

func (f *GroupFigures) code(c *codec.Coder) {
	codec.Int(c, &f.Cursors)
	codec.Int(c, &f.Backlog)
	codec.Int(c, &f.Ready)
	codec.Int(c, &f.InFlight)
	codec.Int(c, &f.DeadLetters)
	codec.Int(c, &f.Undealt)
	f.Counters.code(c)
}

// LaneFigures are the same for a lane.
type LaneFigures struct {
	// Waiting counts the mailboxes, or the tickets, that have been sorted into it.
	Waiting, InFlight int64
	Counters          Counters
}

func (f *LaneFigures) code(c *codec.Coder) {
	codec.Int(c, &f.Waiting)
	codec.Int(c, &f.InFlight)
	f.Counters.code(c)
}

// tally adds a mailbox to the figures, or takes it out.
func (e *loop) tally(b *box, sign int64) {
	if !b.Exists {
		return
	}
	t := b.topic
	t.Mailboxes += sign
	t.Messages += sign * b.Len()
	t.Bytes += sign * b.Bytes
	t.Held += sign * b.Held().Count
	for i := range b.Cursors {
		if g := t.groups[b.Cursors[i].Group]; g != nil {
			e.tallyCursor(b, g, &b.Cursors[i], sign)
		}
	}
}

func (e *loop) tallyCursor(b *box, g *group, c *mailbox.Cursor, sign int64) {
	g.Cursors += sign
	g.Backlog += sign * b.Backlog(c)
	for i := range c.Open {
		if d := &c.Open[i]; d.InFlight {
			g.InFlight += sign
			e.lane(g, d.Lane).InFlight += sign
			e.leases.count += int(sign)
		}
	}
	if b.State(c) != mailbox.Ready {
		return
	}
	if b.topic.Layout == mailbox.Queue {
		g.Undealt += sign * b.Backlog(c)
	} else {
		g.Ready += sign
		e.dispatcher.ready += int(sign)
	}
	if name := b.WaitsIn(c); name != "" {
		e.lane(g, name).Waiting += sign
	}
	if sign < 0 {
		e.noteLists(b, g, c)
	}
}

// Figures holds the figures of topics and groups.
type Figures struct {
	Topics map[TopicID]TopicFigures
	Groups map[mailbox.GroupID]GroupFigures
}

// NewFigures returns figures with nothing in them.
func NewFigures() Figures {
	return Figures{map[TopicID]TopicFigures{}, map[mailbox.GroupID]GroupFigures{}}
}

// Add adds another shard's figures.
func (f Figures) Add(other Figures) {
	for id, add := range other.Topics {
		sum := f.Topics[id]
		sum.Mailboxes += add.Mailboxes
		sum.Messages += add.Messages
		sum.Bytes += add.Bytes
		sum.Held += add.Held
		sum.Counters.add(&add.Counters)
		f.Topics[id] = sum
	}
	for id, add := range other.Groups {
		sum := f.Groups[id]
		sum.Cursors += add.Cursors
		sum.Backlog += add.Backlog
		sum.Ready += add.Ready
		sum.InFlight += add.InFlight
		sum.DeadLetters += add.DeadLetters
		sum.Undealt += add.Undealt
		sum.addLanes(add.Lanes)
		sum.Counters.add(&add.Counters)
		if sum.ReadySince == 0 || add.ReadySince != 0 && add.ReadySince < sum.ReadySince {
			sum.ReadySince = add.ReadySince
		}
		f.Groups[id] = sum
	}
}

func (f *GroupFigures) addLanes(lanes map[string]LaneFigures) {
	if f.Lanes == nil {
		f.Lanes = map[string]LaneFigures{}
	}
	for name, add := range lanes {
		sum := f.Lanes[name]
		sum.Waiting += add.Waiting
		sum.InFlight += add.InFlight
		sum.Counters.add(&add.Counters)
		f.Lanes[name] = sum
	}
}

// Report returns the figures of some topics and groups.
type Report struct {
	Topics []TopicID
	Groups []mailbox.GroupID
}

func (cmd Report) run(e *loop, _ *call, result *Figures) {
	*result = NewFigures()
	for _, id := range cmd.Topics {
		if t := e.topics[id]; t != nil {
			result.Topics[id] = t.TopicFigures
		}
	}
	for _, id := range cmd.Groups {
		if g := e.groups[id]; g != nil {
			figures := g.GroupFigures
			figures.ReadySince, figures.Lanes = g.readySince(e.now), map[string]LaneFigures{}
			for _, s := range g.lanes {
				figures.Lanes[s.name] = s.LaneFigures
			}
			result.Groups[id] = figures
		}
	}
}

// readySince looks at the front of each line, so with priorities it speaks of the
// highest level that has work.
func (g *group) readySince(now mailbox.Time) mailbox.Time {
	since := mailbox.Never
	for l := range g.lists() {
		at := l.list.next()
		if at < now && l.topic.isUnordered() {
			at += (now + priorityStep/1000 - at) / priorityStep * priorityStep
		}
		since = min(since, at)
	}
	for _, m := range g.members {
		for _, l := range m.lines {
			if l != nil && len(l.queue) > 0 {
				since = min(since, l.queue[0].at)
			}
		}
	}
	if g.Ready+g.Undealt == 0 || since == mailbox.Never {
		return 0
	}
	return since
}
