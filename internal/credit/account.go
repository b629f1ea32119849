package credit

import (
	"maps"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// An account is a home's copy of what one branch knows of a consumer.
type account struct {
	consumer         *Consumer
	leases, ordinary int
	polled           map[uint64]int
	seats            map[int]Seat
	// told is what the branch has been told of the consumer, or nil.
	told *Traits
}

// enter brings an account up to date.
func (l *Lender) enter(news *Account, now mailbox.Time) {
	a := l.accounts[news.Consumer]
	if a == nil && !news.Gone {
		a = &account{consumer: l.pool.use(news.Consumer, now), polled: map[uint64]int{}}
		if l.accounts[news.Consumer] = a; a.consumer.accounts == nil {
			a.consumer.accounts = map[*Lender]*account{}
		}
		a.consumer.accounts[l] = a
		l.reconsider(a.consumer)
	}
	if c := l.pool.consumers[news.Consumer]; c != nil {
		if news.Touched {
			c.touch(now)
		}
		if news.Parted > 0 {
			c.parted, l.pool.parted = c.parted+news.Parted, append(l.pool.parted, c)
		}
	}
	switch {
	case a == nil:
	case news.Gone:
		l.closeAccount(a)
	default:
		c := a.consumer
		if c.push = c.push || news.Push && !c.hasCalled; c.lane == "" || len(news.Seats) > 0 {
			c.restoreLane(news.Lane)
		}
		a.update(news)
	}
}

func (a *account) update(news *Account) {
	c := a.consumer
	c.leases += news.Leases - a.leases
	c.ordinary += news.Ordinary - a.ordinary
	a.leases, a.ordinary = news.Leases, news.Ordinary
	for id, n := range news.Polled {
		c.countPolled(id, n-a.polled[id])
		if a.polled[id] = n; n == 0 {
			delete(a.polled, id)
		}
	}
	if news.Seats != nil {
		// The end of a wildcard is not taken from here, since its shard may just be moving.
		widens := HasWildcard(news.Seats) && !HasWildcard(a.seats) && c.lastSeen != 0
		a.seats, c.seats = news.Seats, map[int]Seat{}
		for _, other := range c.accounts {
			maps.Copy(c.seats, other.seats)
		}
		c.setWildcard(c.wildcard || widens)
	}
	c.pool.review(c)
}

// HasParted reports whether some consumer's room is held back for a shard that is moving.
func (p *Pool) HasParted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.parted) > 0
}

// ForgetParted gives that room back, once the shards' new nodes have reported its leases.
func (p *Pool) ForgetParted() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.parted {
		c.parted = 0
		p.review(c)
	}
	p.parted = nil
	p.advance()
}

// HasWildcard reports whether a consumer's seats subscribe it to every mailbox.
func HasWildcard(seats map[int]Seat) bool {
	for _, seat := range seats {
		if seat.Wildcard {
			return true
		}
	}
	return false
}

func (l *Lender) closeAccount(a *account) {
	c, none := a.consumer, Account{Seats: map[int]Seat{}, Polled: map[uint64]int{}}
	for id := range a.polled {
		none.Polled[id] = 0
	}
	a.update(&none)
	for class := range mailbox.Classes {
		l.takeBid(&Bid{Board: Board{Class: class, Consumer: c.Name}})
	}
	delete(l.accounts, c.Name)
	delete(l.changed, c)
	delete(c.accounts, l)
	c.letGo()
}

// reconsider is for a consumer whose traits may have changed.
func (l *Lender) reconsider(c *Consumer) {
	if told := c.accounts[l].told; told == nil || *told != c.traits() {
		l.changed[c] = true
		l.stir()
	}
}

func (c *Consumer) traits() Traits { return Traits{c.Name, c.lane, c.pool.isWildcard(c)} }
