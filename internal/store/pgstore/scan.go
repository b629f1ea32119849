package pgstore

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/store"
)

// A scan's first page is small, since most scans soon stop. Each next one is four times as large.
const (
	firstPageRows, largestPageRows = 64, 4096
	pageBytesPerRow                = 1 << 10
)

// readPages returns the first rows of several spans, until each has used its room. The length
// of a value is known without fetching it.
const readPages = `
	SELECT wanted.n, page.key, page.value
	FROM unnest($2::bytea[], $3::bytea[], $4::int[], $5::int[]) WITH ORDINALITY AS wanted (start, stop, most, room, n),
	LATERAL (
		SELECT key, value, sum(length(value)) OVER earlier - length(value) AS used
		FROM cubby.rows WHERE shard = $1 AND key >= wanted.start AND key < wanted.stop
		WINDOW earlier AS (ORDER BY key ROWS UNBOUNDED PRECEDING) ORDER BY key LIMIT wanted.most
	) AS page
	WHERE page.used < wanted.room ORDER BY wanted.n, page.used`

// A page is the first rows of a span.
type page struct {
	span store.Span
	// most is a limit in rows, and room what is left of one in bytes.
	most, room int
	rows       []store.Row
	read       bool
	err        error
}

// A pager reads the pages of concurrent scans in one query. Draining a backlog takes a scan
// for each mailbox, and a round trip costs far more than the scan.
type pager struct {
	reading sync.Mutex
	mu      sync.Mutex
	wanted  []*page
}

func (h *shard) Scan(span store.Span, visit func(key, value []byte) bool) error {
	h.committing.RLock()
	defer h.committing.RUnlock()
	for most := firstPageRows; ; most = min(4*most, largestPageRows) {
		p := &page{span: span, most: most, room: most * pageBytesPerRow}
		if h.await(p); p.err != nil {
			return p.err
		}
		for _, row := range p.rows {
			if !visit(row.Key, row.Value) {
				return nil
			}
		}
		if len(p.rows) < most && p.room > 0 {
			return nil
		}
		span.Start = successor(p.rows[len(p.rows)-1].Key)
	}
}

// await returns once p has been read, by this caller or by one before it.
func (h *shard) await(p *page) {
	q := &h.pager
	q.mu.Lock()
	q.wanted = append(q.wanted, p)
	q.mu.Unlock()

	q.reading.Lock()
	defer q.reading.Unlock()
	if !p.read {
		q.mu.Lock()
		pages := q.wanted
		q.wanted = nil
		q.mu.Unlock()
		h.readPages(pages)
	}
}

func (h *shard) readPages(pages []*page) {
	var starts, stops [][]byte
	var most, room []int
	for _, p := range pages {
		starts, stops = append(starts, notNull(p.span.Start)), append(stops, notNull(p.span.End))
		most, room = append(most, p.most), append(room, p.room)
	}
	err := h.read(func(columns [][]byte) {
		p, row, n := pages[binary.BigEndian.Uint64(columns[0])-1], slices.Concat(columns[1], columns[2]), len(columns[1])
		p.rows, p.room = append(p.rows, store.Row{Key: row[:n:n], Value: row[n:]}), p.room-len(columns[2])
	}, readPages, h.id, starts, stops, most, room)
	for _, p := range pages {
		p.read, p.err = true, err
	}
}

// successor returns the lowest key above key.
func successor(key []byte) []byte { return slices.Concat(key, []byte{0}) }

// notNull keeps an empty key from being sent as NULL.
func notNull(key []byte) []byte {
	if key == nil {
		return []byte{}
	}
	return key
}
