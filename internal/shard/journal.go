package shard

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// A journal record is a series of entries. What follows from them, such as the
// figures, ready lists and agenda, is never journaled: replay derives it again.
type entryKind uint8

const (
	mailboxStepped entryKind = iota + 1
	topicSet
	topicRetired
	groupSet
	groupRetired
	groupRewound
	listingSet
	lettersPurged
	produced
	lettersShown
	exchangeRowPut
	exchangeRowsCleared
)

type entry struct {
	kind  entryKind
	stamp mailbox.Time
	topic TopicID
	group mailbox.GroupID
	// name is the mailbox that must be in memory to replay the entry, or "".
	name string

	events         []mailbox.Event
	topicSpec      TopicSpec
	groupSpec      GroupSpec
	to             mailbox.Position
	consumer, lane string
	standing       standing
	// letters picks one dead letter, or if its At is zero, the count of them
	// that a mailbox has.
	letters  LetterID
	count    int64
	producer *producer
	row      store.Row
}

func (n *entry) code(c *codec.Coder) {
	codec.Uint(c, &n.kind)
	codec.Fixed(c, &n.stamp)
	switch n.kind {
	case mailboxStepped:
		codec.Uint(c, &n.topic)
		codec.String(c, &n.name)
		codec.Len(c, &n.events)
		for i := range n.events {
			n.events[i].Code(c)
		}
	case topicSet:
		n.topicSpec.code(c)
	case topicRetired:
		codec.Uint(c, &n.topic)
	case groupSet:
		n.groupSpec.code(c)
	case groupRetired:
		codec.Uint(c, &n.group)
	case groupRewound:
		codec.Uint(c, &n.group)
		n.to.Code(c)
	case listingSet:
		codec.Uint(c, &n.topic)
		codec.Uint(c, &n.group)
		codec.String(c, &n.name)
		codec.String(c, &n.consumer)
		codec.Uint(c, &n.standing)
		codec.String(c, &n.lane)
	case lettersPurged:
		codec.Uint(c, &n.group)
		n.letters.Code(c)
		codec.Int(c, &n.count)
	case lettersShown:
		codec.Uint(c, &n.topic)
		codec.Uint(c, &n.group)
		codec.Fixed(c, &n.letters.At)
	case produced:
		codec.Optional(c, &n.producer, func(c *codec.Coder, p *producer) { p.code(c) })
	case exchangeRowPut, exchangeRowsCleared:
		codec.Bytes(c, &n.row.Key)
		if codec.Bytes(c, &n.row.Value); c.Reading() { // lets go of the record, and makes an empty value nil
			n.row.Value = append([]byte(nil), n.row.Value...)
		}
	default:
		c.Fail()
	}
}

// recordStep journals the events of the current step, which are already applied.
func (e *loop) recordStep(b *box) {
	if len(e.step.Events) > 0 {
		n := &e.stepEntry
		n.kind, n.stamp, n.topic, n.name, n.events = mailboxStepped, e.step.Stamp, b.topic.ID, b.Name, e.step.Events
		n.code(e.coder)
	}
}

// record journals a change to the shard itself, and makes it.
func (e *loop) record(n entry) {
	n.stamp = e.tick()
	n.code(e.coder)
	e.apply(&n)
}

// apply makes a change to the shard itself, whether it is new or replayed.
func (e *loop) apply(n *entry) {
	e.unsaved(0)
	switch n.kind {
	case topicSet:
		e.setTopic(n.topicSpec)
	case topicRetired:
		e.retireTopic(e.topics[n.topic])
	case groupSet:
		e.setGroup(n.groupSpec, n.stamp)
	case groupRetired:
		e.retireGroup(e.groups[n.group])
	case groupRewound:
		e.rewindGroup(e.groups[n.group], n.to, n.stamp)
	case listingSet:
		e.setListing(e.groups[n.group], n.consumer, n.name, n.standing, n.lane)
	case lettersPurged:
		e.purge(e.groups[n.group], n.letters, n.count)
	case lettersShown:
		s := &e.groups[n.group].showing
		s.dlq, s.upTo = n.topic, n.letters.At
	case exchangeRowPut:
		e.putRow(exchangeKey(n.row.Key), n.row.Value)
	case exchangeRowsCleared:
		e.clearRows(exchangeKey(n.row.Key))
	case produced:
		e.settleProducer(e.replayProducer(n.producer))
	}
}
