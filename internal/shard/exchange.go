package shard

import (
	"bytes"
	"errors"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// ExchangeShard is the one that runs all ordinary MQTT.
const ExchangeShard = 0

// exchangeReadAhead is about how much of a session's queue is read at a time.
const exchangeReadAhead = 256 << 10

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
	e.exchange = exchanging{Exchange: exchange.New(exchangeRows{e}, e.now), watchers: map[string]watcher{}}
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

func (cmd SessionTrade) run(e *loop, c *call, result *exchange.Traded) {
	cmd.try(e, c, result, map[string][]byte{})
}

// try may use what has been read before, since a chunk never changes.
func (cmd SessionTrade) try(e *loop, c *call, result *exchange.Traded, read map[string][]byte) {
	var err error
	*result, err = e.exchange.Trade(e.now, &cmd.Trade, func(k []byte) []byte {
		if chunk, _ := e.rows.lookup(exchangeKey(k)); chunk != nil {
			return chunk
		}
		if chunk := read[string(exchangeKey(k))]; chunk != nil {
			return chunk
		}
		return e.exchange.chunks.rows[string(exchangeKey(k))]
	})
	missing, isMissing := errors.AsType[*exchange.Missing](err)
	if !isMissing {
		c.fail(err)
		return
	}
	first := exchangeKey(missing.Key)
	if _, wasTried := read[string(first)]; wasTried {
		c.fail(damaged(first, errNotStored))
		return
	}
	read[string(first)] = nil
	chunks, room := e.rows.view(exchangeKey(missing.Prefix).spanFrom(first)), exchangeReadAhead
	e.query(c, func(table store.Table) error {
		return chunks.scan(table, func(k, value []byte) bool {
			read[string(k)], room = bytes.Clone(value), room-len(value)
			return room > 0
		})
	}, func() {
		e.exchange.chunks.keep(read)
		cmd.try(e, c, result, read)
	})
}

// SessionFigures is [exchange.Exchange.Figures].
type SessionFigures struct{}

func (SessionFigures) run(e *loop, _ *call, result *exchange.Figures) { *result = e.exchange.Figures() }

// queueChunks has the chunks of MQTT queues that were lately read ahead, so that a trade which
// takes one message does not read them all again. A chunk never changes.
type queueChunks struct {
	rows  map[string][]byte
	bytes int
}

func (q *queueChunks) keep(read map[string][]byte) {
	const mostBytes, rowOverhead = 16 * exchangeReadAhead, 96
	if q.rows == nil || q.bytes > mostBytes {
		*q = queueChunks{rows: map[string][]byte{}}
	}
	for k, chunk := range read {
		if q.rows[k] == nil && chunk != nil && len(chunk) < exchangeReadAhead {
			q.rows[k], q.bytes = chunk, q.bytes+len(chunk)+rowOverhead
		}
	}
}
