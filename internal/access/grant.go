// Package access says who a caller is and what it may do: grants, keys, tokens and their
// limits. The broker asks it before every operation. Front ends only pass on credentials.
package access

import (
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// Rights is a set of rights. Its bits are stored.
type Rights uint8

// The rights. Admin includes the others.
const (
	Send Rights = 1 << iota
	Consume
	Read
	Supersede
	Admin

	AnyRight = Send | Consume | Read | Supersede | Admin
)

// RightNames has the name of each right, from the lowest bit up.
var RightNames = []string{"send", "consume", "read", "supersede", "admin"}

// ParseRights undoes [Rights.Names].
func ParseRights(names []string) (rights Rights, err error) {
	for _, name := range names {
		bit := slices.Index(RightNames, plaintext.Keyword(name))
		if bit < 0 {
			return 0, fault.New(fault.InvalidGrant, "%.40q is not a right; use %s", name, strings.Join(RightNames, ", "))
		}
		rights |= 1 << bit
	}
	return rights, nil
}

// Names lists the rights in r.
func (r Rights) Names() (names []string) {
	for bit, name := range RightNames {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (r Rights) implied() Rights {
	if r&Admin != 0 {
		return AnyRight
	}
	return r
}

// All is every topic, mailbox or group. At the end of a grant's topic or mailbox, it makes
// that a prefix.
const All = "*"

// A Grant gives rights on some mailboxes, or on some ordinary MQTT names.
type Grant struct {
	// It has either Topic and Mailbox, or MQTT, which is a filter.
	Topic   string `json:"t,omitempty"`
	Mailbox string `json:"m,omitempty"`
	MQTT    string `json:"f,omitempty"`
	// Groups, unless it is empty, has the only groups or shared subscriptions that it is for.
	Groups []string `json:"g,omitempty"`
	Rights Rights   `json:"r"`
}

// A Scope is what an operation touches. Its names are never prefixes, but may be [All].
type Scope struct {
	Topic, Mailbox string
	// Group is "" if the operation concerns none.
	Group string
}

// Everything is the scope of what concerns the whole broker.
var Everything = Scope{All, All, All}

func matches(pattern, name string) bool {
	if prefix, ok := strings.CutSuffix(pattern, All); ok {
		return prefix == "" || name != All && strings.HasPrefix(name, prefix)
	}
	return pattern == name
}

// includes reports whether outer matches every name that inner does.
func includes(outer, inner string) bool {
	if prefix, ok := strings.CutSuffix(outer, All); ok {
		return strings.HasPrefix(strings.TrimSuffix(inner, All), prefix)
	}
	return outer == inner
}

func (g *Grant) gives(anyOf Rights, group string) bool {
	return g.Rights.implied()&anyOf != 0 && (group == "" || len(g.Groups) == 0 || slices.Contains(g.Groups, group))
}

// IsOn reports whether g is about a topic, or some of its mailboxes.
func (g *Grant) IsOn(topic string) bool { return g.MQTT == "" && matches(g.Topic, topic) }

func (g *Grant) encloses(inner *Grant) bool {
	if g.MQTT != "" || inner.MQTT != "" {
		return g.MQTT != "" && inner.MQTT != "" && exchange.Covers(g.MQTT, inner.MQTT)
	}
	return includes(g.Topic, inner.Topic) && includes(g.Mailbox, inner.Mailbox)
}

// String is for logs.
func (g Grant) String() string {
	text := strings.Join(g.Rights.Names(), ",") + " on " + g.Topic + "/" + g.Mailbox
	if g.MQTT != "" {
		text = strings.Join(g.Rights.Names(), ",") + " on mqtt " + g.MQTT
	}
	if len(g.Groups) > 0 {
		text += " for " + strings.Join(g.Groups, ",")
	}
	return text
}

func (g *Grant) code(c *codec.Coder) {
	codec.String(c, &g.Topic)
	codec.String(c, &g.Mailbox)
	codec.String(c, &g.MQTT)
	codec.Slice(c, &g.Groups, codec.String)
	codec.Uint(c, &g.Rights)
}

// Grants allow what any one of them does, and nothing else.
type Grants []Grant

// unlimited is what root has.
var unlimited = Grants{{Topic: All, Mailbox: All, Rights: Admin}, {MQTT: "#", Rights: Admin}}

func (gs *Grants) code(c *codec.Coder) {
	codec.Slice(c, gs, func(c *codec.Coder, g *Grant) { g.code(c) })
}

func (gs Grants) allow(anyOf Rights, s Scope) bool {
	for i := range gs {
		if g := &gs[i]; g.gives(anyOf, s.Group) && g.IsOn(s.Topic) && matches(g.Mailbox, s.Mailbox) {
			return true
		}
	}
	return false
}

// forAnyGroup returns a copy that has no limits on groups.
func (gs Grants) forAnyGroup() Grants {
	wider := slices.Clone(gs)
	for i := range wider {
		wider[i].Groups = nil
	}
	return wider
}

// exceeding returns the place of the first of inner that allows something which gs do not,
// or -1.
func (gs Grants) exceeding(inner Grants) int {
	return slices.IndexFunc(inner, func(part Grant) bool {
		groups := part.Groups
		if len(groups) == 0 {
			groups = []string{All}
		}
		return slices.ContainsFunc(groups, func(group string) bool {
			var held Rights
			for i := range gs {
				if g := &gs[i]; g.encloses(&part) && g.gives(AnyRight, group) {
					held |= g.Rights.implied()
				}
			}
			return part.Rights&^held != 0
		})
	})
}
