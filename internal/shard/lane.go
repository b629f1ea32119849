package shard

import (
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Work that a group deals out first waits in the group's own lines. While the group
// has no lanes, consumers take it from there. Otherwise the shard sorts it into the
// lines of lanes, and notes the lane in the cursor. That is a forecast: the lane is
// decided again at delivery, and a lane's line is sorted again when the plan
// changes in a way that concerns it.

// A laneState is the shard's part of one lane.
type laneState struct {
	name string
	LaneFigures
	classes [mailbox.Classes]laneLines
}

// laneLines are two lines that take turns: one is current, and the other is empty or
// being sorted again. Swapping them is all that a change of plan costs at once.
type laneLines struct {
	lines   [2]*line
	current uint8
	// digest is that of the plan under which all of the current line was sorted, or zero.
	digest uint64
}

func (s *laneState) code(c *codec.Coder) {
	codec.String(c, &s.name)
	s.LaneFigures.code(c)
	for i := range s.classes {
		if codec.Uint(c, &s.classes[i].current); s.classes[i].current > 1 {
			c.Fail()
		}
		codec.Fixed(c, &s.classes[i].digest)
	}
}

func (s *laneState) line(class mailbox.Class) *line {
	return s.classes[class].lines[s.classes[class].current]
}

// lane returns a group's lane, and adds it if need be.
func (e *loop) lane(g *group, name string) *laneState {
	for _, s := range g.lanes {
		if s.name == name {
			return s
		}
	}
	s := &laneState{name: name}
	for class := range mailbox.Classes {
		if e.resumed {
			s.classes[class].digest = g.plan.Digest(name, class)
		}
	}
	g.lanes = append(g.lanes, s)
	e.openLane(g, s)
	return s
}

func (e *loop) openLane(g *group, s *laneState) {
	for class := range mailbox.Classes {
		for side := range s.classes[class].lines {
			l := &line{group: g, topic: g.workTopic, class: class, lane: s}
			l.list = newAgenda(append(g.laneKey(s.name), byte(class), byte(side)))
			s.classes[class].lines[side] = l
		}
		for _, l := range s.classes[class].lines {
			e.assignRole(l)
		}
	}
}

// dropSpentLanes forgets the lanes that have no rule, consumer or work.
func (e *loop) dropSpentLanes(g *group) {
	g.lanes = slices.DeleteFunc(g.lanes, func(s *laneState) bool {
		if !e.resumed || g.plan.Knows(s.name) || s.Waiting+s.InFlight > 0 {
			return false
		}
		lines := slices.Concat(s.classes[mailbox.ControlWork].lines[:], s.classes[mailbox.OrdinaryWork].lines[:])
		if slices.ContainsFunc(lines, func(l *line) bool { return !l.isEmpty() }) {
			return false
		}
		for _, l := range lines {
			e.closeLine(l)
		}
		e.clearRows(g.laneKey(s.name))
		return true
	})
}

// Replan gives a group a new plan.
type Replan struct {
	Group mailbox.GroupID
	Plan  *lane.Plan
}

// burden is vital because a shard must not miss a plan. A group has one on its way at most.
func (Replan) burden() burden { return burden{vital: true} }

func (cmd Replan) run(e *loop, _ *call, _ *Done) {
	if g := e.groups[cmd.Group]; g != nil && e.resumed {
		e.adopt(g, cmd.Plan)
		e.reconsiderHolders(g)
	}
}

// reconsiderHolders is for a new plan, by which a message that was waiting for its
// mailbox to change lane may go to the present holder after all.
func (e *loop) reconsiderHolders(g *group) {
	var yielding []string
	for _, b := range e.leases.boxes {
		if c := b.Cursor(g.ID); c != nil && c.Yields != 0 {
			c.Yields, yielding = 0, append(yielding, b.Name)
		}
	}
	for _, name := range yielding {
		e.visit(g.workTopic, name, task{group: g, run: passBy})
	}
}

func (e *loop) adopt(g *group, plan *lane.Plan) {
	g.plan = plan
	e.resort(g)
	for l := range g.lists() {
		e.assignRole(l)
		e.schedule(l)
	}
}

// resort starts on the lanes' lines that were sorted under another plan. One whose
// last sorting is still under way has its turn when that ends.
func (e *loop) resort(g *group) {
	for _, s := range g.lanes {
		for class := range mailbox.Classes {
			pair, digest := &s.classes[class], g.plan.Digest(s.name, class)
			current, other := pair.lines[pair.current], pair.lines[1-pair.current]
			switch {
			case pair.digest == digest:
				continue
			case current.isEmpty():
				pair.digest = digest
			case other.isEmpty():
				pair.current, pair.digest = 1-pair.current, digest
				e.assignRole(current)
				e.assignRole(other)
				e.schedule(current)
			default:
				pair.digest = 0
			}
			e.unsaved(0)
		}
	}
}

// labels returns what rules and filters look at, and the key of a message's share.
func (e *loop) labels(b *box, message *mailbox.Message) (*mailbox.Content, string) {
	content, err := message.Content.Unpack()
	if err != nil {
		e.fail(damaged(headKey(b.topic.ID, b.Name), err))
	}
	if e.dispatcher.content = content; b.topic.isUnordered() {
		return &e.dispatcher.content, content.ID
	}
	return &e.dispatcher.content, b.Name
}

// triage returns the lane of a group's next message, or settles the message and
// returns false. A filter acts only while its lane has a consumer, since the next
// one may bring another.
func (e *loop) triage(b *box, g *group, c *mailbox.Cursor, message *mailbox.Message, work mailbox.Work) (string, bool) {
	if g.plan == nil {
		return lane.Default, true
	}
	content, key := e.labels(b, message)
	if work.Class == mailbox.ControlWork {
		var holder string
		if d := c.Holder(); d != nil {
			holder = d.Lane
		}
		return g.plan.PickControl(key, content, holder), true
	}
	name, dead := g.plan.Pick(key, content)
	switch {
	case dead:
		e.step.Forsake(c, message, name)
	case g.plan.Present[name] && !g.plan.Admits(name, content):
		e.step.Filter(c, message, name)
	default:
		return name, true
	}
	return "", false
}

// sort is the task for the front of a line that is not for delivery.
func (e *loop) sort(l *line, it item, b *box, c *mailbox.Cursor, work mailbox.Work) (next pace, done bool) {
	l.group.pool.Post(l.offer, l.since(it.at))
	message, loaded := e.step.Peek(c, work)
	if !loaded {
		return rest, e.loadMissing(b)
	}
	if message != nil {
		name, ok := e.triage(b, l.group, c, message, work)
		if e.dequeue(l, it, b, c); ok {
			c.Sorted = work.In(name)
		}
	}
	return goOn, true
}

// divert keeps the message at the front of a line from the line's consumers if the
// plan says so, and reports whether it did.
func (e *loop) divert(l *line, it item, b *box, c *mailbox.Cursor, message *mailbox.Message, work mailbox.Work) bool {
	g := l.group
	switch {
	case l.member == nil:
		name, ok := e.triage(b, g, c, message, work)
		if ok && name == l.laneName() {
			return false
		}
		if e.dequeue(l, it, b, c); ok {
			c.Sorted = work.In(name)
		}
		return true
	case g.plan == nil || work.Class == mailbox.ControlWork:
		return false
	}

	name := l.member.consumer.Lane()
	content, key := e.labels(b, message)
	if picked, dead := g.plan.Pick(key, content); !l.member.names(b.Name) && (dead || picked != name) {
		c.Yields = work.Offset + 1 // the mailbox changes lane once nothing is in flight
		e.dequeue(l, it, b, c)
		return true
	}
	if g.plan.Admits(name, content) {
		return false
	}
	e.step.Filter(c, message, name)
	return true
}

// followsOn reports whether a message may go where the one before it went.
func (e *loop) followsOn(b *box, m *member, name string, message *mailbox.Message) bool {
	plan := m.group.plan
	if plan == nil {
		return true
	}
	content, key := e.labels(b, message)
	picked, dead := plan.Pick(key, content)
	return (m.names(b.Name) || picked == name && !dead) && plan.Admits(name, content)
}
