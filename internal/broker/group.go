package broker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// A Start says where a group begins in a mailbox.
type Start string

// The starts.
const (
	StartOldest Start = "oldest"
	StartEnd    Start = "end" // skips what was sent before the group was made
)

// GroupSettings are what can be set on a group.
type GroupSettings struct {
	Start       Start
	Window      int
	Exclusive   bool
	Wildcard    bool
	Lease       time.Duration
	MaxHold     time.Duration
	MaxInFlight int
	MaxAttempts int
	Backoff     []time.Duration
	// Lanes holds the rules, of which the first that takes a message picks its lane.
	Lanes []Rule
}

var defaultGroup = GroupSettings{
	Start: StartOldest, Window: 1, Lease: time.Minute, MaxHold: 3 * time.Hour, MaxInFlight: 16, MaxAttempts: 17,
	Backoff: []time.Duration{time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second},
}

// unorderedBackoff is RocketMQ's. A retry holds up nothing there, so it can wait long.
var unorderedBackoff = []time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute,
	6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

func (t TopicType) defaultGroup() GroupSettings {
	s := defaultGroup
	if !t.IsOrdered() {
		s.Backoff = unorderedBackoff
	}
	return s
}

// A GroupPatch changes [GroupSettings].
type GroupPatch struct {
	Start       patch.Field[Start]
	Window      patch.Field[int]
	Exclusive   patch.Field[bool]
	Wildcard    patch.Field[bool]
	Lease       patch.Field[time.Duration]
	MaxHold     patch.Field[time.Duration]
	MaxInFlight patch.Field[int]
	MaxAttempts patch.Field[int]
	Backoff     patch.Field[[]time.Duration]
	Lanes       patch.Field[[]RulePatch] // replaces the whole list
}

func (p *GroupPatch) apply(s *GroupSettings, kind TopicType) (err error) {
	p.Start.Apply(&s.Start, defaultGroup.Start)
	p.Window.Apply(&s.Window, defaultGroup.Window)
	p.Exclusive.Apply(&s.Exclusive, false)
	p.Wildcard.Apply(&s.Wildcard, false)
	p.Lease.Apply(&s.Lease, defaultGroup.Lease)
	p.MaxHold.Apply(&s.MaxHold, defaultGroup.MaxHold)
	p.MaxInFlight.Apply(&s.MaxInFlight, defaultGroup.MaxInFlight)
	p.MaxAttempts.Apply(&s.MaxAttempts, defaultGroup.MaxAttempts)
	p.Backoff.Apply(&s.Backoff, kind.defaultGroup().Backoff)
	s.Backoff = slices.Clone(s.Backoff)

	if p.Lanes.Given {
		var rules []RulePatch
		p.Lanes.Apply(&rules, nil)
		if s.Lanes, err = makeRules(rules); err != nil {
			return err
		}
	}

	const invalid = fault.InvalidSetting
	if s.Exclusive && kind != Lite {
		return fault.New(invalid, "a %s topic has no subscriptions by name, so exclusive does not apply", kind)
	}
	if s.Start != StartOldest && s.Start != StartEnd {
		return fault.New(invalid, "start must be %q or %q, not %s", StartOldest, StartEnd, quote(string(s.Start)))
	}
	for _, delay := range s.Backoff {
		if err := checkDuration(invalid, "each backoff", delay, 0, maxDelay); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkCount(invalid, "window", s.Window, 1, MaxBatch),
		checkDuration(invalid, "lease", s.Lease, MinLease, MaxLease),
		checkDuration(invalid, "max_hold", s.MaxHold, MinLease, maxDelay),
		checkCount(invalid, "max_in_flight", s.MaxInFlight, 1, MaxStreamCredit),
		checkCount(invalid, "max_attempts", s.MaxAttempts, 1, maxAttempts),
		checkCount(invalid, "the number of backoff delays", len(s.Backoff), 1, maxBackoffs),
	)
}

// A Group is consumers that share one cursor per mailbox.
type Group struct {
	Topic, Name string
	CreatedAt   time.Time
	GroupSettings
	// EveryMailbox says that it is a wildcard group, by its settings or by use.
	EveryMailbox bool
	Filter       Filter // of [DefaultLane]
}

func (g *group) describe() Group {
	r := g.record.Load()
	described := Group{Topic: g.topic.name(), Name: r.name, CreatedAt: r.createdAt.Std(), GroupSettings: r.GroupSettings}
	described.Backoff, described.Lanes = slices.Clone(r.Backoff), slices.Clone(r.Lanes)
	described.EveryMailbox, described.Filter = r.hasEveryMailbox(), r.filters[DefaultLane]
	return described
}

// PutGroup creates a group or changes its settings.
func (b *Broker) PutGroup(ctx context.Context, topic, name string, settings GroupPatch) (Group, bool, error) {
	if err := b.need(ctx, access.Admin, topic, access.All, name); err != nil {
		return Group{}, false, err
	}
	g, created, err := b.putGroup(ctx, topic, name, &settings, false)
	if err != nil {
		return Group{}, false, err
	}
	b.replanGroup(ctx, g)
	b.audit(ctx, putAction(created, "group"), "topic", topic, "group", name, "settings", fmt.Sprintf("%+v", g.record.Load().GroupSettings))
	return g.describe(), created, nil
}

