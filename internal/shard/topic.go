package shard

import (
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/codec"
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
	// DLQOf, if set, names the groups whose dead letters the topic shows.
	DLQOf string
}

func (s *TopicSpec) code(c *codec.Coder) {
	codec.Uint(c, &s.ID)
	s.Policy.Code(c)
	codec.Int(c, &s.MaxMailboxes)
	codec.Uint(c, &s.Layout)
	codec.String(c, &s.DLQOf)
}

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

// topic returns a call's topic, or fails the call and returns nil.
func (e *loop) topic(c *call, id TopicID) *topic {
	t := e.topics[id]
	if t == nil {
		c.fail(errTopicGone)
	}
	return t
}

func (e *loop) addTopic(t *topic) {
	t.version, t.cold = 1, t.Mailboxes
	t.groups, t.boxes = map[mailbox.GroupID]*group{}, map[string]*box{}
	t.subscribers, t.readers = map[string][]*member{}, map[string]map[*call]func(){}
	if e.live {
		t.census = e.Host.Census(t.ID)
	}
	if e.topics[t.ID] = t; t.DLQOf != "" {
		e.dlqs[t.DLQOf] = t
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
		if g.workTopic != t {
			g.workTopic.Policy, affected = after, append(affected, g.workTopic)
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
	if t.retired = true; e.dlqs[t.DLQOf] == t {
		delete(e.dlqs, t.DLQOf)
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
