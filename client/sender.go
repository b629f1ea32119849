package client

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// The window of pending sends. The broker allows twice as many messages.
const (
	windowMessages = 1 << 15
	windowBytes    = 32 << 20
)

// maxUntold is how many mailboxes can be barred singly until the next flush.
const maxUntold = 1 << 12

// A sender is the queue of a client's sends, from the call to the result. Its
// goroutine, in pipeline.go, keeps a stream open and reports the results.
type sender struct {
	broker   cubbypb.BrokerClient
	patience time.Duration
	id       uint64
	wake     signal
	stopped  chan struct{}

	mu sync.Mutex
	// queue has the batches that have no answer. The first few are written to the
	// present stream.
	queue   []*batch
	written int
	// The messages numbered below reported have had their results, those below
	// answered are off the queue, and those below sent are on the present stream.
	reported, answered, sent, next uint64
	// Those from doubtful on have been on no stream that a broker let in.
	doubtful uint64
	bytes    int
	// progress is closed when there is more room or more is reported. It is nil
	// while nobody waits.
	progress chan struct{}

	// barred counts, by mailbox, the refusals that have arrived and are not yet
	// reported. Those mailboxes take no message, which would leave a hole.
	barred map[address]int
	// stalled has the callers that wait for room, and whether each was barred.
	stalled map[*address]bool

	// untold has the mailboxes where a send with no callback has failed. They are
	// barred until a flush returns unreported, and if it fills up, all are.
	untold map[address]bool

	unreported error // the first failure that had no callback
	lastErr    error // why there is no stream
	closed     bool
	results    []result // reused by report
}

// An address with no mailbox is never barred, since it has no order to keep.
type address struct{ topic, mailbox string }

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func startSender(ctx context.Context, broker cubbypb.BrokerClient, patience time.Duration) *sender {
	s := &sender{
		broker: broker, patience: patience, id: rand.Uint64() | 1,
		wake: make(signal, 1), stopped: make(chan struct{}),
		barred: map[address]int{}, stalled: map[*address]bool{}, untold: map[address]bool{},
	}
	go s.run(ctx)
	return s
}

// add queues a message and returns its number.
func (s *sender) add(ctx context.Context, topic string, m *Message, done func(Sent, error)) (uint64, error) {
	extras, size, err := m.prepare(topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		if done == nil { // as if the broker had refused it
			s.keepForFlush(address{topic, m.Mailbox}, err)
		}
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, notSent(ended(ctx), nil)
	}
	barred := len(s.barred) > 0 && s.barred[address{topic, m.Mailbox}] > 0
	if !s.hasRoom(size) {
		to := &address{topic, m.Mailbox}
		s.stalled[to] = barred
		err := s.await(ctx, func() bool { return s.closed || s.hasRoom(size) })
		barred = s.stalled[to]
		if delete(s.stalled, to); err != nil {
			return 0, notSent(err, s.lastErr)
		}
	}
	if s.closed {
		return 0, ErrClosed
	}

	var b *batch
	if len(s.queue) > 0 {
		b = s.queue[len(s.queue)-1]
	}
	if b == nil || b.tried || b.full() || b.topic != topic {
		b = newBatch(topic, s.next)
		s.queue = append(s.queue, b)
	}
	b.messages.Add(m.Mailbox, m.ID, m.Body, extras)
	b.sends = append(b.sends, send{done: done})
	if len(s.untold) > 0 && m.Mailbox != "" && (len(s.untold) == maxUntold || s.untold[address{topic, m.Mailbox}]) {
		b.drop(len(b.sends)-1, errUntold)
	} else if barred {
		b.drop(len(b.sends)-1, earlierRefused(m.Mailbox))
	}
	b.bytes, s.bytes, s.next = b.bytes+size, s.bytes+size, s.next+1
	if s.hasWork() {
		s.wake.raise()
	}
	return s.next - 1, nil
}

func (s *sender) hasRoom(size int) bool {
	return s.next-s.answered < windowMessages && s.bytes+size <= windowBytes
}

// hasWork reports whether a batch is due to be written.
func (s *sender) hasWork() bool {
	return s.written < len(s.queue) && (s.queue[s.written].full() || worthWriting(int(s.next-s.sent), int(s.sent-s.answered)))
}

