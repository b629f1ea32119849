package shard

import (
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Wildcard is the name that subscribes to every mailbox. It is stored like any
// other, on the shard that it hashes to.
const Wildcard = "*"

// A member is a consumer that has subscriptions or leases on this shard.
type member struct {
	name     string
	group    *group
	consumer *credit.Consumer // nil until the shard is live
	listed   map[string]listing
	seat     credit.Seat
	leases   int
	lines    [mailbox.Classes]*line
	// leaving says that it goes as soon as it has nothing left here.
	leaving bool
}

// A listing is one name of a consumer's subscription.
type listing struct {
	standing standing
	at       mailbox.Time
	// lane is the consumer's, so that a restart finds the lane present.
	lane string
}

// A standing is stored.
type standing uint8

const (
	unlisted standing = iota
	subscribed
	// evicted keeps a consumer from winning a mailbox back just by listing it.
	evicted
)

func (e *loop) member(g *group, name string) *member {
	m := g.members[name]
	if m == nil {
		m = &member{name: name, group: g, leaving: credit.IsUnnamed(name)}
		if g.members[name] = m; e.live {
			e.attach(m)
		}
	}
	return m
}

// attach makes a member known to its pool. What it subscribes to may have work,
// which a visit to each, by way of its first line, finds out.
func (e *loop) attach(m *member) {
	m.consumer = m.group.pool.Attach(m.name, e.now)
	if len(m.listed) == 0 {
		return
	}
	m.consumer.SetSeat(e.ID, m.seat)
	for name, l := range m.listed {
		if m.consumer.RestoreLane(l.lane); name == Wildcard {
			m.consumer.SetWildcard(true)
		} else if l.standing == subscribed {
			e.enqueue(e.lineOf(m, mailbox.ControlWork), name, e.now)
		}
	}
}

func (e *loop) dropMember(m *member) {
	for _, l := range m.lines {
		if l != nil {
			e.closeLine(l)
		}
	}
	if m.consumer != nil {
		m.consumer.SetSeat(e.ID, credit.Seat{})
		m.consumer.Detach()
	}
	delete(m.group.members, m.name)
}

func (e *loop) dropIfSpent(m *member) {
	if len(m.listed) == 0 && m.leases == 0 && (m.leaving || !e.live) {
		e.dropMember(m)
	}
}

func (e *loop) lineOf(m *member, class mailbox.Class) *line {
	if m.lines[class] == nil {
		m.lines[class] = e.newMemberLine(m, class)
	}
	return m.lines[class]
}

// names reports whether m subscribes to a mailbox by name.
func (m *member) names(name string) bool {
	return name != Wildcard && m.listed[name].standing == subscribed
}

// isDue reports whether a mailbox's ordinary messages may go to m. A wildcard
// consumer gives way to named subscribers even in the middle of a window, or a
// steady stream would keep them waiting for ever.
func (m *member) isDue(name string) bool {
	if m.names(name) {
		return true
	}
	inGroup := func(named *member) bool { return named.group == m.group }
	return !slices.ContainsFunc(m.group.topic.subscribers[name], inGroup) && m.consumer.IsWildcard()
}

// countLease accounts for a lease that was not claimed from a poll.
func (e *loop) countLease(g *group, control bool, lease *mailbox.Lease) {
	m := e.member(g, lease.Holder)
	m.leases++
	m.consumer.Hold(control, lease)
}

func (e *loop) leaseEnded(ended *mailbox.EndedLease) {
	g := e.groups[ended.Group]
	if !e.live || g == nil {
		return
	}
	m := g.members[ended.Holder]
	m.leases--
	m.consumer.Release(ended.Control, &ended.Lease)
	if ended.Revoked != nil {
		e.batch.revocations = append(e.batch.revocations, revocation{m.consumer, *ended.Revoked})
	}
	e.dropIfSpent(m)
	e.feedStarved()
}

// setListing changes how a consumer lists one name.
func (e *loop) setListing(g *group, consumer, name string, to standing, lane string) {
	row := subscriptionRow{consumer, name, lane, to}
	if to == unlisted {
		e.putRow(row.key(g), nil)
	} else {
		e.putRow(row.key(g), codec.Encode(row.code))
	}

	m := e.member(g, consumer)
	if m.list(name, listing{to, e.now, lane}); e.live {
		m.consumer.SetSeat(e.ID, m.seat)
		if name == Wildcard {
			m.consumer.SetWildcard(to == subscribed)
		}
	}
	e.dropIfSpent(m)
}

func (m *member) list(name string, to listing) {
	t := m.group.topic
	t.unsubscribe(m, name)
	m.weigh(name, m.listed[name], -1)
	m.weigh(name, to, +1)
	if to.standing == unlisted {
		delete(m.listed, name)
		return
	}
	if m.listed == nil {
		m.listed = map[string]listing{}
	}
	if m.listed[name] = to; to.standing == subscribed && name != Wildcard {
		t.subscribers[name] = append(t.subscribers[name], m)
	}
}

// weigh adds a name to the member's seat, or takes it out.
func (m *member) weigh(name string, l listing, sign int) {
	if l.standing != unlisted {
		m.seat.Digest += uint64(sign) * credit.Digest(name, l.lane)
		if m.seat.Listed += sign; name == Wildcard {
			m.seat.Wildcard = sign > 0
		}
	}
	if l.standing == evicted {
		m.seat.Evicted += sign
	}
}

func (t *topic) unsubscribe(m *member, name string) {
	rest := slices.DeleteFunc(t.subscribers[name], func(other *member) bool { return other == m })
	if len(rest) == 0 {
		delete(t.subscribers, name)
	} else {
		t.subscribers[name] = rest
	}
}

type subscriptionRow struct {
	consumer, name, lane string
	standing             standing
}

func (r *subscriptionRow) key(g *group) key {
	return g.subscriptionsKey().id(uint64(len(r.consumer))).text(r.consumer).text(r.name)
}

func (r *subscriptionRow) code(c *codec.Coder) {
	codec.String(c, &r.consumer)
	codec.String(c, &r.name)
	codec.String(c, &r.lane)
	codec.Uint(c, &r.standing)
}

func (e *loop) restoreSubscriptions(g *group) error {
	return e.scanRows(g.subscriptionsKey(), func(k, value []byte) error {
		var row subscriptionRow
		err := decodeRow(k, value, row.code)
		if err == nil {
			e.member(g, row.consumer).list(row.name, listing{standing: row.standing, lane: row.lane})
		}
		return err
	})
}
