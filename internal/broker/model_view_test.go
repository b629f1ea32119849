package broker_test

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A view is what one group has done with each message of one mailbox.
type view struct {
	box   *box
	group *group
	of    map[*message]*progress
	stop  *message // the latest supersede that applies to the group
	// reached is the highest offset delivered since the last rewind.
	reached uint64
}

type progress struct {
	*message
	settled bool
	paid    int       // attempts used up
	retryAt time.Time // zero unless it was nacked
	latest  *lease    // the delivery whose receipt works
	lease   *lease    // latest, while it is in flight
}

type lease struct {
	view     *view
	progress *progress
	receipt  string
	holder   *consumer
	attempt  int
	period   time.Duration
	since    time.Time
	until    time.Time
	paid     bool
	lapsed   bool
	acked    bool
}

func (b *box) viewFor(g *group) *view {
	if v := b.views[g.name]; v != nil {
		return v
	}
	v := &view{box: b, group: g, of: map[*message]*progress{}, stop: b.stopAll}
	for _, msg := range b.messages {
		v.admit(msg)
		switch {
		case v.superseded(msg):
			v.passOver(v.of[msg])
		case msg.sequence < g.skipFirst:
			v.of[msg].settle()
			g.skipped.add(true, true)
		}
	}
	b.views[g.name] = v
	return v
}

func (v *view) admit(msg *message) {
	v.of[msg] = &progress{message: msg, settled: !v.addressed(msg)}
}

func (v *view) addressed(msg *message) bool {
	return msg.audience == "" || msg.audience == v.group.name
}

func (v *view) superseded(msg *message) bool { return v.stop != nil && msg.offset < v.stop.offset }

func (v *view) where(match func(*progress) bool) []*progress {
	var found []*progress
	for _, msg := range v.box.messages {
		if match(v.of[msg]) {
			found = append(found, v.of[msg])
		}
	}
	return found
}

func (v *view) open() []*progress { return v.where(func(p *progress) bool { return !p.settled }) }

func (v *view) inFlight() []*progress {
	return v.where(func(p *progress) bool { return p.lease != nil })
}

// mayCount reports whether msg is another group's control message that this
// group may not have got past yet.
func (v *view) mayCount(msg *message) bool {
	return !v.addressed(msg) && !v.superseded(msg) && msg.offset >= v.reached
}

func (v *view) foreign() int {
	return len(v.where(func(p *progress) bool { return v.mayCount(p.message) }))
}

func (v *view) holder() *consumer {
	if flying := v.inFlight(); len(flying) > 0 {
		return flying[0].lease.holder
	}
	return nil
}

func (v *view) state() broker.CursorState {
	open := v.open()
	switch {
	case len(open) == 0:
		return broker.Idle
	case v.holder() != nil:
		return broker.InFlight
	case time.Now().Before(open[0].retryAt):
		return broker.Retrying
	default:
		return broker.Ready
	}
}

// offer returns what c may be given now: a control message, or ordinary ones.
func (v *view) offer(c *consumer) (control *progress, ordinary []*progress) {
	subscribed := c.wants(v.box.name) || c.wants(broker.Wildcard) && !v.group.hasNamedSubscriber(v.box.name)
	if holder := v.holder(); holder != c && (holder != nil || !subscribed) {
		return nil, nil
	}
	if p := v.of[v.stop]; p != nil && !p.settled {
		if p.lease != nil || time.Now().Before(p.retryAt) {
			return nil, nil
		}
		return p, nil
	}
	room := v.group.settings.Window
	if c.push {
		room = 1
	}
	room -= len(v.inFlight())
	for _, p := range v.open() {
		if !subscribed || v.superseded(p.message) || time.Now().Before(p.retryAt) {
			break
		}
		if p.lease == nil && len(ordinary) < room {
			ordinary = append(ordinary, p)
		}
	}
	return nil, ordinary
}

func (v *view) deliver(p *progress, c *consumer, period time.Duration) *lease {
	l := &lease{view: v, progress: p, holder: c, attempt: p.paid + 1, period: period, since: time.Now(), until: time.Now().Add(period)}
	p.latest, p.lease, p.retryAt = l, l, time.Time{}
	v.reached = max(v.reached, p.offset)
	v.group.stats.Delivered++
	v.group.stats.WaitedMicroseconds += time.Since(p.sentAt).Microseconds()
	return l
}

// renewed reports whether the broker keeps l from lapsing.
func (l *lease) renewed() bool { return l.holder.push && !l.view.superseded(l.progress.message) }

