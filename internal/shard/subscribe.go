package shard

import (
	"maps"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// resyncGrace is how long a name is safe from a routine list that was put
	// together just before the name was added.
	resyncGrace = 5 * time.Second
	// maxSubscribed bounds the mailboxes of one topic that have named
	// subscribers on a shard.
	maxSubscribed = 250_000
)

// A SubscribeAction says what a list of names does to a subscription.
type SubscribeAction uint8

// The actions.
const (
	// Add subscribes. In an exclusive group it evicts the other subscribers,
	// and it undoes the caller's own eviction.
	Add SubscribeAction = iota
	// Remove unsubscribes.
	Remove
	// Replace makes the list the whole subscription. A name that is new to it is
	// added as by Add.
	Replace
	// Resync is a stock client's routine list. It is like Replace, but evicts
	// nobody and spares the names that were added a moment ago.
	Resync
)

// Subscribe changes a consumer's subscription, as far as this shard has it.
type Subscribe struct {
	Group    mailbox.GroupID
	Consumer string
	Lane     string
	Action   SubscribeAction
	Names    []string
	// Start rewinds each mailbox that is new to the subscription.
	Start mailbox.Position
}

// An Eviction says that a consumer does not have a mailbox that it lists.
type Eviction struct{ Consumer, Mailbox string }

func (cmd Subscribe) run(e *loop, c *call, evictions *[]Eviction) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	if cmd.Action == Remove {
		e.unlist(c, g, cmd.Consumer, cmd.Names)
		return
	}
	if m := g.members[cmd.Consumer]; m != nil {
		m.leaving = credit.IsUnnamed(m.name)
		if cmd.Action != Add {
			e.unlist(c, g, m.name, cmd.dropped(e, m))
		}
	}
	add := func(b *box, _ int) bool { return cmd.add(e, c, g, b, evictions) }
	for _, name := range cmd.Names {
		switch standing := g.standingOf(cmd.Consumer, name); {
		case name == Wildcard, standing == subscribed && cmd.Action != Add:
			e.changeListing(g, cmd.Consumer, name, subscribed, cmd.Lane)
		case standing == evicted && cmd.Action != Add:
			*evictions = append(*evictions, Eviction{cmd.Consumer, name})
		default:
			e.visit(g.topic, name, task{call: c, group: g, run: add})
		}
	}
}

// dropped returns the names that a whole list leaves out.
func (cmd *Subscribe) dropped(e *loop, m *member) []string {
	rest := maps.Clone(m.listed)
	for _, name := range cmd.Names {
		delete(rest, name)
	}
	if cmd.Action == Resync {
		maps.DeleteFunc(rest, func(_ string, l listing) bool {
			return l.standing == subscribed && e.now < l.at.Add(resyncGrace)
		})
	}
	return slices.Collect(maps.Keys(rest))
}

func (cmd *Subscribe) add(e *loop, c *call, g *group, b *box, evictions *[]Eviction) bool {
	subscribers := g.topic.subscribers[b.Name]
	var rivals []string
	for _, m := range subscribers {
		if g.Exclusive && m.group == g && m.name != cmd.Consumer {
			rivals = append(rivals, m.name)
		}
	}
	// A caller with no name would be gone at once, and leave the mailbox to nobody.
	if len(rivals) > 0 && (cmd.Action == Resync || credit.IsUnnamed(cmd.Consumer)) {
		e.changeListing(g, cmd.Consumer, b.Name, evicted, "")
		*evictions = append(*evictions, Eviction{cmd.Consumer, b.Name})
		return true
	}
	if len(subscribers) == 0 && len(g.topic.subscribers) >= maxSubscribed {
		c.fail(fault.New(fault.TooManySubscriptions, "too many of the topic's mailboxes have named subscribers; use a wildcard group"))
		return true
	}
	if done, err := e.ensure(b, g); !done || err != nil {
		c.fail(err)
		return done
	}

	cursor := b.Cursor(g.ID)
	if cmd.Start.Kind != mailbox.AtCursor && g.standingOf(cmd.Consumer, b.Name) != subscribed {
		offset, ok := e.resolve(b, cmd.Start)
		if !ok {
			return false
		}
		e.step.Rewind(cursor, offset, cursor.Epoch)
	}
	for _, rival := range rivals {
		e.changeListing(g, rival, b.Name, evicted, "")
		e.step.Evict(cursor, rival)
		*evictions = append(*evictions, Eviction{rival, b.Name})
	}
	e.changeListing(g, cmd.Consumer, b.Name, subscribed, cmd.Lane)
	return true
}

func (g *group) standingOf(consumer, name string) standing {
	if m := g.members[consumer]; m != nil {
		return m.listed[name].standing
	}
	return unlisted
}

// changeListing is called during a visit to the mailbox, whose end files it for
// whoever is now due it, unless only the lane changes.
func (e *loop) changeListing(g *group, consumer, name string, to standing, lane string) {
	if g.standingOf(consumer, name) != to || to == subscribed && g.members[consumer].listed[name].lane != lane {
		e.record(entry{kind: listingSet, topic: g.Topic, group: g.ID, name: name, consumer: consumer, standing: to, lane: lane})
	}
}

func (e *loop) unlist(c *call, g *group, consumer string, names []string) {
	remove := func(b *box, _ int) bool {
		e.changeListing(g, consumer, b.Name, unlisted, "")
		return true
	}
	for _, name := range names {
		if name == Wildcard {
			e.changeListing(g, consumer, name, unlisted, "")
		} else if g.standingOf(consumer, name) != unlisted {
			e.visit(g.topic, name, task{call: c, group: g, run: remove})
		}
	}
}
