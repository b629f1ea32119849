package shard

import (
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// maxPooledRecord keeps one huge batch from holding on to its buffer for good.
const maxPooledRecord = 1 << 20

// A batch is one journal record and everything that waits for it. A batch with
// no record still waits for those before it, since what it reports may rest on
// them.
type batch struct {
	record []byte
	calls  []*call
	fills  []fill
	// revocations come of events, so a batch that has any has a record.
	revocations []revocation
}

// A revocation tells a consumer of a lost lease once that is durable.
type revocation struct {
	consumer *credit.Consumer
	lease    mailbox.Revocation
}

// A fill is a delivery that leaves once its lease is durable.
type fill struct {
	claim   credit.Claim
	handout mailbox.Handout
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

// flush hands the batch to the journal and starts the next.
func (e *loop) flush() {
	e.recordProducers()
	b := e.batch
	if b.record = e.coder.Buffer(); len(b.record)+len(b.calls)+len(b.fills) == 0 {
		return
	}
	if len(b.record) > 0 {
		e.position++
		e.saver.journaled += len(b.record)
	}
	e.batch = newBatch()
	e.coder.Reset(e.batch.record[:0])
	done := func(err error) {
		if err != nil {
			e.inbox.post(func() { e.fail(err) })
		}
		b.release(err)
	}
	if b.canWait() {
		e.journal.AppendUnhurried(b.record, done)
	} else {
		e.journal.Append(b.record, done)
	}
}

// canWait reports whether the batch only answers callers that are in no hurry.
func (b *batch) canWait() bool {
	return len(b.calls) > 0 && len(b.fills)+len(b.revocations) == 0 &&
		!slices.ContainsFunc(b.calls, func(c *call) bool { return !c.burden.unhurried })
}

// release lets the batch's deliveries and replies go, and recycles it.
func (b *batch) release(err error) {
	var failure, refusal error
	if err != nil {
		failure, refusal = uncertain(err), unavailable(err)
	}
	for i := range b.fills {
		b.fills[i].claim.Fill(&b.fills[i].handout, refusal)
	}
	if err == nil {
		// The end of a window goes first, so that a consumer which hears of part of
		// it does not move on to a message that it has lost too.
		for _, n := range slices.Backward(b.revocations) {
			n.consumer.NoteRevocation(n.lease)
		}
	}
	for _, c := range b.calls {
		c.answer(failure)
	}
	clear(b.fills)
	clear(b.calls)
	b.fills, b.calls, b.revocations = b.fills[:0], b.calls[:0], nil
	if cap(b.record) > maxPooledRecord {
		b.record = nil
	}
	batches.Put(b)
}