func (l *lease) works() bool { return l.progress.latest == l }

func (p *progress) settle() { p.settled, p.latest, p.lease = true, nil, nil }

// supersede makes stop the boundary.
func (v *view) supersede(stop *message) (skipped int, inFlight []string) {
	v.group.superseded.most += int64(v.foreign())
	for _, p := range v.open() {
		switch {
		case p.message == stop:
		case p.lease == nil:
			v.passOver(p)
			skipped++
		default:
			if p.lease.renewed() {
				p.lease.until = time.Now().Add(p.lease.period)
			}
			inFlight = append(inFlight, p.request.ID)
		}
	}
	v.stop = stop
	return skipped, inFlight
}

// takeBack ends a lease at no cost. A superseded message is not tried again.
func (v *view) takeBack(p *progress) {
	p.lease = nil
	if v.superseded(p.message) {
		v.passOver(p)
	}
}

func (v *view) passOver(p *progress) {
	p.settle()
	v.group.superseded.add(true, true)
}

// fail is a nack, a suspend or a lapse.
func (v *view) fail(l *lease, pays bool, delay time.Duration) {
	p := l.progress
	l.lapsed = false
	for _, later := range v.inFlight() {
		if later.offset > p.offset && !later.control {
			v.takeBack(later)
		}
	}
	v.takeBack(p)
	p.retryAt = time.Now().Add(delay)
	if pays && !l.paid {
		l.paid = true
		p.paid++
	}
	if !p.settled && p.paid >= v.group.settings.MaxAttempts {
		v.deadLetter(p, p.paid)
	}
}

// mayExtend allows a lease that has lapsed to be taken back only if that keeps
// the messages in order and with one consumer.
func (v *view) mayExtend(l *lease) bool {
	return l.progress.lease == l || l.lapsed && !slices.ContainsFunc(v.open(), func(p *progress) bool {
		return p.offset < l.progress.offset && (p.lease == nil || p.lease.holder != l.holder)
	})
}

// extend refunds the attempt of a lease that it takes back, and brings back a
// holder that had left.
func (v *view) extend(l *lease) {
	p := l.progress
	if l.paid {
		l.paid = false
		p.paid--
	}
	p.lease, p.retryAt, l.until = l, time.Time{}, time.Now().Add(l.period)
	l.lapsed, l.holder.present = false, true
}

func (v *view) backoff(attempt int) time.Duration {
	delays := v.group.settings.Backoff
	return delays[min(attempt, len(delays))-1]
}

func (v *view) deadLetter(p *progress, attempts int) {
	p.settle()
	v.group.dead = append(v.group.dead, deadLetter{v.box.name, p.offset, p.request.ID, attempts})
	v.group.stats.DeadLettered++
}

// lapse ends the lease that ran out first, and reports whether there was one.
func (v *view) lapse() bool {
	flying := slices.DeleteFunc(v.inFlight(), func(p *progress) bool {
		return p.lease.renewed() || p.lease.until.After(time.Now())
	})
	if len(flying) == 0 {
		return false
	}
	before := collect(v.inFlight(), func(p *progress) *lease { return p.lease })
	v.fail(slices.MinFunc(flying, func(a, b *progress) int { return a.lease.until.Compare(b.lease.until) }).lease, true, 0)
	for _, l := range before {
		l.lapsed = l.progress.lease == nil
	}
	v.group.stats.Lapsed++
	return true
}

func (v *view) voidReceipts() {
	for _, p := range v.of {
		p.latest, p.lease = nil, nil
	}
}

func (v *view) rewind(to mailbox.Position) {
	target := v.box.resolve(to)
	v.voidReceipts()
	for msg, p := range v.of {
		if !p.settled && v.superseded(msg) {
			v.passOver(p)
		}
		if msg.offset < target && msg != v.stop {
			v.group.skipped.add(!p.settled, !p.settled || v.mayCount(msg))
		}
		settled := msg.offset < target || v.superseded(msg) || !v.addressed(msg)
		if msg == v.stop {
			settled = p.settled
		}
		v.of[msg] = &progress{message: msg, settled: settled}
	}
	v.reached = 0
}

func (b *box) resolve(to mailbox.Position) uint64 {
	switch to.Kind {
	case mailbox.AtOldest:
		return b.first()
	case mailbox.AtOffset:
		return to.N
	case mailbox.AtLast:
		return b.end - min(to.N, b.end)
	case mailbox.AtTime:
		for _, msg := range b.messages {
			if !msg.sentAt.Before(to.Time) {
				return msg.offset
			}
		}
	}
	return b.end
}
