package broker

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A Rehearsal judges the lines of a file before any is sent, as far as that needs no broker.
type Rehearsal struct {
	// Type is the topic's. If that is missing it is "", until the first message gives it one.
	Type TopicType

	used map[usedID]firstUse
}

type usedID struct{ what, mailbox, id string }

type firstUse struct {
	line int
	sum  uint64
}

// Check refuses a message that the topic would not take after those before it. A mailbox
// remembers only its latest message ids, but here one may never stand for two messages.
func (r *Rehearsal) Check(line int, m Outgoing) error {
	err := m.vet()
	r.Type = cmp.Or(r.Type, m.kind())
	if err := cmp.Or(err, r.Type.check(), m.checkType(r.Type)); err != nil {
		return err
	}
	if m.Fence != "" {
		if err := m.checkFence(parseAnyReceipt(m.Fence)); err != nil {
			return err
		}
	}
	if m.ID == "" && m.RequestID == "" {
		return nil
	}
	standIn := mailbox.GroupID(xxhash.Sum64String(m.audience()))
	sum := m.draft(standIn).Fingerprint.Sum + uint64(m.askedTime())
	return cmp.Or(r.use(usedID{"request id", m.Mailbox, m.RequestID}, firstUse{line, sum}),
		r.use(usedID{"message id", m.Mailbox, m.ID}, firstUse{line, sum}))
}

func (r *Rehearsal) use(id usedID, now firstUse) error {
	switch first, isUsed := r.used[id]; {
	case id.id == "":
	case isUsed && first.sum != now.sum:
		return fault.New(fault.IDConflict, "%s %s is on line %d too, with a different message; use a new id", id.what, quote(id.id), first.line)
	case r.used == nil:
		r.used = map[usedID]firstUse{id: now}
	case !isUsed:
		r.used[id] = now
	}
	return nil
}
