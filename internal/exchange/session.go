package exchange

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Forever is the expiry of a session that has none.
const Forever time.Duration = math.MaxInt64

// A Ref names one connection to a session. Its Token is random, and fences off the one before.
type Ref struct {
	Client string
	Token  uint64
}

type session struct {
	queue
	Ref
	// Host is the run of a broker that has the connection, or "" if there is none.
	Host      string
	Expiry    time.Duration
	LeftAt    mailbox.Time
	Will      *Message
	WillDelay time.Duration

	subscriptions map[string]*Subscription
	shares        []*share
	// inbound has a serial for each QoS 2 publish that has not been released.
	inbound map[uint16]uint64
	loans   map[uint64]loan
	// hungry says that the connection has room that nothing has been found for.
	hungry  bool
	alarmAt mailbox.Time
}

func newSession(id uint64) *session {
	s := &session{}
	s.queue = queue{ID: id, Bounds: []uint64{0}, owner: s}
	return s
}

func (*session) kind() byte { return sessionRow }

func (s *session) String() string { return "client " + strconv.Quote(s.Client) }

func (s *session) code(c *codec.Coder) {
	s.queue.code(c)
	codec.String(c, &s.Client)
	codec.Fixed(c, &s.Token)
	codec.String(c, &s.Host)
	codec.Int(c, &s.Expiry)
	codec.Int(c, &s.LeftAt)
	codec.Int(c, &s.WillDelay)
	codec.Optional(c, &s.Will, func(c *codec.Coder, m *Message) { m.code(c) })
}

func (x *Exchange) restoreSession(s *session) {
	x.sessions[s.Client], x.byID[s.ID] = s, s
	if x.setWill(s, s.Will, nil); s.Host != "" {
		x.host(s.Host).sessions[s] = struct{}{}
	}
	x.setAlarm(s)
}

// setWill replaces a will, and keeps count of the memory.
func (x *Exchange) setWill(s *session, will, old *Message) {
	if old != nil {
		x.willBytes -= old.size()
	}
	if s.Will = will; will != nil {
		x.willBytes += will.size()
	}
}

var errReplaced = fault.New(fault.Replaced, "another connection has taken this client id")

func (x *Exchange) find(ref Ref) (*session, error) {
	switch s := x.sessions[ref.Client]; {
	case s != nil && s.Host != "" && s.Token == ref.Token:
		return s, nil
	case s != nil && s.Token != ref.Token:
		return nil, errReplaced
	default:
		return nil, fault.New(fault.ConsumerNotFound, "the session has ended, or was taken for disconnected")
	}
}

// Connect asks for a session.
type Connect struct {
	Ref
	Host      string
	Clean     bool
	List      bool
	Expiry    time.Duration
	Will      *Message
	WillDelay time.Duration
}

// Connected describes the session that a connection got.
type Connected struct {
	Present bool
	// Waiting says that there may be something to deliver.
	Waiting bool
	// Mailboxes has its subscriptions to those, which the exchange only stores.
	Mailboxes []Subscription
	// Filters has those of the others, if it was asked to list them.
	Filters []string
}

// Connect gives a session to a connection, and takes it from any other.
func (x *Exchange) Connect(now mailbox.Time, req *Connect) (Connected, error) {
	defer x.begin(now)()
	s := x.sessions[req.Client]
	switch {
	case s == nil && len(x.sessions) >= MaxSessions:
		return Connected{}, fault.New(fault.Overloaded, "there are already %d sessions", MaxSessions)
	case req.Will != nil && x.willBytes+req.Will.size() > maxHeldBytes:
		return Connected{}, fault.New(fault.Overloaded, "the wills of all sessions together may take %d MiB", maxHeldBytes>>20)
	case s != nil && s.Host != "":
		x.stir(s) // so that the old connection finds out
		x.disconnect(s)
	}
	if s = x.sessions[req.Client]; s != nil {
		if x.tendSession(s); req.Clean && s.owner != nil {
			x.end(s)
		}
	}
	s, present := x.sessions[req.Client]
	if !present {
		s = newSession(x.nextSerial())
		x.sessions[req.Client] = s
	}
	s.Ref, s.Host, s.Expiry, s.WillDelay, s.hungry = req.Ref, req.Host, req.Expiry, req.WillDelay, true
	for _, g := range s.shares {
		g.online++
		g.lineUp(s)
	}
	x.setWill(s, req.Will, s.Will)
	x.host(s.Host).sessions[s] = struct{}{}
	x.setAlarm(s)
	x.touch(&s.queue)

	got := Connected{Present: present, Waiting: s.Floor < s.End || len(s.shares) > 0}
	for _, filter := range slices.Sorted(maps.Keys(s.subscriptions)) {
		if _, rest := SplitShare(filter); IsMailbox(rest) {
			got.Mailboxes = append(got.Mailboxes, *s.subscriptions[filter])
		} else if req.List {
			got.Filters = append(got.Filters, filter)
		}
	}
	return got, nil
}

