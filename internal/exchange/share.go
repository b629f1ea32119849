package exchange

import (
	"container/list"
	"maps"
	"slices"
	"strconv"

	"github.com/cubbymq/cubby/internal/codec"
)

// A share is a shared subscription. Its messages wait in its own queue, and move to a
// member's only when that has room to send them at once.
type share struct {
	queue
	Filter string // with $share/NAME
	// members has each one's place in hungry, or nil. That is the line of those who have had
	// room since they were last asked.
	members map[*session]*list.Element
	hungry  list.List
	// online counts the members that are connected.
	online int
}

func newShare(id uint64) *share {
	g := &share{members: map[*session]*list.Element{}}
	g.queue = queue{ID: id, Bounds: []uint64{0}, owner: g}
	return g
}

func (*share) kind() byte { return shareRow }

func (g *share) String() string { return strconv.Quote(g.Filter) }

func (g *share) code(c *codec.Coder) {
	g.queue.code(c)
	codec.String(c, &g.Filter)
}

func (x *Exchange) addShare(g *share) {
	x.shares[g.Filter] = g
	_, filter := SplitShare(g.Filter)
	x.routes.edit(filter, func(r *route) { r.shares = with(r.shares, g, struct{}{}) })
}

func (x *Exchange) joinShare(g *share, s *session) {
	g.members[s], s.shares = nil, append(s.shares, g)
	if s.Host != "" {
		g.online++
	}
	g.lineUp(s)
	x.rouse(g)
}

func (x *Exchange) leaveShare(g *share, s *session) {
	if place := g.members[s]; place != nil {
		g.hungry.Remove(place)
	}
	if s.Host != "" {
		g.online--
	}
	if delete(g.members, s); len(g.members) > 0 {
		x.rouse(g)
		return
	}
	delete(x.shares, g.Filter)
	_, filter := SplitShare(g.Filter)
	x.routes.edit(filter, func(r *route) { delete(r.shares, g) })
	x.drop(&g.queue)
}

// wants reports whether m is to be queued: not if every member is offline, and would get QoS 0.
func (g *share) wants(m *Message) bool {
	if g.online > 0 || m.QoS == 0 {
		return g.online > 0
	}
	for s := range g.members {
		if s.subscriptions[g.Filter].QoS > 0 {
			return true
		}
	}
	return false
}

func (g *share) lineUp(s *session) {
	if s.hungry && g.members[s] == nil {
		g.members[s] = g.hungry.PushBack(s)
	}
}

// rouse asks hungry members, in turn, to come for what is waiting.
func (x *Exchange) rouse(g *share) {
	for wanted := g.unsent(); wanted > 0 && g.hungry.Len() > 0; {
		s := g.hungry.Remove(g.hungry.Front()).(*session)
		if g.members[s] = nil; s.hungry {
			s.hungry = false
			x.stir(s)
			wanted--
		}
	}
}

// A loan is a share's message of QoS 1 that a member has not acknowledged. It goes back if
// the member's session ends (MQTT 5, 4.8.2).
type loan struct {
	Offset uint64 // in the session's queue
	Share  string
	Message
}

func (l *loan) code(c *codec.Coder) {
	codec.Uint(c, &l.Offset)
	codec.String(c, &l.Share)
	l.Message.code(c)
}

func (x *Exchange) addLoan(s *session, l loan) {
	s.loans = with(s.loans, l.Offset, l)
	x.loanBytes += l.size()
}

func (x *Exchange) endLoan(s *session, offset uint64) {
	if l, ok := s.loans[offset]; ok {
		delete(s.loans, offset)
		x.loanBytes -= l.size()
		x.rows.Put(rowKey(loanRow, s.ID, offset), nil)
	}
}

func (x *Exchange) returnLoans(s *session) {
	for _, offset := range slices.Sorted(maps.Keys(s.loans)) {
		if l := s.loans[offset]; x.shares[l.Share] != nil {
			g := x.shares[l.Share]
			x.enqueue(&g.queue, &Entry{Message: l.Message})
			x.rouse(g)
			x.totals.Abandoned-- // the session is about to count it
		}
		x.endLoan(s, offset)
	}
}

// borrow moves a member's part of what is waiting, up to most, to its own queue.
func (x *Exchange) borrow(s *session, g *share, most int, chunks Chunks) error {
	sub, bytes := s.subscriptions[g.Filter], 0
	most = min(most, (g.unsent()+len(g.members)-1)/len(g.members))
	defer x.trim(&g.queue)
	return x.walk(&g.queue, g.Next, chunks, func(offset uint64, waiting *Entry) bool {
		if most == 0 || bytes >= maxTradeBytes || len(s.loans) > 0 && x.loanBytes > maxHeldBytes {
			return false
		}
		x.pass(&g.queue, waiting)
		x.mark(&g.queue, offset, Settled)
		e := sub.entry(&waiting.Message)
		if e.QoS == 1 {
			l := loan{s.End, g.Filter, waiting.Message}
			l.Content = slices.Clone(l.Content) // lets go of the chunk
			x.addLoan(s, l)
			x.rows.Put(rowKey(loanRow, s.ID, l.Offset), codec.Encode(l.code))
		}
		x.enqueue(&s.queue, &e)
		most, bytes = most-1, bytes+e.size()
		return true
	})
}
