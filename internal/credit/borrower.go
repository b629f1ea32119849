package credit

import (
	"maps"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// loanTerm bounds how long a shard that is sorting or loading keeps a poll from
// the other nodes.
const loanTerm = 250 * time.Millisecond

// A branch is the part of a pool that speaks to its home. Its methods do nothing for
// the nil branch, or while there is nobody to tell.
type branch struct{ borrower *Borrower }

// NewBranch returns a pool for the shards of one node of a cluster. They get no room
// until it has a [Borrower].
func NewBranch() *Pool {
	p := NewPool()
	p.branch = &branch{}
	return p
}

// A Borrower is a branch's side of one connection to its home.
type Borrower struct {
	pool *Pool
	// wake asks for a call of Statement. It is called with the pool locked.
	wake  func()
	woken bool

	changes map[string]*change
	boards  map[Board]bool
	next    Statement
	// known has the consumers that the home has an account of.
	known map[string]bool
	debts map[uint64]*debt
}

// A change says what of an account the next statement must have.
type change struct {
	seats, touched bool
	parted         int
	polls          map[uint64]bool
}

// A debt is a loan that the branch is using.
type debt struct {
	Loan
	borrower *Borrower
	poll     *Poll
	timer    *time.Timer
	expired  bool
}

// Borrow replaces the pool's borrower. Its first statement has all that the pool knows.
func (p *Pool) Borrow(wake func()) *Borrower {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before := p.branch.borrower; before != nil {
		before.close()
	}
	b := &Borrower{pool: p, wake: wake, changes: map[string]*change{}, boards: map[Board]bool{}, known: map[string]bool{}, debts: map[uint64]*debt{}}
	p.branch.borrower = b
	boards := []*board{&p.sorting}
	for _, l := range p.lanes {
		boards = append(boards, &l.offers)
	}
	for _, c := range p.consumers {
		change := p.branch.note(c)
		change.seats, boards = true, append(boards, &c.offers)
		for id := range c.polled {
			change.polls[id] = true
		}
	}
	for _, classes := range boards {
		for class := range mailbox.Classes {
			if o := classes.oldest(class, nil); o != nil {
				p.branch.noteOffer(o)
			}
		}
	}
	return b
}

// Close ends the connection's loans.
func (b *Borrower) Close() {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	b.close()
}

func (b *Borrower) close() {
	if p := b.pool; p.branch.borrower == b {
		for _, d := range b.debts {
			p.seal(d.poll)
		}
		p.branch.borrower = nil
		p.advance()
	}
}

func (b *Borrower) stir() {
	if !b.woken && b.pool.branch.borrower == b {
		b.woken = true
		b.wake()
	}
}

func (br *branch) note(c *Consumer) *change {
	if br == nil || br.borrower == nil {
		return nil
	}
	b := br.borrower
	if b.changes[c.Name] == nil {
		b.changes[c.Name] = &change{polls: map[uint64]bool{}}
		b.stir()
	}
	return b.changes[c.Name]
}

func (br *branch) noteGone(c *Consumer) {
	if br != nil && br.borrower != nil && br.borrower.known[c.Name] {
		br.note(c)
	}
}

func (br *branch) noteOffer(o *Offer) {
	if br == nil || br.borrower == nil {
		return
	}
	key := Board{Class: o.class, Lane: o.lane}
	if o.consumer != nil {
		key.Consumer = o.consumer.Name
	}
	br.borrower.boards[key] = true
	br.borrower.stir()
}

func (br *branch) noteRevocation(c *Consumer, r mailbox.Revocation) {
	if br != nil && br.borrower != nil {
		br.borrower.next.Revoked = append(br.borrower.next.Revoked, Revoked{c.Name, r})
		br.borrower.stir()
	}
}

// Statement returns what has changed since the last one.
func (b *Borrower) Statement(now mailbox.Time) Statement {
	p := b.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	s := b.next
	for name, change := range b.changes {
		s.Accounts = append(s.Accounts, b.account(name, change))
	}
	for key := range b.boards {
		s.Bids = append(s.Bids, p.bid(key))
	}
	clear(b.changes)
	clear(b.boards)
	b.next, b.woken = Statement{}, false
	p.forgetIdleLanes(now)
	return s
}

func (b *Borrower) account(name string, change *change) Account {
	c := b.pool.consumers[name]
	if c == nil {
		delete(b.known, name)
		return Account{Consumer: name, Gone: true, Touched: change.touched, Parted: change.parted}
	}
	b.known[name] = true
	a := Account{Consumer: name, Lane: c.lane, Push: c.push, Touched: change.touched, Leases: c.leases, Ordinary: c.ordinary, Parted: change.parted}
	if len(change.polls) > 0 {
		a.Polled = make(map[uint64]int, len(change.polls))
		for id := range change.polls {
			a.Polled[id] = c.polled[id]
		}
	}
	if change.seats {
		a.Seats = map[int]Seat{}
		maps.Copy(a.Seats, c.seats)
	}
	return a
}

func (p *Pool) bid(key Board) Bid {
	like := Offer{class: key.Class, consumer: p.consumers[key.Consumer], lane: key.Lane}
	if key.Consumer != "" && like.consumer == nil {
		return Bid{Board: key}
	}
	bid := Bid{Board: key}
	for _, o := range *p.boardOf(&like) {
		if !bid.Posted || o.since < bid.Since {
			bid.Posted, bid.Since, bid.Prefer = true, o.since, o.prefer
		}
	}
	return bid
}

// Obey carries out orders. It returns the consumers that hold leases and have turned
// out to take every mailbox, so that the shards may have more for them.
func (b *Borrower) Obey(orders *Orders, now mailbox.Time) (widened []string) {
	p := b.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.branch.borrower != b {
		return nil
	}
	adopt := func(c *Consumer, t Traits) {
		if t.Wildcard && !p.isWildcard(c) && c.leases > 0 {
			widened = append(widened, c.Name)
		}
		c.hasCalled, c.lane = true, t.Lane
		c.setWildcard(t.Wildcard)
	}
	for _, loan := range orders.Loans {
		c := p.use(loan.Consumer, now)
		adopt(c, loan.Traits)
		b.open(c, loan)
	}
	for _, t := range orders.Traits { // they are newer than those of the loans
		if c := p.consumers[t.Consumer]; c != nil {
			adopt(c, t)
		}
	}
	for _, id := range orders.Recalls {
		if d := b.debts[id]; d != nil {
			p.seal(d.poll)
		}
	}
	p.advance()
	return widened
}

func (b *Borrower) open(c *Consumer, loan Loan) {
	p, d := b.pool, &debt{Loan: loan, borrower: b}
	q := &Poll{Request: loan.Request, Consumer: c, Lane: c.laneOrDefault(), bytes: maxPollBytes - loan.Bytes, done: make(chan struct{}), debt: d}
	q.Waits, q.Streams = false, false
	c.push, c.polls = q.Push, append(c.polls, q)
	d.poll, b.debts[d.ID] = q, d
	d.timer = time.AfterFunc(loanTerm, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		d.expired = true
		p.seal(q)
		p.advance()
	})
	p.list(q, p.isWildcard(c))
	p.serve(q)
}

// close is called when the debt's poll is sealed.
func (d *debt) close() {
	b, q := d.borrower, d.poll
	d.timer.Stop()
	delete(b.debts, d.ID)
	b.next.Closed = append(b.next.Closed, Closing{d.ID, q.claimed, q.bytes - (maxPollBytes - d.Bytes), q.control, d.expired})
	b.stir()
	if q.claimed == 0 {
		q.Consumer.letGo()
	}
}

// repay also closes the loan: it has been open for a whole sync, and the poll is waiting.
func (d *debt) repay(slot int, handout *mailbox.Handout, err error) {
	b, q := d.borrower, d.poll
	if !q.sealed {
		b.pool.seal(q)
		b.pool.advance()
	}
	b.next.Repaid = append(b.next.Repaid, Repayment{d.ID, slot, *handout, fault.Flatten(err)})
	b.stir()
	if q.arrived+1 == q.claimed {
		q.Consumer.letGo()
	}
}