func (b *Broker) putGroup(ctx context.Context, topic, name string, settings *GroupPatch, dealt bool) (g *group, created bool, err error) {
	if err := CheckGroupName(name); err != nil {
		return nil, false, err
	}
	if t, _ := b.catalog.topic(topic); t == nil && b.mayOpenDLQ(topic) {
		if err := settings.apply(new(Normal.defaultGroup()), Normal); err != nil {
			return nil, false, err
		}
		if err := b.openDLQ(ctx, topic); err != nil {
			return nil, false, err
		}
	}
	c := b.catalog
	err = c.edit(ctx, func() (*change, error) {
		t, err := b.findTopic(topic)
		if err != nil {
			return nil, err
		}
		before := &groupRecord{topic: t.id(), name: name, createdAt: now(), GroupSettings: t.kind().defaultGroup()}
		if g = c.group(t, name); g != nil {
			before = g.record.Load()
		} else if err := b.checkNewGroup(ctx, t, name); err != nil {
			return nil, err
		}
		r := *before
		r.dealt = r.dealt || dealt || t.kind() != Lite
		if err := cmp.Or(settings.apply(&r.GroupSettings, t.kind()), c.checkRoom(t, before, &r)); err != nil {
			return nil, err
		}
		if created = g == nil; created {
			r.id = mailbox.GroupID(c.newID())
		} else if bytes.Equal(codec.Encode(r.code), codec.Encode(before.code)) {
			return nil, nil
		}
		return &change{group: &r}, nil
	})
	if err == nil && created {
		g, err = b.findGroup(topic, name)
	}
	return g, created, err
}

// checkRoom refuses a group that is one too many for the broker, or for every
// mailbox of its topic.
func (c *catalog) checkRoom(t *topic, before, after *groupRecord) error {
	if before.id == 0 && len(c.groupsByID) >= maxGroups {
		return fault.New(fault.TooManyGroups, "the broker already has %d groups; delete some", maxGroups)
	}
	if before.hasEveryMailbox() || !after.hasEveryMailbox() {
		return nil
	}
	wildcards := 0
	for _, g := range c.groupsOf(t) {
		if g.record.Load().hasEveryMailbox() {
			wildcards++
		}
	}
	if wildcards >= mailbox.MaxGroups {
		return fault.New(fault.TooManyGroups, "the topic already has %d wildcard groups", mailbox.MaxGroups)
	}
	return nil
}

func noSuchGroup(name string) error {
	return fault.New(fault.GroupNotFound, "group %q does not exist on this topic", name)
}

func (b *Broker) findGroup(topic, name string) (*group, error) {
	t, err := b.findTopic(topic)
	if err != nil {
		return nil, err
	}
	if g := b.catalog.group(t, name); g != nil {
		return g, nil
	}
	return nil, cmp.Or(CheckGroupName(name), noSuchGroup(name))
}

// dealTo gives every mailbox of the topic the group from now on. That is for good, so
// it waits until the consumer that asks has been let in.
func (b *Broker) dealTo(ctx context.Context, g *group) (err error) {
	if r := g.record.Load(); !r.hasEveryMailbox() {
		_, _, err = b.putGroup(ctx, g.topic.name(), r.name, &GroupPatch{}, true)
	}
	return err
}

// Group returns a group's settings.
func (b *Broker) Group(ctx context.Context, topic, name string) (Group, error) {
	if err := b.needToInspect(ctx, topic, name); err != nil {
		return Group{}, err
	}
	g, err := b.findGroup(topic, name)
	if err != nil {
		return Group{}, err
	}
	return g.describe(), nil
}

// Groups lists a topic's groups by name.
func (b *Broker) Groups(ctx context.Context, topic string, page Page) (groups []Group, next string, err error) {
	if err := b.needToInspect(ctx, topic, ""); err != nil {
		return nil, "", err
	}
	t, err := b.findTopic(topic)
	if err != nil {
		return nil, "", err
	}
	all := b.catalog.groupsOf(t)
	maps.DeleteFunc(all, func(name string, _ *group) bool { return b.needToInspect(ctx, topic, name) != nil })
	return pageOf(all, page, (*group).describe)
}

// DeleteGroup removes a group with its cursors, subscriptions and dead letters.
func (b *Broker) DeleteGroup(ctx context.Context, topic, name string) error {
	if err := b.need(ctx, access.Admin, topic, access.All, name); err != nil {
		return err
	}
	err := b.catalog.edit(ctx, func() (*change, error) {
		g, err := b.findGroup(topic, name)
		return &change{dropGroups: []*group{g}}, err
	})
	return b.audited(ctx, err, "delete group", "topic", topic, "group", name)
}

// editGroup stores what edit makes of a copy of a group's record, if it says that it
// changed something. The copy shares its slices and maps with the original.
func (b *Broker) editGroup(ctx context.Context, g *group, edit func(*groupRecord) (changed bool, err error)) error {
	return b.catalog.edit(ctx, func() (*change, error) {
		r := *g.record.Load()
		if g.deleted.Load() {
			return nil, noSuchGroup(r.name)
		}
		if changed, err := edit(&r); !changed || err != nil {
			return nil, err
		}
		return &change{group: &r}, nil
	})
}
