package exchange

import (
	"bytes"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// chunkBytes is the size at which a chunk takes no further entry.
const chunkBytes = 64 << 10

// A Message is something published under an ordinary name.
type Message struct {
	Topic  string
	QoS    uint8
	Retain bool
	// Empty says that it has no payload, and so removes a retained message.
	Empty bool
	// ExpiresAt is zero for never. In a will that has not been published, it is the interval.
	ExpiresAt mailbox.Time
	Content   mailbox.Packed
}

func (m *Message) code(c *codec.Coder) {
	codec.String(c, &m.Topic)
	codec.Uint(c, &m.QoS)
	codec.Flags(c, &m.Retain, &m.Empty)
	codec.Int(c, &m.ExpiresAt)
	codec.Bytes(c, &m.Content)
}

func (m *Message) size() int { return overhead + len(m.Topic) + len(m.Content) }

func (m *Message) hasExpired(now mailbox.Time) bool { return m.ExpiresAt != 0 && m.ExpiresAt <= now }

// An Entry is a message as one subscriber is to get it.
type Entry struct {
	Message
	SubscriptionIDs []uint32
}

func (e *Entry) code(c *codec.Coder) {
	e.Message.code(c)
	codec.Slice(c, &e.SubscriptionIDs, codec.Uint)
}

// A Mark is how far the delivery of an entry has got.
type Mark = byte

// The marks, in the order in which they are reached.
const (
	Sent     Mark = iota
	Received      // QoS 2, after PUBREC
	Settled
	// Declined is Settled, for an entry that the client did not take.
	Declined
)

// A queue is a log of entries, in chunks that are rows. Those below Floor are settled, and
// those from Next on have not been sent.
type queue struct {
	ID               uint64
	Floor, Next, End uint64
	// Marks has those of the offsets from Floor on, as far as any is not Sent.
	Marks []Mark
	// Bounds has the first offset of the oldest chunk, and the end of each that has been read.
	// A chunk's key is its first offset, so that is all it takes to find and delete them.
	Bounds []uint64
	// Bytes is the size of the entries that have not been sent.
	Bytes int

	owner   owner // nil once that has gone
	changed bool
	// open is the chunk that the present call is filling, which starts at openAt.
	open   []byte
	openAt uint64
}

// An owner is a session or a share, whose row has its queue's head.
type owner interface {
	kind() byte
	code(*codec.Coder)
	String() string
}

func (q *queue) code(c *codec.Coder) {
	codec.Uint(c, &q.Floor)
	codec.Uint(c, &q.Next)
	codec.Uint(c, &q.End)
	codec.Int(c, &q.Bytes)
	if codec.Bytes(c, &q.Marks); c.Reading() {
		q.Marks = bytes.Clone(q.Marks)
	}
	codec.Len(c, &q.Bounds)
	var last uint64
	for i := range q.Bounds {
		step := q.Bounds[i] - last
		codec.Uint(c, &step)
		last += step
		q.Bounds[i] = last
	}
}

func (q *queue) unsent() int { return int(q.End - q.Next) }

func (q *queue) hasRoom(entries, bytes int) bool {
	return q.unsent()+entries <= MaxQueued && q.Bytes+bytes <= MaxQueuedBytes
}

func (x *Exchange) enqueue(q *queue, e *Entry) {
	if q.open == nil {
		q.openAt = q.End
	}
	c := codec.NewWriter(slices.Grow(q.open, e.size()-overhead+32))
	e.code(c)
	q.open, q.End, q.Bytes = c.Buffer(), q.End+1, q.Bytes+e.size()
	x.effort += e.size()
	if x.touch(q); len(q.open) >= chunkBytes {
		x.seal(q)
	}
}

func (x *Exchange) seal(q *queue) {
	if q.open != nil {
		x.rows.Put(rowKey(chunkRow, q.ID, q.openAt), q.open)
		q.open = nil
	}
}

// Chunks gives the value of a row, or nil if that has to be read first.
type Chunks func(key []byte) []byte

// A Missing chunk is the error of a call that could do nothing without it. The call is to be
// repeated once the rows from Key on, which start with Prefix, have been read.
type Missing struct{ Key, Prefix []byte }

func (*Missing) Error() string { return "a chunk of an MQTT queue is missing" }

// walk passes the entries from an offset on to visit, until that returns false.
func (x *Exchange) walk(q *queue, from uint64, chunks Chunks, visit func(offset uint64, e *Entry) bool) error {
	x.seal(q)
	i, isBound := slices.BinarySearch(q.Bounds, from)
	if !isBound {
		i--
	}
	for ; from < q.End; i++ {
		key := rowKey(chunkRow, q.ID, q.Bounds[i])
		chunk := chunks(key)
		if chunk == nil {
			return &Missing{key, rowKey(chunkRow, q.ID)}
		}
		var entries []Entry
		for c := codec.NewReader(chunk); len(c.Buffer()) > 0; {
			entries = append(entries, Entry{})
			if entries[len(entries)-1].code(c); c.Err() != nil {
				return c.Err()
			}
		}
		if i == len(q.Bounds)-1 {
			q.Bounds = append(q.Bounds, q.Bounds[i]+uint64(len(entries)))
		}
		for ; from < q.Bounds[i+1]; from++ {
			if !visit(from, &entries[from-q.Bounds[i]]) {
				return nil
			}
		}
	}
	return nil
}

// pass moves Next past its entry.
func (x *Exchange) pass(q *queue, e *Entry) {
	q.Next, q.Bytes = q.Next+1, q.Bytes-e.size()
	x.touch(q)
}

func (q *queue) markOf(offset uint64) Mark {
	if i := offset - q.Floor; i < uint64(len(q.Marks)) {
		return q.Marks[i]
	}
	return Sent
}

// mark reports whether it changed anything.
func (x *Exchange) mark(q *queue, offset uint64, to Mark) bool {
	if offset < q.Floor || offset >= q.Next || q.markOf(offset) >= min(to, Settled) {
		return false
	}
	i := int(offset - q.Floor)
	q.Marks = append(q.Marks, make([]Mark, max(i+1-len(q.Marks), 0))...)
	q.Marks[i] = min(to, Settled)
	for len(q.Marks) > 0 && q.Marks[0] == Settled {
		q.Marks, q.Floor = q.Marks[1:], q.Floor+1
	}
	x.touch(q)
	return true
}

// trim deletes the chunks that are settled. It must not be called during a walk.
func (x *Exchange) trim(q *queue) {
	for ; len(q.Bounds) > 1 && q.Bounds[1] <= q.Floor; q.Bounds = q.Bounds[1:] {
		x.rows.Put(rowKey(chunkRow, q.ID, q.Bounds[0]), nil)
	}
}

// drop deletes a queue and its owner's row.
func (x *Exchange) drop(q *queue) {
	x.totals.Abandoned += int64(q.End-q.Floor) - int64(bytes.Count(q.Marks, []byte{Settled})+bytes.Count(q.Marks, []byte{Received}))
	if q.Bounds[0] < q.End {
		x.rows.Clear(rowKey(chunkRow, q.ID))
	}
	x.rows.Put(rowKey(q.owner.kind(), q.ID), nil)
	q.owner = nil
}
