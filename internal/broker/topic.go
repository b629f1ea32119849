package broker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/shard"
)

// TopicSettings are what can be set on a topic.
type TopicSettings struct {
	Type        TopicType
	Description string
	mailbox.Policy
	MaxMailboxes int64 // 0 is no quota
}

var defaultTopic = TopicSettings{
	Type:   Lite,
	Policy: mailbox.Policy{AutoDelete: true, Expiration: time.Hour, Retention: 72 * time.Hour, KeepUnsettled: 7 * day},
}

// A TopicPatch changes [TopicSettings].
type TopicPatch struct {
	Type        patch.Field[TopicType]
	Description patch.Field[string]
	mailbox.Overrides
	MaxMailboxes patch.Field[int64]
	ExpiryPaused patch.Field[bool]
}

// onlyPauses reports whether p pauses or resumes expiry, and does nothing else.
func (p *TopicPatch) onlyPauses() bool {
	return p.ExpiryPaused.Given && *p == TopicPatch{ExpiryPaused: p.ExpiryPaused}
}

func (p *TopicPatch) apply(s *TopicSettings) error {
	p.Type.Apply(&s.Type, defaultTopic.Type)
	p.Description.Apply(&s.Description, "")
	p.Apply(&s.Policy, defaultTopic.Policy)
	p.MaxMailboxes.Apply(&s.MaxMailboxes, 0)
	p.ExpiryPaused.Apply(&s.Paused, false)
	if s.MaxMailboxes != 0 && !s.Type.IsOrdered() && s.Type.check() == nil {
		return fault.New(fault.InvalidSetting, "a %s topic has a fixed number of mailboxes, so max_mailboxes does not apply", s.Type)
	}
	return cmp.Or(
		s.Type.check(),
		checkText(fault.InvalidSetting, "description", s.Description),
		checkPolicy(&s.Policy),
		checkQuota("max_mailboxes", s.MaxMailboxes),
	)
}

// Check refuses settings that a new topic could not have.
func (p TopicPatch) Check() error { return p.apply(new(defaultTopic)) }

func checkPolicy(p *mailbox.Policy) error {
	var retention error
	if p.Retention != 0 {
		retention = checkDuration(fault.InvalidSetting, "retention, unless it is 0s,", p.Retention, time.Second, maxAge)
	}
	return cmp.Or(
		checkDuration(fault.InvalidSetting, "expiration", p.Expiration, time.Second, maxExpiration),
		retention,
		checkDuration(fault.InvalidSetting, "keep_unsettled", p.KeepUnsettled, 0, maxAge),
		checkQuota("max_mailbox_messages", p.MaxMessages),
		checkQuota("max_mailbox_bytes", p.MaxBytes),
	)
}

func checkQuota(field string, quota int64) error {
	return checkCount(fault.InvalidSetting, field, quota, 0, math.MaxInt64/2)
}

// A Topic is a named family of mailboxes.
type Topic struct {
	Name      string
	State     string // "active" or "deleting"
	CreatedAt time.Time
	TopicSettings
}

func (t *topic) describe() Topic {
	r, state := t.record.Load(), "active"
	if t.deleting.Load() {
		state = "deleting"
	}
	return Topic{Name: r.name, State: state, CreatedAt: r.createdAt.Std(), TopicSettings: r.TopicSettings}
}

// PutTopic creates a topic or changes its settings, for its existing mailboxes
// too.
func (b *Broker) PutTopic(ctx context.Context, name string, settings TopicPatch) (Topic, bool, error) {
	if err := b.need(ctx, access.Admin, name, access.All, access.All); err != nil {
		return Topic{}, false, err
	}
	t, created, err := b.putTopic(ctx, name, &settings, false)
	if err != nil {
		return Topic{}, false, err
	}
	b.audit(ctx, putAction(created, "topic"), "topic", name, "settings", fmt.Sprintf("%+v", t.record.Load().TopicSettings))
	return t.describe(), created, nil
}

// CreateTopic is [Broker.PutTopic] that leaves alone a topic that exists.
func (b *Broker) CreateTopic(ctx context.Context, name string, settings TopicPatch) (created bool, err error) {
	if err := b.need(ctx, access.Admin, name, access.All, access.All); err != nil {
		return false, err
	}
	t, created, err := b.putTopic(ctx, name, &settings, true)
	if !created || err != nil {
		return false, err
	}
	b.audit(ctx, putAction(created, "topic"), "topic", name, "settings", fmt.Sprintf("%+v", t.record.Load().TopicSettings))
	return true, nil
}

func putAction(created bool, what string) string {
	if created {
		return "create " + what
	}
	return "edit " + what
}

