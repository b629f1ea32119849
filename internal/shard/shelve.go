package shard

import (
	"encoding/binary"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shelf"
)

// A mailbox that leaves the cache puts its head on the shelf, where it takes a
// seventh of the room, and comes back without a read. Each topic counts the
// mailboxes that only the table has. While there are none, a name that is not in
// memory is new, and that takes no read either.
type shelving struct {
	*shelf.Shelf
	key  []byte
	head *codec.Coder
}

func (e *loop) newShelving() shelving {
	dropped := func(k []byte) {
		if id, _ := binary.Uvarint(k); e.topics[TopicID(id)] != nil {
			e.topics[TopicID(id)].cold++
		}
	}
	return shelving{Shelf: shelf.New(e.Memory*3/5, dropped), head: codec.NewWriter(nil)}
}

// budget returns the memory for the cache, which has all that the shelf does not.
func (e *loop) budget() int { return e.Memory - e.shelf.Size() }

func (s *shelving) keyOf(t *topic, name string) []byte {
	s.key = append(binary.AppendUvarint(s.key[:0], uint64(t.ID)), name...)
	return s.key
}

// shelve leaves tickets to the table, so that a stuck lane cannot fill the shelf.
func (e *loop) shelve(b *box) {
	if s := &e.shelf; b.Exists && b.topic.Layout == mailbox.Ticket {
		b.topic.cold++
	} else if b.Exists {
		s.head.Reset(s.head.Buffer()[:0])
		b.CodeHead(s.head)
		s.Put(s.keyOf(b.topic, b.Name), s.head.Buffer())
	}
}

func (e *loop) unshelve(b *box) bool {
	k := e.shelf.keyOf(b.topic, b.Name)
	head := e.shelf.Take(k)
	if err := b.decode(k, head); err != nil {
		e.fail(err)
	}
	return head != nil
}
