package shard

import (
	"bytes"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A TopicID names a topic for good: it is never given to another. Zero is none.
type TopicID uint64

// A TopicSpec is what a shard needs of a topic's settings.
type TopicSpec struct {
	ID           TopicID
	Policy       mailbox.Policy
	MaxMailboxes int64
	Layout       mailbox.Layout
	// WindowOn, if set, names the groups whose dead letters the topic shows.
	WindowOn string
}

func (s *TopicSpec) code(c *codec.Coder) {
	codec.Uint(c, &s.ID)
	s.Policy.Code(c)
	codec.Int(c, &s.MaxMailboxes)
	codec.Uint(c, &s.Layout)
	codec.String(c, &s.WindowOn)
}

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

var (
	errTopicGone = fault.New(fault.TopicNotFound, "the topic has been deleted")
	errGroupGone = fault.New(fault.GroupNotFound, "the group has been deleted")
)

// A topic is the shard's copy of a topic, and its part of the topic's mailboxes.
type topic struct {
	TopicSpec
	TopicFigures
	sweep sweep
	// requestDay is the latest day on which a request id was remembered.
	requestDay int64
	// highWater is above every offset that its mailboxes have used, so that they
	// need not be read when it is deleted.
	highWater uint64
	saved     []byte // its row as of the last checkpoint

	// A tray has the topic whose messages its tickets stand for, and their group.
	source *topic
	owner  *group
	// cold counts its mailboxes that are neither in the cache nor on the shelf.
	cold    int64
	retired bool
	census  *atomic.Int64
	// version rises whenever a change to the groups may concern any cursor.
	version   uint64
	groups    map[mailbox.GroupID]*group
	wildcards []*group
	boxes     map[string]*box
	// subscribers holds each mailbox's named subscribers, of every group.
	subscribers map[string][]*member
	readers     map[string]map[*call]func()
	// forgotten is one past the number of its latest supersede that has left the bulletin.
	forgotten uint64
}

func (t *topic) code(c *codec.Coder) {
	t.TopicSpec.code(c)
	t.TopicFigures.code(c)
	t.sweep.code(c)
	codec.Int(c, &t.requestDay)
	codec.Uint(c, &t.highWater)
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
	// home has the mailboxes that it leases from: its topic, or its tray.
	topic, home *topic
	pool        *credit.Pool
	plan        *lane.Plan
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

// Configure changes the shard's copy of the catalog. It is answered once the
// sweeps that it starts have finished, or on a large topic, are well under way.
type Configure struct {
	Topics        []TopicSpec
	Groups        []GroupSpec
	RetiredTopics []TopicID
	RetiredGroups []mailbox.GroupID
}

// load is vital because a shard must not miss a change. They come one at a time.
func (Configure) load() load { return load{vital: true} }

func (cmd Configure) run(e *loop, c *call, _ *Done) {
	for _, id := range cmd.RetiredGroups {
		if g := e.groups[id]; g != nil {
			e.record(entry{kind: groupRetired, group: id})
		}
	}
	for _, id := range cmd.RetiredTopics {
		if e.topics[id] != nil {
			e.record(entry{kind: topicRetired, topic: id})
		}
	}
	for _, spec := range cmd.Topics {
		if t := e.topics[spec.ID]; t == nil || t.TopicSpec != spec {
			e.record(entry{kind: topicSet, topicSpec: spec})
		}
		if spec.WindowOn != "" && e.resumed {
			for _, g := range e.groups {
				e.show(g)
			}
		}
	}
	for _, spec := range cmd.Groups {
		g := e.groups[spec.ID]
		if g != nil && bytes.Equal(codec.Encode(g.GroupSpec.code), codec.Encode(spec.code)) {
			continue
		}
		e.record(entry{kind: groupSet, groupSpec: spec})
		if g == nil && e.resumed { // a plan that came ahead of its group was dropped
			e.adopt(e.groups[spec.ID], e.Host.Plan(spec.ID))
		}
		if g != nil && e.live { // those who hold its mailboxes may now be due more
			for _, name := range e.leased(g, func(*mailbox.Delivery) bool { return true }) {
				e.visit(g.home, name, task{call: c, group: g, run: passBy})
			}
		}
		if c != nil && spec.Wildcard {
			e.awaitSweep(e.topics[spec.Topic], c)
		}
	}
}

// withRetirements turns a list of everything that exists into the change that
// leads there.
func (e *loop) withRetirements(all Configure) Configure {
	topics, groups := maps.Clone(e.topics), maps.Clone(e.groups)
	for _, spec := range all.Topics {
		delete(topics, spec.ID)
	}
	for _, spec := range all.Groups {
		delete(groups, spec.ID)
	}
	maps.DeleteFunc(topics, func(_ TopicID, t *topic) bool { return t.Layout == mailbox.Ticket }) // they go with their groups
	all.RetiredTopics, all.RetiredGroups = slices.Collect(maps.Keys(topics)), slices.Collect(maps.Keys(groups))
	return all
}

// topic returns a call's topic, or fails the call and returns nil.
func (e *loop) topic(c *call, id TopicID) *topic {
	t := e.topics[id]
	if t == nil {
		c.fail(errTopicGone)
	}
	return t
}

// group returns a call's group, or fails the call and returns nil.
func (e *loop) group(c *call, id mailbox.GroupID) *group {
	g := e.groups[id]
	if g == nil {
		c.fail(errGroupGone)
	}
	return g
}

func (e *loop) addTopic(t *topic) {
	t.version, t.cold = 1, t.Mailboxes
	t.groups, t.boxes = map[mailbox.GroupID]*group{}, map[string]*box{}
	t.subscribers, t.readers = map[string][]*member{}, map[string]map[*call]func(){}
	if e.live {
		t.census = e.Host.Census(t.ID)
	}
	if e.topics[t.ID] = t; t.WindowOn != "" {
		e.windows[t.WindowOn] = t
	}
}

func (e *loop) setTopic(spec TopicSpec) {
	t := e.topics[spec.ID]
	if t == nil {
		e.addTopic(&topic{TopicSpec: spec})
		return
	}
	before, after := t.Policy, spec.Policy
	t.TopicSpec = spec
	affected := []*topic{t}
	for _, g := range t.groups {
		if g.home != t {
			g.home.Policy, affected = after, append(affected, g.home)
		}
	}
	if after.AutoDelete != before.AutoDelete || after.Expiration < before.Expiration ||
		after.Retention != before.Retention || after.KeepUnsettled < before.KeepUnsettled || before.Paused && !after.Paused {
		for _, t := range affected {
			e.startSweep(t) // some chores may now be due before they are filed
		}
	}
}

func (e *loop) retireTopic(t *topic) {
	for _, g := range t.groups {
		e.retireGroup(g)
	}
	if t.retired = true; e.windows[t.WindowOn] == t {
		delete(e.windows, t.WindowOn)
	}
	e.meta.highWater = max(e.meta.highWater, t.highWater)
	for _, b := range t.boxes {
		e.leases.drop(b)
		e.evict(b)
	}
	for name := range t.readers {
		e.wakeReaders(t, name)
	}
	e.endSweep(t)
	delete(e.topics, t.ID)
	e.putRow(topicRowsKey().id(uint64(t.ID)), nil)
	for _, prefix := range wholeTopicKeys(t.ID) {
		e.clearRows(prefix)
	}
}

func (e *loop) addGroup(g *group) {
	g.topic, g.members = e.topics[g.Topic], map[string]*member{}
	if g.home = g.topic; g.topic.Layout == mailbox.Queue {
		e.attachTray(g)
		g.queues = e.newGroupLine(g, g.topic, mailbox.OrdinaryWork, g.queuesKey())
	}
	for class := range mailbox.Classes {
		g.lines[class] = e.newGroupLine(g, g.home, class, g.listKey(class))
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
	g.topic.regroup()
}

func (e *loop) setGroup(spec GroupSpec, stamp mailbox.Time) {
	g := e.groups[spec.ID]
	becomesWildcard := spec.Wildcard && (g == nil || !g.Wildcard)
	if g == nil {
		g = &group{GroupSpec: spec, createdAt: stamp}
		e.addGroup(g)
	}
	g.GroupSpec = spec
	g.topic.regroup()
	if becomesWildcard {
		g.wildcardAt = stamp
		e.startSweep(g.topic)
	}
}

func (e *loop) rewindGroup(g *group, to mailbox.Position, stamp mailbox.Time) {
	g.rewind.epoch, g.rewind.to = uint64(stamp), to
	g.topic.regroup()
	e.startSweep(g.topic)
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
	if g.home != t {
		delete(g.home.groups, g.ID)
		e.retireTopic(g.home)
	}
	e.leases.count -= int(g.InFlight)
	e.dispatcher.ready -= int(g.Ready)
	delete(e.groups, g.ID)
	delete(t.groups, g.ID)
	t.regroup()
	e.putRow(groupRowsKey().id(uint64(g.ID)), nil)
	e.clearRows(g.key())
	if g.Cursors > 0 || len(t.groups) == 0 {
		e.startSweep(t) // what the group held on to may now expire
	}
}

func (t *topic) regroup() {
	t.version++
	t.wildcards = t.wildcards[:0]
	for _, g := range t.groups {
		if g.Wildcard {
			t.wildcards = append(t.wildcards, g)
		}
	}
}