// putTopic, for a first use, leaves alone a topic that another has just created.
func (b *Broker) putTopic(ctx context.Context, name string, settings *TopicPatch, firstUse bool) (t *topic, created bool, err error) {
	// A DLQ's pause is the one setting that it has. It cannot be created here.
	badName := CheckTopicName(name)
	if badName != nil && (!isDLQ(name) || !settings.onlyPauses()) {
		return nil, false, badName
	}
	c := b.catalog
	err = c.edit(ctx, func() (*change, error) {
		r := topicRecord{name: name, createdAt: now(), TopicSettings: defaultTopic}
		if t, _ = c.topic(name); t != nil {
			if r = *t.record.Load(); firstUse {
				return nil, nil
			}
		} else if forbidsNewTopics(ctx) {
			_, missing := b.findTopic(name)
			return nil, missing
		}
		err := settings.apply(&r.TopicSettings)
		switch created = t == nil; {
		case err != nil:
			return nil, err
		case created && badName != nil:
			return nil, badName
		case created:
			return c.addTopic(&r)
		case r.Type != t.kind():
			return nil, fault.New(fault.WrongType, "topic %q is of type %s, which cannot change; delete it first, or use another name", name, t.kind())
		case r == *t.record.Load():
			return nil, nil
		default:
			return &change{topic: &r}, nil
		}
	})
	if err == nil && created {
		t, err = b.findTopic(name)
	}
	return t, created, err
}

func (c *catalog) addTopic(r *topicRecord) (*change, error) {
	if len(c.topicsByID) >= maxTopics {
		return nil, fault.New(fault.Overloaded, "the broker already has %d topics; delete some", maxTopics)
	}
	r.id = shard.TopicID(c.newID())
	return &change{topic: r}, nil
}

func (b *Broker) findTopic(name string) (*topic, error) {
	if t, _ := b.catalog.topic(name); t != nil {
		return t, nil
	}
	if group, ok := strings.CutPrefix(name, dlqPrefix); ok && CheckGroupName(group) == nil {
		return nil, fault.New(fault.TopicNotFound, "topic %q does not exist until it is first consumed", name)
	}
	if err := CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, fault.New(fault.TopicNotFound, "topic %q does not exist", name)
}

// Topic returns a topic's settings.
func (b *Broker) Topic(ctx context.Context, name string) (Topic, error) {
	if err := b.needSome(ctx, access.AnyRight, name, ""); err != nil {
		return Topic{}, err
	}
	t, err := b.findTopic(name)
	if err != nil {
		return Topic{}, err
	}
	return t.describe(), nil
}

// Topics lists by name the topics on which the caller has a grant.
func (b *Broker) Topics(ctx context.Context, page Page) (topics []Topic, next string, err error) {
	return b.FindTopics(ctx, "", page)
}

// FindTopics is [Broker.Topics] for those that have text in their name or description, in any case.
func (b *Broker) FindTopics(ctx context.Context, text string, page Page) (topics []Topic, next string, err error) {
	c, err := b.Caller(ctx)
	if err != nil {
		return nil, "", err
	}
	all := b.catalog.allTopics()
	text = strings.ToLower(text)
	lacks := func(in string) bool { return text != "" && !strings.Contains(strings.ToLower(in), text) }
	maps.DeleteFunc(all, func(name string, t *topic) bool {
		return c.NeedSome(access.AnyRight, name, "") != nil || lacks(name) && lacks(t.record.Load().Description)
	})
	return pageOf(all, page, (*topic).describe)
}

// Route returns the type of a topic, or "" for one that first use would create.
func (b *Broker) Route(ctx context.Context, name string) (TopicType, error) {
	c, err := b.Caller(ctx)
	if err != nil {
		return "", err
	}
	if err := c.NeedSome(access.AnyRight, name, ""); err != nil && (!isDLQ(name) || b.checkDLQ(c, name) != nil) {
		return "", err
	}
	switch t, err := b.findTopic(name); {
	case err == nil:
		return t.kind(), nil
	case b.mayOpenDLQ(name):
		return Normal, nil
	case b.mayCreate(err):
		return "", nil
	default:
		return "", err
	}
}

// DeleteTopic removes a topic and all that it holds. Without force it is refused
// while the topic has groups.
func (b *Broker) DeleteTopic(ctx context.Context, name string, force bool) error {
	if err := b.need(ctx, access.Admin, name, access.All, access.All); err != nil {
		return err
	}
	err := b.catalog.edit(ctx, func() (*change, error) {
		t, err := b.findTopic(name)
		if err != nil {
			return nil, err
		}
		groups := b.catalog.groupsOf(t)
		if len(groups) > 0 && !force {
			return nil, groupsInTheWay(name, slices.Sorted(maps.Keys(groups)))
		}
		return &change{dropTopic: t, dropGroups: slices.Collect(maps.Values(groups))}, nil
	})
	return b.audited(ctx, err, "delete topic", "topic", name, "force", force)
}

func groupsInTheWay(topic string, groups []string) error {
	const named = 20
	list := strings.Join(groups[:min(len(groups), named)], ", ")
	if len(groups) > named {
		list += fmt.Sprintf(" and %d more", len(groups)-named)
	}
	return &fault.Error{
		Code: fault.TopicHasGroups, Groups: groups,
		Message: fmt.Sprintf("topic %q still has groups: %s; delete them first, or use force", topic, list),
	}
}
