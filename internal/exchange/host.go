package exchange

import (
	"maps"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// WatchEvery is how often a host has to call, and hostPatience how long it may fail to
	// before its connections count as lost.
	WatchEvery   = 5 * time.Second
	hostPatience = 3 * WatchEvery
	// tendRound is how many sessions are tended, or wills offered, at once.
	tendRound = 256
)

// A host is one run of a broker, which has connections.
type host struct {
	sessions map[*session]struct{}
	// stirred has the client ids whose connections should trade.
	stirred map[string]struct{}
	seenAt  mailbox.Time
	// isCurrent says that it has been told of everything but what is in stirred.
	isCurrent bool
}

func (x *Exchange) host(name string) *host {
	if x.hosts[name] == nil {
		x.hosts[name] = &host{sessions: map[*session]struct{}{}, seenAt: x.now}
	}
	return x.hosts[name]
}

func (x *Exchange) stir(s *session) {
	if h := x.hosts[s.Host]; h != nil {
		h.stirred = with(h.stirred, s.Client, struct{}{})
	}
}

// Watch is a host's call for news.
type Watch struct {
	Host string
	// Alone says that any other host is an earlier run, and so has lost its connections.
	Alone bool
	// Sent has the numbers of the wills that it has dealt with.
	Sent []uint64
}

// News is what a host has to act on.
type News struct {
	// Everyone says that all its connections should trade, and Stirred has those that should anyway.
	Everyone bool
	Stirred  []string
	Wills    []Will
}

// Greet notes a host's call.
func (x *Exchange) Greet(now mailbox.Time, req *Watch) {
	defer x.begin(now)()
	x.host(req.Host).seenAt = now
	for name, h := range x.hosts {
		if req.Alone && name != req.Host {
			h.seenAt = 0
		}
	}
	for _, number := range req.Sent {
		if will := x.wills[number]; will != nil {
			x.willBytes -= will.size()
			delete(x.wills, number)
			x.rows.Put(rowKey(willRow, number), nil)
		}
	}
}

// News returns what has happened since the last call, and whether anything has.
func (x *Exchange) News(now mailbox.Time, name string) (news News, exists bool) {
	h := x.hosts[name]
	if h == nil {
		return News{Everyone: true}, true
	}
	news = News{Everyone: !h.isCurrent, Stirred: slices.Collect(maps.Keys(h.stirred))}
	h.isCurrent, h.stirred = true, nil
	bytes := 0
	for _, will := range x.wills {
		if will.offerAt <= now && len(news.Wills) < tendRound && bytes < maxTradeBytes {
			will.offerAt, news.Wills, bytes = now.Add(WatchEvery), append(news.Wills, *will), bytes+will.size()
		}
	}
	return news, news.Everyone || len(news.Stirred)+len(news.Wills) > 0
}

// Due returns when [Exchange.Tend] has something to do.
func (x *Exchange) Due() mailbox.Time {
	due := mailbox.Never
	if first, ok := x.alarms.Min(); ok {
		due = first.at
	}
	for _, h := range x.hosts {
		due = min(due, h.seenAt.Add(hostPatience))
	}
	return due
}

// Tend publishes some of the wills and ends some of the sessions whose time has come.
func (x *Exchange) Tend(now mailbox.Time) {
	defer x.begin(now)()
	left := tendRound
	for name, h := range x.hosts {
		if h.seenAt.Add(hostPatience) > now {
			continue
		}
		for s := range h.sessions {
			if left--; left < 0 || x.effort >= maxEffort {
				return
			}
			x.stir(s)
			x.disconnect(s)
		}
		delete(x.hosts, name)
	}
	for first, ok := x.alarms.Min(); ok && first.at <= now && left > 0 && x.effort < maxEffort; first, ok = x.alarms.Min() {
		x.tendSession(first.session)
		left--
	}
}
