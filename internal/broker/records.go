package broker

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// The first byte of a catalog row's key. An id follows that of a topic, group or key.
const (
	lastIDRow byte = iota + 1
	topicRow
	groupRow
	keyRow
)

// restoringRow is the key of a row that marks a store as half restored. It sorts
// before every other.
const restoringRow byte = 0

var errHalfRestored = errors.New("the store holds only part of a backup: run cubby restore again")

// A topicRecord is a topic as the catalog stores it.
type topicRecord struct {
	id        shard.TopicID
	name      string
	createdAt mailbox.Time
	TopicSettings
}

func (r *topicRecord) key() []byte { return binary.AppendUvarint([]byte{topicRow}, uint64(r.id)) }

func (r *topicRecord) code(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.String(c, &r.name)
	codec.Fixed(c, &r.createdAt)
	codec.String(c, &r.Type)
	codec.String(c, &r.Description)
	r.Code(c)
	codec.Int(c, &r.MaxMailboxes)
}

func (r *topicRecord) spec() shard.TopicSpec {
	spec := shard.TopicSpec{ID: r.id, Policy: r.Policy, MaxMailboxes: r.MaxMailboxes, Layout: r.Type.layout()}
	if spec.Policy.AutoDelete = r.AutoDelete && r.Type == Lite; isDLQ(r.name) {
		spec.DLQOf = dlqOf(r.name)
	}
	return spec
}

// A groupRecord is a group as the catalog stores it.
type groupRecord struct {
	id        mailbox.GroupID
	topic     shard.TopicID
	name      string
	createdAt mailbox.Time
	// dealt says that a consumer has subscribed to every mailbox. From then on
	// each of them waits for the group, even while that consumer is away.
	dealt   bool
	filters map[string]Filter // by lane
	GroupSettings
}

func (r *groupRecord) key() []byte { return binary.AppendUvarint([]byte{groupRow}, uint64(r.id)) }

func (r *groupRecord) code(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.topic)
	codec.String(c, &r.name)
	codec.Fixed(c, &r.createdAt)
	codec.Flags(c, &r.dealt, &r.Exclusive, &r.Wildcard)
	codec.String(c, &r.Start)
	codec.Int(c, &r.Window)
	codec.Int(c, &r.Lease)
	codec.Int(c, &r.MaxHold)
	codec.Int(c, &r.MaxInFlight)
	codec.Int(c, &r.MaxAttempts)
	codec.Slice(c, &r.Backoff, codec.Int)
	codec.Slice(c, &r.Lanes, func(c *codec.Coder, rule *Rule) { rule.Code(c) })
	r.codeFilters(c)
}

func (r *groupRecord) codeFilters(c *codec.Coder) {
	lanes := slices.Sorted(maps.Keys(r.filters))
	if codec.Slice(c, &lanes, codec.String); c.Reading() {
		r.filters = map[string]Filter{}
	}
	for _, name := range lanes {
		f := r.filters[name]
		codec.String(c, &f.Tags)
		if codec.String(c, &f.SQL); c.Reading() {
			r.filters[name] = f
		}
	}
}

func (r *groupRecord) hasEveryMailbox() bool { return r.Wildcard || r.dealt }

func (r *groupRecord) spec() shard.GroupSpec {
	return shard.GroupSpec{
		ID: r.id, Topic: r.topic, Name: r.name, StartAtEnd: r.Start == StartEnd, Exclusive: r.Exclusive, Wildcard: r.hasEveryMailbox(),
		Terms: mailbox.Terms{Window: r.Window, Lease: r.Lease, MaxHold: r.MaxHold, MaxAttempts: r.MaxAttempts, Backoff: r.Backoff},
	}
}
