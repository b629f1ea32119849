package broker_test

import (
	"maps"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// The model is one topic, told as plainly as possible and sharing no code with
// the engine. It has no cursors, queues or timers: it notes what each group has
// done with each message, and works out everything else by looking at them all.
type model struct {
	policy     mailbox.Policy
	boxes      map[string]*box
	groups     map[string]*group
	requests   map[[2]string]*message // by mailbox and request id
	highWater  map[string]uint64      // the end that each name last had
	stats      broker.TopicStats
	sendsSoFar int
	// Unsettled messages removed. Expiry and retention may fall due together.
	lostToClock, lostToDeletion tally
}

type box struct {
	name      string
	end       uint64
	messages  []*message
	recent    []*message // the last 32, stored or not
	lastWrite time.Time
	stopAll   *message   // the latest supersede for every group
	floor     uint64     // the highest boundary of those
	steers    []*message // for every group, that a new one is owed
	views     map[string]*view
	expiry    removal
}

type message struct {
	request   broker.Outgoing
	result    broker.Sent
	offset    uint64
	sequence  int
	sentAt    time.Time
	expiresAt time.Time // zero unless it has a ttl
	control   bool
	fence     *lease
	withdrawn bool
	audience  string // the one group that gets it; "" means all
	retention removal
}

func (msg *message) isStop() bool  { return msg.request.Supersede != "" }
func (msg *message) isSteer() bool { return msg.request.Steer != "" }

func (msg *message) boundary() uint64 {
	if through := msg.request.Through; through != nil {
		return *through + 1
	}
	return msg.offset
}

func (msg *message) outlived() bool {
	return !msg.expiresAt.IsZero() && !time.Now().Before(msg.expiresAt)
}

type group struct {
	name      string
	settings  broker.GroupSettings
	skipFirst int // with start=end, how many sends came before it
	wildcard  bool
	consumers map[string]*consumer
	dead      []deadLetter
	stats     broker.GroupStats
	// Messages passed over by a supersede, by an operator, and for their ttl.
	superseded, skipped, expired tally
}

type consumer struct {
	name    string
	push    bool
	present bool
	names   []string
}

func (c *consumer) wants(name string) bool { return slices.Contains(c.names, name) }

type deadLetter struct {
	mailbox  string
	offset   uint64
	id       string
	attempts int
}

func newModel(policy mailbox.Policy) *model {
	return &model{
		policy:    policy,
		boxes:     map[string]*box{},
		groups:    map[string]*group{},
		requests:  map[[2]string]*message{},
		highWater: map[string]uint64{},
	}
}

// inOrder returns a map's values by key, so that a seed always plays alike.
func inOrder[V any](m map[string]V) []V {
	var values []V
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (b *box) first() uint64 { return b.end - uint64(len(b.messages)) }

func (m *model) addGroup(name string, settings broker.GroupSettings) {
	g := &group{name: name, settings: settings, consumers: map[string]*consumer{}}
	if settings.Start == broker.StartEnd {
		g.skipFirst = m.sendsSoFar
	}
	m.groups[name] = g
}

func (m *model) deleteGroup(g *group) {
	for _, v := range m.viewsOf(g) {
		v.voidReceipts()
		delete(v.box.views, g.name)
	}
	delete(m.groups, g.name)
}

func (m *model) viewsOf(g *group) []*view {
	var views []*view
	for _, b := range inOrder(m.boxes) {
		if v := b.views[g.name]; v != nil {
			views = append(views, v)
		}
	}
	return views
}

func (m *model) eachView(visit func(*view)) {
	for _, b := range m.boxes {
		for _, v := range b.views {
			visit(v)
		}
	}
}

func (m *model) addBox(name string, first uint64) *box {
	b := &box{name: name, end: first, lastWrite: time.Now(), views: map[string]*view{}}
	m.boxes[name] = b
	for _, g := range m.groups {
		if g.wildcard || g.hasNamedSubscriber(name) {
			b.viewFor(g)
		}
	}
	return b
}

func (g *group) hasNamedSubscriber(name string) bool {
	return slices.ContainsFunc(inOrder(g.consumers), func(c *consumer) bool { return c.wants(name) })
}

func (m *model) becomeWildcard(g *group) {
	g.wildcard = true
	for _, b := range m.boxes {
		b.viewFor(g)
	}
}

func (m *model) removeBox(b *box, lost *tally) {
	views := b.audience()
	for _, msg := range b.messages {
		lost.add(unread(views, msg))
	}
	for _, v := range b.views {
		v.voidReceipts()
	}
	m.highWater[b.name] = b.end
	delete(m.boxes, b.name)
}

// forget drops what outlives a mailbox's expiry but not its deletion.
func (m *model) forget(name string) {
	maps.DeleteFunc(m.requests, func(key [2]string, _ *message) bool { return key[0] == name })
	for _, g := range m.groups {
		g.dead = slices.DeleteFunc(g.dead, func(letter deadLetter) bool { return letter.mailbox == name })
	}
}

// original returns the message that out repeats, if the broker must know it.
func (m *model) original(out broker.Outgoing) *message {
	if msg := m.requests[requestKey(out)]; msg != nil {
		return msg
	}
	if b := m.boxes[out.Mailbox]; b != nil {
		for _, msg := range b.recent {
			if msg.request.ID == out.ID {
				return msg
			}
		}
	}
	return nil
}

func requestKey(out broker.Outgoing) [2]string {
	if out.RequestID == "" && out.Supersede != "" {
		return [2]string{out.Mailbox, out.ID}
	}
	return [2]string{out.Mailbox, out.RequestID}
}

func (m *model) append(b *box, msg *message) {
	msg.offset, msg.sequence, msg.sentAt = b.end, m.sendsSoFar, time.Now()
	if ttl := msg.request.TTL; ttl != nil {
		msg.expiresAt = msg.sentAt.Add(*ttl)
	}
	m.sendsSoFar++
	m.stats.Sent++
	b.end++
	b.lastWrite, b.expiry = msg.sentAt, removal{}
	b.messages = append(b.messages, msg)
	b.recent = append(b.recent[max(0, len(b.recent)-31):], msg)
	if key := requestKey(msg.request); key[1] != "" {
		m.requests[key] = msg
	}
	for _, v := range b.views {
		v.admit(msg)
	}
}

// figures returns a group's statistics. An expired message may
// count as backlog for a while, so that figure and the number of ready
// mailboxes have a least and a most.
func (m *model) figures(g *group) (least, most broker.GroupStats) {
	least = g.stats
	least.DeadLetters = int64(len(g.dead))
	for _, c := range g.consumers {
		if c.present {
			least.Consumers++
		}
	}
	var unnoticed, mayBeReady int64
	for _, v := range m.viewsOf(g) {
		least.Backlog += int64(len(v.open()))
		least.InFlight += int64(len(v.inFlight()))
		unnoticed += int64(v.unnoticed())
		switch {
		case v.state() == broker.Ready:
			least.ReadyMailboxes++
		case v.state() != broker.InFlight && v.unnoticed() > 0:
			mayBeReady++
		}
	}
	most = least
	most.Backlog += unnoticed
	most.ReadyMailboxes += mayBeReady
	return least, most
}
