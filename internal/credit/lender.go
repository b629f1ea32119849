package credit

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// maxLoans is how many loans one bid may have open.
	maxLoans = 256
	// maxStreamLoans is how many a stream may, for ordinary messages. They share its bytes.
	maxStreamLoans = 8
	// sharingStreams is how many streams are lent to together, so that they share a burst.
	sharingStreams = 8
	// coolOff is how long a bid goes last after it kept a poll waiting in vain.
	coolOff = time.Second
)

// A Lender is a home's side of one connection to a branch.
type Lender struct {
	pool *Pool
	// wake asks for a call of Orders. It is called with the pool locked.
	wake          func()
	woken, closed bool

	accounts map[string]*account
	bids     map[Board]*bid
	loans    map[uint64]*lending
	lastLoan uint64

	// What the next orders are made from.
	due     []*bid
	changed map[*Consumer]bool
	recalls []uint64
}

// A bid is an offer that is made for a whole branch.
type bid struct {
	Offer
	// asked is the time that the branch gave, which counts unless the bid is cooling off.
	asked   mailbox.Time
	cooling *time.Timer
	// The branch does not say how much work it has. So allowed, which limits open,
	// grows with each loan that it fills, and falls back to one with any other.
	open, allowed int
}

// A lending is a loan that has not been repaid.
type lending struct {
	id     uint64
	lender *Lender
	poll   *Poll
	bid    *bid
	room   int
	// Once it is closed, it has owed claims, in the poll's slots from first on.
	closed      bool
	first, owed int
}

// Lend returns a lender, for a branch that has told it nothing yet.
func (p *Pool) Lend(wake func()) *Lender {
	return &Lender{
		pool: p, wake: wake,
		accounts: map[string]*account{}, bids: map[Board]*bid{}, loans: map[uint64]*lending{}, changed: map[*Consumer]bool{},
	}
}

func (l *Lender) stir() {
	if !l.woken {
		l.woken = true
		l.wake()
	}
}

// isFullyLent reports whether q must wait for a loan to close before it makes another.
// A poll has one at a time, since a control message travels alone.
func (q *Poll) isFullyLent() bool {
	return len(q.loans) >= maxStreamLoans || len(q.loans) > 0 && !q.Streams
}

// Orders lends to the bids whose turn it is, and returns what the branch has to hear.
func (l *Lender) Orders() (orders Orders) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(l.due) > 0 && !l.closed {
		due := l.due
		l.due = nil
		for _, b := range due {
			orders.Loans = l.lendTo(b, orders.Loans)
		}
		p.advance()
	}
	for c := range l.changed {
		traits := c.traits()
		c.accounts[l].told, orders.Traits = &traits, append(orders.Traits, traits)
	}
	clear(l.changed)
	orders.Recalls, l.recalls, l.woken = l.recalls, nil, false
	return orders
}

func (l *Lender) lendTo(b *bid, loans []Loan) []Loan {
	p := l.pool
	for allowed := b.allowed; b.posted && b.open < allowed; {
		q := p.pollForBid(b)
		if q == nil {
			break
		}
		loan := Loan{Traits: q.Consumer.traits(), Request: q.Request, Bytes: max(maxPollBytes-q.bytes, 1), Control: q.Streams || q.isEmpty()}
		loan.Request.Max, loan.Until = max(p.room(q), 0), p.rivalry(q, &b.Offer)
		if q.Streams {
			rivals := len(*p.boardOf(&b.Offer))
			loan.Request.Max, loan.Bytes = (loan.Request.Max+rivals-1)/rivals, loan.Bytes/maxStreamLoans+1
			if p.rotate(q); b.consumer == nil && b.class == mailbox.OrdinaryWork && b.open == 0 {
				allowed = max(allowed, min(len(q.listed.open), sharingStreams))
			}
		}
		if b.class == mailbox.ControlWork { // if it has none after all, another node may
			loan.Request.Max = 0
		}
		l.lastLoan++
		lent := &lending{id: l.lastLoan, lender: l, poll: q, bid: b, room: loan.Request.Max}
		loan.ID, l.loans[lent.id], q.loans = lent.id, lent, append(q.loans, lent)
		q.Consumer.lent += lent.room
		q.Consumer.users++
		b.open++
		b.prefer = "" // the next message has its own wish
		loans = append(loans, loan)
		p.serve(q)
	}
	return loans
}

// pollForBid does not leave a poll that woke b to wait behind one that is for another
// bid, which may take a round trip to come.
func (p *Pool) pollForBid(b *bid) *Poll {
	b.turn = 0
	if q := p.nextPoll(&b.Offer); q != nil {
		return q
	}
	for _, q := range p.served {
		if b.woken = p.best(q) == &b.Offer; b.woken {
			return q
		}
	}
	return nil
}

// rivalry returns the time beyond which work is of a lower priority than some that
// another than o has for q.
func (p *Pool) rivalry(q *Poll, o *Offer) mailbox.Time {
	boards := []*board{&q.Consumer.offers}
	if q.listed != nil {
		boards = append(boards, &q.listed.offers, &p.sorting)
	}
	until := mailbox.Never
	for _, b := range boards {
		for _, other := range b[mailbox.OrdinaryWork] {
			if other != o && other.since < mailbox.Never-PriorityStep {
				until = min(until, other.since+PriorityStep/2)
			}
		}
	}
	return until
}

