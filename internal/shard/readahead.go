package shard

import (
	"bytes"

	"github.com/cubbymq/cubby/internal/store"
)

// exchangeReadAhead is about how much of an MQTT queue is read at a time.
const exchangeReadAhead = 256 << 10

// queueChunks has the chunks of MQTT queues that were lately read ahead, so that a trade which
// takes one message does not read them all again. A chunk never changes.
type queueChunks struct {
	rows  map[string][]byte
	bytes int
	// reading has the reads under way by their first key, since all the members of a shared
	// subscription miss the same chunk.
	reading map[string]*chunkRead
}

type chunkRead struct {
	first   string
	rows    map[string][]byte
	waiting []func(error)
}

func newQueueChunks() queueChunks {
	return queueChunks{rows: map[string][]byte{}, reading: map[string]*chunkRead{}}
}

// queueChunk returns a chunk that is unsaved, in one of reads or kept, and otherwise nil.
func (e *loop) queueChunk(k key, reads []*chunkRead) []byte {
	if chunk, _ := e.rows.lookup(k); chunk != nil {
		return chunk
	}
	for _, r := range reads {
		if chunk := r.rows[string(k)]; chunk != nil {
			return chunk
		}
	}
	return e.exchange.chunks.rows[string(k)]
}

// readChunks returns the read of a span's first chunks, which it starts if need be.
func (e *loop) readChunks(span store.Span) *chunkRead {
	q := &e.exchange.chunks
	if r := q.reading[string(span.Start)]; r != nil {
		return r
	}
	r := &chunkRead{first: string(span.Start), rows: map[string][]byte{}}
	q.reading[r.first] = r
	chunks, room := e.rows.view(span), exchangeReadAhead
	e.queries.queue = append(e.queries.queue, scan{func(table store.Table) error {
		return chunks.scan(table, func(k, value []byte) bool {
			r.rows[string(k)], room = bytes.Clone(value), room-len(value)
			return room > 0
		})
	}, func(err error) {
		if delete(q.reading, r.first); err == nil {
			q.keep(r.rows)
		}
		for _, done := range r.waiting {
			done(err)
		}
	}})
	return r
}

func (q *queueChunks) keep(read map[string][]byte) {
	const mostBytes, rowOverhead = 16 * exchangeReadAhead, 96
	if q.bytes > mostBytes {
		q.rows, q.bytes = map[string][]byte{}, 0
	}
	for k, chunk := range read {
		if q.rows[k] == nil && len(chunk) < exchangeReadAhead {
			q.rows[k], q.bytes = chunk, q.bytes+len(chunk)+rowOverhead
		}
	}
}