// await waits for a condition. It is called with the lock, and lets go of it
// meanwhile.
func (s *sender) await(ctx context.Context, holds func() bool) error {
	for !holds() {
		if ctx.Err() != nil {
			return ended(ctx)
		}
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress := s.progress
		s.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return nil
}

func (s *sender) announce() {
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

// withdraw drops a message unless it has left, and returns its caller's error.
func (s *sender) withdraw(number uint64, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range slices.Backward(s.queue) {
		if b.tried {
			break
		}
		if number >= b.first {
			err := notSent(cause, s.lastErr)
			b.drop(int(number-b.first), err)
			return err
		}
	}
	return unanswered(cause, s.lastErr)
}

func (s *sender) trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastErr
}

func (s *sender) flush(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.next
	if err := s.await(ctx, func() bool { return s.reported >= end }); err != nil {
		return gaveUp(fault.OutcomeUnknown, "some sends have no result yet", err, s.lastErr)
	}
	err := s.unreported
	s.unreported = nil
	clear(s.untold)
	return err
}

// keepForFlush bars a mailbox until a flush has reported a failure.
func (s *sender) keepForFlush(to address, err error) {
	if s.unreported == nil {
		s.unreported = err
	}
	if to.mailbox != "" && len(s.untold) < maxUntold {
		s.untold[to] = true
	}
}

// awaitMailbox waits until the messages queued for a mailbox have been answered.
func (s *sender) awaitMailbox(ctx context.Context, to address) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var end uint64
	for _, b := range s.queue {
		if b.topic != to.topic {
			continue
		}
		for i, name := range b.mailboxes() {
			if string(name) == to.mailbox {
				end = b.first + uint64(i) + 1
			}
		}
	}
	return s.await(ctx, func() bool { return s.answered >= end })
}

// close flushes for a while, and then calls stop to end the sender's goroutine.
func (s *sender) close(stop func()) error {
	s.mu.Lock()
	s.closed = true
	s.announce()
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	err := s.flush(ctx)
	stop()
	<-s.stopped
	return err
}

// report takes the first batch off the queue and gives its senders their results.
// It is called with the lock, and lets go of it for the callbacks.
func (s *sender) report(resp *cubbypb.SendResponse) {
	b := s.queue[0]
	s.queue[0], s.queue, s.written = nil, s.queue[1:], max(s.written-1, 0)
	s.answered, s.sent, s.bytes = b.end(), max(s.sent, b.end()), s.bytes-b.bytes
	s.results = b.results(s.results[:0], resp)
	if len(resp.GetExceptions()) > 0 {
		s.bar(b)
	}
	if s.hasWork() {
		s.wake.raise()
	}
	s.announce()
	s.mu.Unlock()

	var unreported error
	for i := range s.results {
		r := &s.results[i]
		if r.bars != nil {
			s.unbar(*r.bars)
		}
		if done := b.sends[i].done; done != nil {
			done(r.Sent, r.err)
		} else if unreported == nil {
			unreported = r.err
		}
	}
	b.recycle()

	s.mu.Lock()
	if s.reported = s.answered; s.unreported == nil {
		s.unreported = unreported
	}
	s.announce()
}

// bar drops whatever follows a refused message of b for the same mailbox. The
// broker refuses those of them that are in flight, but only on this stream, and
// only until it is told that the refusal was seen.
func (s *sender) bar(b *batch) {
	for i, name := range b.mailboxes() {
		r := &s.results[i]
		if r.refused && len(name) > 0 {
			r.bars = &address{b.topic, string(name)}
			s.barred[*r.bars]++
			if b.sends[i].done == nil {
				s.keepForFlush(*r.bars, r.err)
			}
		}
	}
	if len(s.barred) == 0 {
		return
	}
	for _, later := range s.queue {
		for i, name := range later.mailboxes() {
			if s.barred[address{later.topic, string(name)}] > 0 && later.sends[i].err == nil {
				later.drop(i, earlierRefused(string(name)))
			}
		}
	}
	for to := range s.stalled {
		s.stalled[to] = s.stalled[to] || s.barred[*to] > 0
	}
}

func (s *sender) unbar(to address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.barred[to]--; s.barred[to] == 0 {
		delete(s.barred, to)
	}
}

var errUntold = newError(fault.EarlierRefused, "an earlier send with no callback failed, so this one was refused; call Flush to learn why and to carry on")

func earlierRefused(mailbox string) error {
	return newError(fault.EarlierRefused, "an earlier message for mailbox %q was refused, so this one was too", mailbox)
}
