package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
)

// A Caller is whoever has signed in with a key or a token. It follows its key: each
// question is answered by the key as it is then.
type Caller struct {
	key    *liveKey // nil for a caller that the broker stands for
	secret string   // the one that it proved, or that signed its token
	// token is nil unless it came with one.
	token   Grants
	vetted  atomic.Pointer[keyState] // the last that was seen to cover the token
	expires time.Time
	owner   string
	from    string
}

var (
	// Anyone is every caller of an open broker.
	Anyone = &Caller{token: unlimited}
	// Executor sends the MQTT wills, which were checked when they were made. It creates no topic.
	Executor = &Caller{token: Grants{{Topic: All, Mailbox: All, Rights: Send | Supersede | Consume}}}
)

type contextKey struct{}

// NewContext returns a context in which the broker works for c.
func NewContext(ctx context.Context, c *Caller) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// Key returns the id of the caller's key, or "" on an open broker.
func (c *Caller) Key() string {
	if c.key == nil {
		return ""
	}
	return c.key.id
}

// From returns the network address that it called from.
func (c *Caller) From() string { return c.from }

// Expires returns when its token does, or zero if it came with none.
func (c *Caller) Expires() time.Time { return c.expires }

// Own returns the name under which the broker keeps something that the caller has named,
// so that no other key can name the same. Tokens share names only if their grants are equal.
// Root's names stay as they are.
func (c *Caller) Own(name string) string { return c.owner + name }

// Prefixes returns how [Caller.Own] starts the names of a key, and those of its tokens.
func Prefixes(key string) []string { return []string{key + keyMark, key + tokenMark} }

// No key's id has either mark.
const keyMark, tokenMark = "/", "+"

// Grants returns what the caller may do. It must not be changed.
func (c *Caller) Grants() Grants {
	if c.token != nil {
		return c.token
	}
	return c.key.state.Load().Grants
}

// Err returns why the caller's key or token no longer works, or nil.
func (c *Caller) Err() error {
	_, err := c.deadline()
	return err
}

// deadline returns when the caller's key or token stops working, or zero for never.
func (c *Caller) deadline() (time.Time, error) {
	if c.key == nil {
		return time.Time{}, nil
	}
	state, until := c.key.state.Load(), c.expires
	if c.secret != state.secret {
		if c.secret != state.oldSecret || !time.Now().Before(state.OldSecretUntil) {
			return until, fault.New(fault.Unauthenticated, "key %q has been revoked, or has another secret now", c.key.id)
		}
		if until.IsZero() || state.OldSecretUntil.Before(until) {
			until = state.OldSecretUntil
		}
	}
	if !c.expires.IsZero() && !time.Now().Before(c.expires) {
		return until, errExpired
	}
	if c.token != nil && c.vetted.Load() != state {
		if state.Grants.exceeding(c.token) >= 0 {
			return until, errOutgrown
		}
		c.vetted.Store(state)
	}
	return until, nil
}

// May reports whether the caller has any of the rights on all of a scope.
func (c *Caller) May(anyOf Rights, s Scope) bool { return c == Anyone || c.Grants().allow(anyOf, s) }

// Need is May as a refusal. That names only what the caller has named.
func (c *Caller) Need(anyOf Rights, s Scope) error {
	if c.May(anyOf, s) {
		return nil
	}
	what := fmt.Sprintf("mailbox %.140q of topic %.140q", s.Mailbox, s.Topic)
	switch {
	case s.Topic == All:
		what = `every topic ("*")`
	case s.Mailbox == All:
		what = fmt.Sprintf("the whole of topic %.140q", s.Topic)
	}
	if s.Group != All && s.Group != "" {
		what += fmt.Sprintf(", for group %.140q", s.Group)
	} else if s.Group == All && c.May(anyOf, Scope{s.Topic, s.Mailbox, ""}) {
		what += ", for every group"
	}
	return c.refuse(anyOf, what)
}

func (c *Caller) refuse(anyOf Rights, what string) error {
	who, right := "key", "the right "+strings.Join(anyOf.Names(), " or ")
	if c.token != nil {
		who = "this token of key"
	}
	if anyOf == AnyRight {
		right = "a right"
	}
	return fault.New(fault.Forbidden, "%s %q needs %s on %s", who, c.Key(), right, what)
}

// Mailboxes returns the names and prefixes in a topic on which the caller has any of the
// rights. They do not overlap, and are in the order of the names that they match.
func (c *Caller) Mailboxes(anyOf Rights, topic, group string) (patterns []string) {
	for _, g := range c.Grants() {
		if g.gives(anyOf, group) && g.IsOn(topic) && !slices.ContainsFunc(patterns, func(p string) bool { return includes(p, g.Mailbox) }) {
			patterns = append(slices.DeleteFunc(patterns, func(p string) bool { return includes(g.Mailbox, p) }), g.Mailbox)
		}
	}
	slices.SortFunc(patterns, func(a, b string) int { return strings.Compare(strings.TrimSuffix(a, All), strings.TrimSuffix(b, All)) })
	return patterns
}

// KeyNamesGroup reports whether one of its key's grants on a topic lists a group. A token's own
// do not count, since whoever mints it chooses those.
func (c *Caller) KeyNamesGroup(topic, group string) bool {
	return c.key != nil && slices.ContainsFunc(c.key.state.Load().Grants, func(g Grant) bool {
		return g.IsOn(topic) && slices.Contains(g.Groups, group)
	})
}

// NeedSome refuses a caller that has none of the rights anywhere in a topic.
func (c *Caller) NeedSome(anyOf Rights, topic, group string) error {
	if c == Anyone || slices.ContainsFunc(c.Grants(), func(g Grant) bool { return g.gives(anyOf, group) && g.IsOn(topic) }) {
		return nil
	}
	what := fmt.Sprintf("topic %.140q", topic)
	if group != "" {
		what += fmt.Sprintf(", for group %.140q", group)
	}
	return c.refuse(anyOf, what)
}

// NeedMQTT is Need for an ordinary MQTT topic, or all that a filter matches. share may be "".
func (c *Caller) NeedMQTT(anyOf Rights, filter, share string) error {
	if slices.ContainsFunc(c.Grants(), func(g Grant) bool { return g.MQTT != "" && g.gives(anyOf, share) && exchange.Covers(g.MQTT, filter) }) {
		return nil
	}
	what := fmt.Sprintf("the MQTT name %.140q", filter)
	if share != "" {
		what += fmt.Sprintf(", for group %.140q", share)
	}
	return c.refuse(anyOf, what)
}
