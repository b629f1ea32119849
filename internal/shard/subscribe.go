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

// Leave ends a consumer's subscriptions and takes back its leases. One that
// leaves cleanly pays no attempt.
type Leave struct {
	Group    mailbox.GroupID
	Consumer string
	Clean    bool
}

func (cmd Leave) run(e *loop, c *call, _ *Done) {
	g := e.group(c, cmd.Group)
	if g == nil || g.members[cmd.Consumer] == nil {
		return
	}
	m := g.members[cmd.Consumer]
	m.leaving = true
	names := slices.Collect(maps.Keys(m.listed))
	e.dropIfSpent(m)
	e.unlist(c, g, m.name, names)
	e.abandon(c, g, m.name, cmd.Clean, func(string, *mailbox.Delivery) bool { return true })
}

// Undeliver takes back, at no cost, leases that never reached their consumer: those
// of one poll, or of any if Poll is zero, apart from those in Except.
type Undeliver struct {
	Group    mailbox.GroupID
	Consumer string
	Poll     uint64
	Except   map[Receipt]bool
}

func (cmd Undeliver) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.abandon(c, g, cmd.Consumer, true, func(name string, d *mailbox.Delivery) bool {
			return (cmd.Poll == 0 || d.Poll == cmd.Poll) && !cmd.Except[Receipt{name, d.Offset, d.Serial}]
		})
	}
}

func (e *loop) abandon(c *call, g *group, consumer string, clean bool, match func(name string, d *mailbox.Delivery) bool) {
	e.visitHeld(c, g, consumer, func(b *box, cursor *mailbox.Cursor) bool {
		held := func(d *mailbox.Delivery) bool { return d.Holder == consumer && match(b.Name, d) }
		return e.step.Abandon(cursor, &g.Terms, clean, held) || e.loadMissing(b)
	})
}

// Redeliver returns again what a receive call took, for a consumer that never
// saw the reply.
type Redeliver struct {
	Group    mailbox.GroupID
	Consumer string
	Poll     uint64
}

func (cmd Redeliver) run(e *loop, c *call, handouts *[]mailbox.Handout) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	next := map[*box]uint64{}
	e.visitHeld(c, g, cmd.Consumer, func(b *box, cursor *mailbox.Cursor) bool {
		for {
			handout, ok := e.step.Repeat(cursor, cmd.Consumer, cmd.Poll, next[b])
			if handout == nil {
				return ok || e.loadMissing(b)
			}
			*handouts, next[b] = append(*handouts, *handout), handout.Message.Offset+1
		}
	})
}

// Reoffer looks again at the mailboxes that a consumer holds. It is for one that
// has just subscribed to all of them, which only one shard was told.
type Reoffer struct {
	Group    mailbox.GroupID
	Consumer string
}

func (cmd Reoffer) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.visitHeld(c, g, cmd.Consumer, func(*box, *mailbox.Cursor) bool { return true })
	}
}

// Resume starts delivery. It follows the opening of all shards, since the one that
// knows a wildcard consumer and its lane may have been last.
type Resume struct{}

func (Resume) run(e *loop, c *call, _ *Done) {
	e.resumeDelivery(c)
}

// visitHeld visits each mailbox in which a consumer has a lease.
func (e *loop) visitHeld(c *call, g *group, consumer string, run func(*box, *mailbox.Cursor) bool) {
	if m := g.members[consumer]; m == nil || m.leases == 0 {
		return
	}
	for _, name := range e.leased(g, func(d *mailbox.Delivery) bool { return d.Holder == consumer }) {
		e.visit(g.home, name, task{call: c, group: g, run: func(b *box, _ int) bool {
			cursor := b.Cursor(g.ID)
			return cursor == nil || run(b, cursor)
		}})
	}
}

// leased returns the mailboxes in which g has a lease that matches.
func (e *loop) leased(g *group, match func(*mailbox.Delivery) bool) []string {
	var names []string
	e.eachLease(func(b *box, of *group, d *mailbox.Delivery) {
		if of == g && match(d) {
			names = append(names, b.Name)
		}
	})
	return slices.Compact(names)
}
