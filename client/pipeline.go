package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// run keeps a stream open while there is something to send, until ctx ends. Every
// callback is made from here.
func (s *sender) run(ctx context.Context) {
	defer close(s.stopped)
	var pace pacer
	for epoch := uint64(1); s.awaitWork(ctx); epoch++ {
		answered, err := s.connect(ctx, epoch)
		if s.disconnect(ctx, err); answered {
			pace = pacer{}
		}
		pace.wait(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandon(ErrClosed, s.lastErr)
}

// awaitWork waits, between streams, for a message that is still to be tried.
func (s *sender) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		if s.overdue() {
			s.abandon(fmt.Errorf("no answer in %v", s.patience), s.lastErr)
		}
		s.reportDropped()
		idle := len(s.queue) == 0
		s.mu.Unlock()
		if !idle {
			return true
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
		}
	}
	return false
}

func (s *sender) overdue() bool { return len(s.queue) > 0 && s.queue[0].age() > s.patience }

// abandon fails all that is queued, so that no mailbox gets a hole.
func (s *sender) abandon(cause, last error) {
	ifTried, ifNot := unanswered(cause, last), notSent(cause, last)
	if e, ok := errors.AsType[*Error](cause); ok && (e.turnedAway || fault.Code(e.Code).Kind() == fault.KindDenied) {
		ifNot = e
	}
	for _, b := range s.queue {
		err := ifNot
		if b.first < s.doubtful {
			err = ifTried
		}
		for i, name := range b.mailboxes() {
			if b.sends[i].done == nil && b.sends[i].err == nil {
				s.keepForFlush(address{b.topic, string(name)}, err)
			}
			b.drop(i, err)
		}
	}
	s.reportDropped()
}

// reportDropped finishes the batches that need no stream, while there is none.
func (s *sender) reportDropped() {
	for len(s.queue) > 0 && s.queue[0].dropped == len(s.queue[0].sends) {
		s.report(nil)
	}
}

// connect runs one stream until it fails, and says whether anything was answered.
func (s *sender) connect(ctx context.Context, epoch uint64) (answered bool, err error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() { s.watch(ctx, cancel) })
	stream, err := s.broker.Send(ctx)
	if err != nil {
		return false, err
	}
	helpers.Go(func() { s.write(ctx, stream, epoch) })
	for ; ; answered = true {
		resp, err := stream.Recv()
		if err != nil {
			return answered, err
		}
		s.mu.Lock()
		if s.written == 0 || !s.queue[0].fits(resp) {
			s.mu.Unlock()
			return answered, errMalformed
		}
		s.lastErr = nil
		s.report(resp)
		s.mu.Unlock()
	}
}

// disconnect makes everything that has no answer due again.
func (s *sender) disconnect(ctx context.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := asError(err)
	if !e.turnedAway {
		s.doubtful = max(s.doubtful, s.sent)
	}
	s.written, s.sent = 0, s.answered
	if ctx.Err() != nil {
		return
	}
	// The broker may still count the stream that broke against the key's connections.
	if e.passes() || e.Code == CodeRateLimited && s.doubtful > s.answered {
		s.lastErr = e
	} else {
		s.abandon(e, nil)
	}
}

// watch cuts a stream that is alive but does not answer.
func (s *sender) watch(ctx context.Context, cut func()) {
	ticker := time.NewTicker(s.patience / 8)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		if s.overdue() {
			cut()
		}
		s.mu.Unlock()
	}
}

// write ends when the stream does. It is Recv that learns why.
func (s *sender) write(ctx context.Context, stream cubbypb.Broker_SendClient, epoch uint64) {
	producer := &cubbypb.Producer{Id: s.id, Epoch: epoch, Resent: s.triedEnd()}
	for {
		for req := s.nextRequest(); req != nil; req = s.nextRequest() {
			req.Producer, producer = producer, nil
			if stream.Send(req) != nil {
				return
			}
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

// triedEnd returns the number below which messages may have been sent before.
func (s *sender) triedEnd() (end uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.queue {
		if b.tried {
			end = b.end()
		}
	}
	return end
}

func (s *sender) nextRequest() *cubbypb.SendRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasWork() {
		return nil
	}
	b := s.queue[s.written]
	s.written, s.sent = s.written+1, b.end()
	req := b.request()
	req.Seen = s.answered
	return req
}
