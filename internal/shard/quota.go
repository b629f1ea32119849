package shard

import (
	"context"

	"github.com/cubbymq/cubby/internal/fault"
)

// On one machine a topic's census is exact, and a new mailbox is counted at once. In a
// cluster it waits, as if for a read, while the host finds room for it among all nodes.

// admissions holds, by topic, the mailboxes that wait to be created.
type admissions struct {
	waiting map[*topic][]*box
	asking  map[*topic]*admission
	ctx     context.Context
	cancel  context.CancelFunc
}

// An admission is the host's answer for a batch of them.
type admission struct {
	room int64 // is in the census already
	err  error
}

func newAdmissions() admissions {
	ctx, cancel := context.WithCancel(context.Background())
	return admissions{map[*topic][]*box{}, map[*topic]*admission{}, ctx, cancel}
}

// admit counts b in its topic's census, unless the error refuses it.
func (e *loop) admit(b *box) (done bool, err error) {
	t := b.topic
	switch {
	case t.MaxMailboxes == 0 || e.Cluster == nil:
		if count := t.census.Add(1); t.MaxMailboxes == 0 || count <= t.MaxMailboxes {
			return true, nil
		}
		t.census.Add(-1)
	case b.fetched == nil || b.fetched.admission == nil:
		b.reading, e.admissions.waiting[t] = true, append(e.admissions.waiting[t], b)
		return false, nil
	case b.fetched.admission.err != nil:
		return true, b.fetched.admission.err
	case b.fetched.admission.room > 0:
		b.fetched.admission.room--
		return true, nil
	}
	return true, fault.New(fault.TooManyMailboxes,
		"mailbox %q cannot be created: the topic is at its max_mailboxes of %d", b.Name, t.MaxMailboxes)
}

func (e *loop) startAdmissions() {
	a := &e.admissions
	for t, boxes := range a.waiting {
		if a.asking[t] != nil {
			continue
		}
		answer, id, quota := &admission{}, t.ID, t.MaxMailboxes
		a.asking[t] = answer
		delete(a.waiting, t)
		e.background(func() { answer.room, answer.err = e.Cluster.Reserve(a.ctx, id, int64(len(boxes)), quota) }, func() {
			for _, b := range boxes {
				b.results().admission = answer
				if e.resume(b); b.fetched != nil {
					b.fetched.admission = nil
				}
			}
			e.endAdmission(t)
		})
	}
}

// endAdmission gives back the room that was not used.
func (e *loop) endAdmission(t *topic) {
	t.census.Add(-e.admissions.asking[t].room)
	delete(e.admissions.asking, t)
}
