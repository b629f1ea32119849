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
	floor uint64   // the highest boundary of those
}

type progress struct {
	*message
	settled bool
	fate    broker.Status // once it is settled
	// begun says that it is a control message, or has been delivered since the last rewind.
	begun bool
	// unnoticed says that it has expired, and the broker may not have found that out. If another
	// rule then passes over it, that is its rival fate.
	unnoticed bool
	rival     broker.Status
	paid      int       // attempts used up
	retryAt   time.Time // zero unless it was nacked
	latest    *lease    // the delivery whose receipt works
	lease     *lease    // latest, while it is in flight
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
	if b.views[g.name] == nil {
		b.views[g.name] = b.newView(g)
	}
	return b.views[g.name]
}

// newView is that of a group that comes now. Of the control messages that it misses, it
// counts only those that its own start skips.
func (b *box) newView(g *group) *view {
	v := &view{box: b, group: g, of: map[*message]*progress{}, stop: b.stopAll, floor: b.floor}
	for _, msg := range b.messages {
		v.admit(msg)
		switch p := v.of[msg]; {
		case p.settled:
		case v.superseded(msg):
			p.settle(broker.StatusSuperseded)
			g.superseded.add(!msg.control, !msg.control)
		case msg.isSteer() && !slices.Contains(b.steers, msg):
			p.settle(broker.StatusSkipped)
		case msg.sequence < g.skipFirst:
			p.settle(broker.StatusSkipped)
			g.skipped.add(true, true)
		}
	}
	v.expire()
	return v
}

func (v *view) admit(msg *message) {
	v.of[msg] = &progress{message: msg, settled: !v.addressed(msg) || msg.withdrawn, begun: msg.control}
}

func (v *view) addressed(msg *message) bool {
	return msg.audience == "" || msg.audience == v.group.name
}

func (v *view) superseded(msg *message) bool {
	if msg.control {
		return v.stop != nil && msg.offset < v.stop.offset
	}
	return msg.offset < v.floor
}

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

// head is the first message that the group has begun on, or else the first to come, or nil.
func (v *view) head() *progress {
	if open := v.open(); len(open) > 0 {
		return open[max(slices.IndexFunc(open, func(p *progress) bool { return p.begun }), 0)]
	}
	return nil
}

func (v *view) holder() *consumer {
	if flying := v.inFlight(); len(flying) > 0 {
		return flying[0].lease.holder
	}
	return nil
}

func (v *view) state() broker.CursorState {
	switch control, ordinary := v.next(1); {
	case len(v.open()) == 0:
		return broker.Idle
	case v.holder() != nil:
		return broker.InFlight
	case control == nil && ordinary == nil:
		return broker.Retrying
	default:
		return broker.Ready
	}
}

func (p *progress) ready() bool { return p.lease == nil && !time.Now().Before(p.retryAt) }

// next returns what may go out now: a control message, or ordinary ones.
func (v *view) next(window int) (control *progress, ordinary []*progress) {
	open := v.open()
	if p := v.of[v.stop]; p != nil && !p.settled {
		if !p.ready() {
			return nil, nil
		}
		return p, nil
	}
	if slices.ContainsFunc(open, func(p *progress) bool { return v.superseded(p.message) }) {
		return nil, nil
	}
	if steer := slices.IndexFunc(open, func(p *progress) bool { return p.control }); steer >= 0 {
		if open[steer].ready() {
			return open[steer], nil
		}
		open = open[:steer]
	}
	for _, p := range open[:min(window, len(open))] {
		if time.Now().Before(p.retryAt) {
			break
		}
		if p.lease == nil {
			ordinary = append(ordinary, p)
		}
	}
	return nil, ordinary
}

// offer is the part of that which c may be given.
func (v *view) offer(c *consumer) (control *progress, ordinary []*progress) {
	subscribed := c.wants(v.box.name) || c.wants(broker.Wildcard) && !v.group.hasNamedSubscriber(v.box.name)
	switch holder := v.holder(); {
	case holder != c && (holder != nil || !subscribed):
		return nil, nil
	case !subscribed:
		return v.next(0)
	case c.push:
		return v.next(1)
	default:
		return v.next(v.group.settings.Window)
	}
}

func (v *view) deliver(p *progress, c *consumer, period time.Duration) *lease {
	l := &lease{view: v, progress: p, holder: c, attempt: p.paid + 1, period: period, since: time.Now(), until: time.Now().Add(period)}
	p.latest, p.lease, p.retryAt = l, l, time.Time{}
	if p.begun = true; !p.control {
		v.notice(func(earlier *progress) bool { return earlier.offset < p.offset })
	}
	v.group.stats.Delivered++
	v.group.stats.WaitedMicroseconds += time.Since(p.sentAt).Microseconds()
	return l
}

// renewed reports whether the broker keeps l from lapsing.
func (l *lease) renewed() bool { return l.holder.push && !l.view.superseded(l.progress.message) }

func (l *lease) works() bool { return l.progress.latest == l }

func (p *progress) settle(fate broker.Status) {
	p.settled, p.fate, p.latest, p.lease = true, fate, nil, nil
}

// supersede cancels what is below the boundary of stop, and every earlier control message.
func (v *view) supersede(stop *message) (skipped tally, inFlight []string) {
	for _, p := range v.where(func(p *progress) bool { return p.message != stop && (p.control || p.offset < stop.boundary()) }) {
		switch {
		case p.unnoticed:
			p.overtake(broker.StatusSuperseded, &v.group.superseded)
			skipped.add(false, true)
		case p.settled:
		case p.lease == nil:
			v.passOver(p)
			skipped.add(true, true)
		default:
			if p.lease.renewed() {
				p.lease.until = time.Now().Add(p.lease.period)
			}
			inFlight = append(inFlight, p.request.ID)
		}
	}
	v.stop, v.floor = stop, max(v.floor, stop.boundary())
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
	p.settle(broker.StatusSuperseded)
	v.group.superseded.add(true, true)
}

// fail is a nack, a suspend or a lapse.
func (v *view) fail(l *lease, pays bool, delay time.Duration) {
	p := l.progress
	l.lapsed = false
	for _, later := range v.inFlight() {
		if later.offset > p.offset && !later.control && v.superseded(later.message) == v.superseded(p.message) {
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
		if p.lease != nil {
			return p.lease.holder != l.holder
		}
		return p.offset < l.progress.offset && p.control == l.progress.control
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
	p.settle(broker.StatusDead)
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
	target := max(v.box.resolve(to), v.floor)
	v.voidReceipts()
	for msg, p := range v.of {
		switch {
		case !p.settled && v.superseded(msg):
			v.passOver(p)
		case msg.control && p.settled:
		case msg.control || msg.offset >= target:
			v.admit(msg)
		case p.unnoticed:
			p.overtake(broker.StatusSkipped, &v.group.skipped)
		case !p.settled:
			p.settle(broker.StatusSkipped)
			v.group.skipped.add(true, true)
		}
		v.of[msg] = new(*v.of[msg]) // so that an old lease knows that it is from before
	}
	v.expire()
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
