package shard

import (
	"errors"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// chunkBytes is the size at which a chunk is closed. A chunk is a run of
// messages, keyed by the last one's offset, so the first chunk at or after an
// offset's key is the one that holds it.
const chunkBytes = 64 << 10

// errNotStored reports a message that the table does not have.
var errNotStored = errors.New("the message is not stored")

func appendChunks(rows []store.Row, a *arena, prefix key, messages []mailbox.Message) []store.Row {
	for len(messages) > 0 {
		n, size := 0, 0
		for ; n < len(messages) && (n == 0 || size+len(messages[n].Content) <= chunkBytes); n++ {
			size += len(messages[n].Content) + 24
		}
		c := a.begin(size)
		for i := range n {
			messages[i].Code(c)
		}
		chunk := a.end()
		rows = append(rows, store.Row{Key: a.clone(prefix.number(messages[n-1].Offset)), Value: chunk})
		messages = messages[n:]
	}
	return rows
}

// scanMessages passes the stored messages from offset on to visit, until it
// returns false. Each is valid only during the call.
func scanMessages(table store.Table, prefix key, offset uint64, visit func(*mailbox.Message) bool) error {
	var m mailbox.Message
	var damage error
	err := table.Scan(prefix.spanFrom(prefix.fork().number(offset)), func(k, value []byte) bool {
		for c := codec.NewReader(value); len(c.Buffer()) > 0; {
			m = mailbox.Message{}
			if m.Code(c); c.Err() != nil {
				damage = damaged(k, c.Err())
				return false
			}
			if m.Offset >= offset && !visit(&m) {
				return false
			}
		}
		return true
	})
	return errors.Join(err, damage)
}

// readMessages returns the stored messages from offset up to end, stopping once
// they come to maxBytes. It fails if the first is not there.
func readMessages(table store.Table, prefix key, offset, end uint64, maxBytes int) ([]mailbox.Message, error) {
	var run []mailbox.Message
	err := scanMessages(table, prefix, offset, func(m *mailbox.Message) bool {
		if m.Offset != offset+uint64(len(run)) {
			return false
		}
		m.Content = slices.Clone(m.Content)
		run = append(run, *m)
		maxBytes -= m.Size()
		return maxBytes > 0 && m.Offset+1 < end
	})
	if err == nil && len(run) == 0 {
		err = damaged(prefix.fork().number(offset), errNotStored)
	}
	return run, err
}

// searchTime returns the first stored offset in [first, end) that was sent at
// or after t, or end.
func searchTime(table store.Table, prefix key, first, end uint64, t mailbox.Time) (uint64, error) {
	for first < end {
		middle := first + (end-first)/2
		run, err := readMessages(table, prefix, middle, middle+1, 0)
		if err != nil {
			return 0, err
		}
		if run[0].SentAt >= t {
			end = middle
		} else {
			first = middle + 1
		}
	}
	return first, nil
}
