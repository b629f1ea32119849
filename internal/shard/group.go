package shard

import (
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A GroupSpec is what a shard needs of a group's settings.
type GroupSpec struct {
	ID    mailbox.GroupID
	Topic TopicID
	Name  string
	Terms mailbox.Terms
	// Wildcard says that every mailbox of the topic has the group.
	StartAtEnd, Exclusive, Wildcard bool
}

func (s *GroupSpec) code(c *codec.Coder) {
	codec.Uint(c, &s.ID)
	codec.Uint(c, &s.Topic)
	codec.String(c, &s.Name)
	s.Terms.Code(c)
	codec.Flags(c, &s.StartAtEnd, &s.Exclusive, &s.Wildcard)
}

// A group is the shard's copy of a group, and its part of the group's work.
type group struct {
	GroupSpec
	GroupFigures
	createdAt, wildcardAt mailbox.Time
	rewind                struct {
		epoch uint64
		to    mailbox.Position
	}
	lanes   []*laneState
	ledgers []ledger // by level of priority
	showing showing
	// hasStrayStubs says that the index has letters which went with their mailbox.
	hasStrayStubs bool
	saved         []byte

	retired bool
	// workTopic has the mailboxes that it leases from: its topic, or its tray.
	topic, workTopic *topic
	pool             *credit.Pool
	plan             *lane.Plan
	// lines holds the work that no consumer or lane in particular is due, and queues,
	// on an unordered topic, the queues that have messages to deal.
	lines   [mailbox.Classes]*line
	queues  *line
	members map[string]*member
}

func (g *group) code(c *codec.Coder) {
	g.GroupSpec.code(c)
	g.GroupFigures.code(c)
	codec.Fixed(c, &g.createdAt)
	codec.Fixed(c, &g.wildcardAt)
	codec.Uint(c, &g.rewind.epoch)
	g.rewind.to.Code(c)
	codec.Slice(c, &g.lanes, func(c *codec.Coder, s **laneState) {
		if c.Reading() {
			*s = &laneState{}
		}
		(*s).code(c)
	})
	codec.Slice(c, &g.ledgers, func(c *codec.Coder, l *ledger) { l.code(c) })
	g.showing.code(c)
	codec.Flags(c, &g.hasStrayStubs)
}

// group returns a call's group, or fails the call and returns nil.
func (e *loop) group(c *call, id mailbox.GroupID) *group {
	g := e.groups[id]
	if g == nil {
		c.fail(errGroupGone)
	}
	return g
}

func (e *loop) addGroup(g *group) {
	g.topic, g.members = e.topics[g.Topic], map[string]*member{}
	if g.workTopic = g.topic; g.topic.Layout == mailbox.Queue {
		e.attachTray(g)
		g.queues = e.newGroupLine(g, g.topic, mailbox.OrdinaryWork, g.queuesKey())
	}
	for class := range mailbox.Classes {
		g.lines[class] = e.newGroupLine(g, g.workTopic, class, g.listKey(class))
	}
	for _, s := range g.lanes {
		e.openLane(g, s)
	}
	if e.live {
		g.pool = e.Host.Pool(g.ID)
	}
	e.groups[g.ID], g.topic.groups[g.ID] = g, g
	e.leases.count += int(g.InFlight)
	e.dispatcher.ready += int(g.Ready)
	g.regroup()
}

func (e *loop) setGroup(spec GroupSpec, stamp mailbox.Time) {
	g := e.groups[spec.ID]
	becomesWildcard := spec.Wildcard && (g == nil || !g.Wildcard)
	if g == nil {
		g = &group{GroupSpec: spec, createdAt: stamp}
		e.addGroup(g)
	}
	g.GroupSpec = spec
	g.regroup()
	if becomesWildcard {
		g.wildcardAt = stamp
		e.startSweep(g.topic)
	}
}

func (e *loop) retireGroup(g *group) {
	t := g.topic
	g.retired = true
	for _, m := range g.members {
		for name := range m.listed {
			t.unsubscribe(m, name)
		}
		e.dropMember(m)
	}
	for l := range g.lists() {
		e.closeLine(l)
	}
	if g.workTopic != t {
		delete(g.workTopic.groups, g.ID)
		e.retireTopic(g.workTopic)
	}
	e.leases.count -= int(g.InFlight)
	e.dispatcher.ready -= int(g.Ready)
	delete(e.groups, g.ID)
	delete(t.groups, g.ID)
	g.regroup()
	e.putRow(groupRowsKey().id(uint64(g.ID)), nil)
	e.clearRows(g.key())
	if g.Cursors > 0 || len(t.groups) == 0 {
		e.startSweepSoon(t) // what the group held on to may now expire
	}
}

// regroup has g's topic follow a change to g.
func (g *group) regroup() {
	t := g.topic
	t.version++
	if t.wildcards = slices.DeleteFunc(t.wildcards, func(other *group) bool { return other == g }); g.Wildcard && !g.retired {
		t.wildcards = append(t.wildcards, g)
	}
}