// Disconnect says that a connection has ended.
type Disconnect struct {
	Ref
	// Quietly discards the will, and Expiry, if set, replaces the session's.
	Quietly bool
	Expiry  *time.Duration
	// Prefixes, in place of the rest, ends every session whose client id starts with one.
	Prefixes []string
}

// Disconnect does nothing for a connection that has lost its session.
func (x *Exchange) Disconnect(now mailbox.Time, req *Disconnect) {
	defer x.begin(now)()
	s, err := x.find(req.Ref)
	if err != nil {
		x.endAll(req.Prefixes)
		return
	}
	if req.Quietly {
		x.setWill(s, nil, s.Will)
	}
	if req.Expiry != nil {
		s.Expiry = *req.Expiry
	}
	x.disconnect(s)
}

func (x *Exchange) endAll(prefixes []string) {
	for _, prefix := range prefixes {
		for client, s := range x.sessions {
			if !strings.HasPrefix(client, prefix) {
				continue
			}
			if s.Expiry = 0; s.Host == "" {
				x.end(s)
			} else {
				x.stir(s)
				x.disconnect(s)
			}
		}
	}
}

func (x *Exchange) disconnect(s *session) {
	delete(x.hosts[s.Host].sessions, s)
	s.Host, s.LeftAt, s.hungry = "", x.now, false
	x.touch(&s.queue)
	for _, g := range s.shares {
		g.online--
		x.rouse(g) // it may have been the one that was asked
	}
	x.tendSession(s)
}

func (s *session) endsAt() mailbox.Time {
	if s.Host != "" || s.Expiry == Forever {
		return mailbox.Never
	}
	return s.LeftAt.Add(s.Expiry)
}

func (s *session) willAt() mailbox.Time {
	if s.Host != "" || s.Will == nil {
		return mailbox.Never
	}
	return s.LeftAt.Add(s.WillDelay)
}

// tendSession does what has come due for s.
func (x *Exchange) tendSession(s *session) {
	switch {
	case s.endsAt() <= x.now:
		x.end(s)
		return
	case s.willAt() <= x.now:
		x.publishWill(s)
	}
	x.setAlarm(s)
}

// end deletes a session that has no connection.
func (x *Exchange) end(s *session) {
	for filter := range s.subscriptions {
		x.unsubscribe(s, filter)
	}
	x.returnLoans(s)
	for packet := range s.inbound {
		x.release(s, packet)
	}
	x.publishWill(s)
	x.alarms.Delete(alarm{s.alarmAt, s})
	delete(x.sessions, s.Client)
	x.drop(&s.queue)
}

// An alarm is the next time at which a session needs tending.
type alarm struct {
	at      mailbox.Time
	session *session
}

func (a alarm) before(b alarm) bool {
	return a.at < b.at || a.at == b.at && a.session.ID < b.session.ID
}

func (x *Exchange) setAlarm(s *session) {
	x.alarms.Delete(alarm{s.alarmAt, s})
	if s.alarmAt = min(s.endsAt(), s.willAt()); s.alarmAt != mailbox.Never {
		x.alarms.ReplaceOrInsert(alarm{s.alarmAt, s})
	}
}