func (lent *lending) recall() {
	lent.lender.recalls = append(lent.lender.recalls, lent.id)
	lent.lender.stir()
}

// Apply takes in a statement.
func (l *Lender) Apply(s *Statement, now mailbox.Time) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.closed {
		return
	}
	for i := range s.Accounts {
		l.enter(&s.Accounts[i], now)
	}
	for i := range s.Bids {
		l.takeBid(&s.Bids[i])
	}
	for _, closing := range s.Closed {
		l.close(l.loans[closing.Loan], closing)
	}
	for i := range s.Repaid {
		r := &s.Repaid[i]
		l.repay(l.loans[r.Loan], r.Slot, &r.Handout, r.Refusal.Err())
	}
	for _, r := range s.Revoked {
		if c := p.consumers[r.Consumer]; c != nil {
			c.noteRevocation(r.Revocation)
		}
	}
	p.advance()
}

func (l *Lender) takeBid(news *Bid) {
	b := l.bids[news.Board]
	if !news.Posted {
		if b != nil {
			l.pool.retract(&b.Offer)
			delete(l.bids, news.Board)
		}
		return
	}
	if b == nil {
		b = &bid{Offer: Offer{class: news.Class, lane: news.Lane}, allowed: 1}
		if a := l.accounts[news.Consumer]; a != nil {
			b.consumer = a.consumer
		}
		b.wake = func() { l.schedule(b) }
		l.bids[news.Board] = b
	}
	b.asked, b.prefer = news.Since, news.Prefer
	l.repost(b)
}

func (l *Lender) repost(b *bid) {
	since := b.asked
	if b.cooling != nil {
		since = mailbox.Never
	}
	l.pool.post(&b.Offer, since)
	if q := l.pool.pollFor(&b.Offer); q != nil {
		l.pool.serve(q) // so that it does not give up before the loan is made
		b.woken = true
		l.schedule(b)
	}
}

func (l *Lender) schedule(b *bid) {
	if b.open < b.allowed {
		l.due = append(l.due, b)
		l.stir()
	}
}

func (l *Lender) close(lent *lending, closing Closing) {
	p, q, b := l.pool, lent.poll, lent.bid
	q.loans = slices.DeleteFunc(q.loans, func(other *lending) bool { return other == lent })
	q.Consumer.lent -= lent.room
	lent.closed, lent.first, lent.owed = true, q.claimed, closing.Claimed
	q.claimed += closing.Claimed
	q.bytes += closing.Bytes
	if !q.Streams {
		q.handouts = append(q.handouts, make([]mailbox.Handout, closing.Claimed)...)
	}
	switch {
	case q.sealed:
		q.signal()
		q.finish()
	case q.Streams && closing.Claimed > 0:
		p.rotate(q)
	case closing.Claimed > 0:
		p.proceed(q, closing.Control)
	}
	p.review(q.Consumer)
	l.settle(lent)

	if b.open--; closing.Claimed > 0 && (closing.Control || closing.Claimed == lent.room) {
		b.allowed = min(2*b.allowed, maxLoans)
	} else {
		b.allowed = 1
	}
	if closing.Expired && closing.Claimed == 0 && b.cooling == nil {
		b.cooling = time.AfterFunc(coolOff, func() { l.warm(b) })
	}
	if b.posted {
		l.repost(b)
	}
}

func (l *Lender) warm(b *bid) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if b.cooling = nil; b.posted {
		l.repost(b)
		l.pool.advance()
	}
}

func (l *Lender) repay(lent *lending, slot int, handout *mailbox.Handout, err error) {
	Claim{lent.poll, lent.first + slot}.fill(handout, err)
	lent.owed--
	l.settle(lent)
}

func (l *Lender) settle(lent *lending) {
	if lent.owed == 0 {
		delete(l.loans, lent.id)
		lent.poll.Consumer.letGo()
	}
}

// HasLoans reports whether a poll is waiting for the branch.
func (l *Lender) HasLoans() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return len(l.loans) > 0
}

// Close forgets the branch. Each poll that it had a loan from fails with cause, since
// it may have leases that will never arrive.
func (l *Lender) Close(cause error, now mailbox.Time) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.closed = true
	for key := range l.bids {
		l.takeBid(&Bid{Board: key})
	}
	for _, lent := range l.loans {
		q := lent.poll
		q.err = cause
		if p.seal(q); !lent.closed {
			l.close(lent, Closing{})
		}
		for lent.owed > 0 {
			l.repay(lent, 0, nil, cause)
		}
	}
	for name, a := range l.accounts {
		last := Account{Consumer: name, Gone: true, Touched: a.leases > 0} // as for [Consumer.Part]
		if a.consumer.push {
			last.Touched, last.Parted = false, a.ordinary
		}
		l.enter(&last, now)
	}
	p.advance()
}
