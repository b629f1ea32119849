package shard

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// ExchangeShard is the one that runs all ordinary MQTT.
const ExchangeShard = 0

// exchanging runs an [exchange.Exchange]. Its journal entries are just the rows that it
// writes, so after a replay it is restored from those.
type exchanging struct {
	*exchange.Exchange
	// watchers has the open call of each host.
	watchers map[string]watcher
	chunks   queueChunks
}

type watcher struct {
	call  *call
	news  *exchange.News
	until mailbox.Time
}

type exchangeRows struct{ *loop }

func (e exchangeRows) Put(k, value []byte) {
	e.record(entry{kind: exchangeRowPut, row: store.Row{Key: k, Value: value}})
}

func (e exchangeRows) Clear(prefix []byte) {
	e.record(entry{kind: exchangeRowsCleared, row: store.Row{Key: prefix}})
}

func exchangeKey(k []byte) key { return append(topicKey(0, 'x'), k...) }

func (e *loop) restoreExchange() error {
	if e.ID != ExchangeShard {
		return nil
	}
	e.exchange = exchanging{Exchange: exchange.New(exchangeRows{e}, e.now), watchers: map[string]watcher{}, chunks: newQueueChunks()}
	start := exchangeKey(nil)
	return e.rows.view(store.Span{Start: start, End: exchangeKey(exchange.Resident)}).read(e.journal, func(k, value []byte) (bool, error) {
		if err := e.exchange.Restore(k[len(start):], bytes.Clone(value)); err != nil {
			return false, damaged(k, err)
		}
		return true, nil
	})
}

// tendExchange ends each turn, by answering the hosts that have news.
func (e *loop) tendExchange() {
	x := &e.exchange
	if x.Exchange == nil {
		return
	}
	if x.Due() <= e.now {
		x.Tend(e.now)
	}
	for host, w := range x.watchers {
		var exists bool
		if *w.news, exists = x.News(e.now, host); exists || w.until <= e.now {
			e.endWatch(host)
		}
	}
}

func (e *loop) endWatch(host string) {
	if w, ok := e.exchange.watchers[host]; ok {
		delete(e.exchange.watchers, host)
		e.finish(w.call)
	}
}

func (x *exchanging) next() mailbox.Time {
	if x.Exchange == nil {
		return mailbox.Never
	}
	next := x.Due()
	for _, w := range x.watchers {
		next = min(next, w.until)
	}
	return next
}

// SessionWatch waits for a host's news, for [exchange.WatchEvery] at most.
type SessionWatch struct{ exchange.Watch }

func (SessionWatch) burden() burden { return burden{lingers: true, vital: true} }

func (cmd SessionWatch) run(e *loop, c *call, news *exchange.News) {
	e.endWatch(cmd.Host) // one that it has given up on
	e.exchange.Greet(e.now, &cmd.Watch)
	c.pending++
	e.exchange.watchers[cmd.Host] = watcher{c, news, e.now.Add(exchange.WatchEvery)}
}

// SessionConnect is [exchange.Exchange.Connect].
type SessionConnect struct{ exchange.Connect }

func (cmd SessionConnect) run(e *loop, c *call, result *exchange.Connected) {
	var err error
	*result, err = e.exchange.Connect(e.now, &cmd.Connect)
	c.fail(err)
}

// SessionDisconnect is [exchange.Exchange.Disconnect].
type SessionDisconnect struct{ exchange.Disconnect }

func (cmd SessionDisconnect) run(e *loop, _ *call, _ *Done) {
	e.exchange.Disconnect(e.now, &cmd.Disconnect)
}

// SessionSubmit is [exchange.Exchange.Submit].
type SessionSubmit struct {
	exchange.Ref
	Requests []exchange.Request
}

func (cmd SessionSubmit) burden() (b burden) {
	for i := range cmd.Requests {
		if m := cmd.Requests[i].Message; m != nil {
			b.bytes += len(m.Content) + 256
		}
	}
	return b
}

func (cmd SessionSubmit) run(e *loop, c *call, results *[]exchange.Result) {
	var err error
	*results, err = e.exchange.Submit(e.now, cmd.Ref, cmd.Requests)
	c.fail(err)
}

// SessionTrade is [exchange.Exchange.Trade].
type SessionTrade struct{ exchange.Trade }

func (cmd SessionTrade) run(e *loop, c *call, result *exchange.Traded) { cmd.try(e, c, result, nil) }

// try may use what has been read for it before, since a chunk never changes.
func (cmd SessionTrade) try(e *loop, c *call, result *exchange.Traded, reads []*chunkRead) {
	var err error
	*result, err = e.exchange.Trade(e.now, &cmd.Trade, func(k []byte) []byte { return e.queueChunk(exchangeKey(k), reads) })
	missing, isMissing := errors.AsType[*exchange.Missing](err)
	if !isMissing {
		c.fail(err)
		return
	}
	first := exchangeKey(missing.Key)
	if slices.ContainsFunc(reads, func(r *chunkRead) bool { return r.first == string(first) }) {
		c.fail(damaged(first, errNotStored))
		return
	}
	read := e.readChunks(exchangeKey(missing.Prefix).spanFrom(first))
	read.waiting = append(read.waiting, e.awaitRead(c, func() { cmd.try(e, c, result, append(reads, read)) }))
}

// SessionFigures is [exchange.Exchange.Figures].
type SessionFigures struct{}

func (SessionFigures) run(e *loop, _ *call, result *exchange.Figures) { *result = e.exchange.Figures() }
