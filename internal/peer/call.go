package peer

import (
	"context"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
)

// lastWord is how long a caller that has given up still listens for the answer.
const lastWord = 500 * time.Millisecond

type reply[A any] struct {
	Answer  A
	Refusal *fault.Error
}

// Answer has s run answer for each [Call] with a Q.
func Answer[Q, A any](s *Server, answer func(context.Context, Q) (A, error)) {
	s.direct[methodOf[Q]()] = answer
	Handle(s, func(ctx context.Context, stream *Stream[reply[A], Q]) {
		question, err := stream.Receive()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() { // ends with the dialogue
			_, _ = stream.Receive()
			cancel()
		}()
		a, err := answer(ctx, *question)
		_ = stream.Send(&reply[A]{a, fault.Flatten(err)}) // if this fails, the caller knows
	})
}

// Call asks a node one question. When ctx ends, so does that of the answering function,
// and what it returns in the next moment still arrives: it may have taken something
// that the caller has to give back.
func Call[Q, A any](ctx context.Context, p *Peer, question Q) (answer A, err error) {
	if p.IsSelf() {
		return p.server.direct[methodOf[Q]()].(func(context.Context, Q) (A, error))(ctx, question)
	}
	lasting, cut := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cut()
	asked := make(chan *Stream[Q, reply[A]], 1)
	watching.Go(func() { hurry(ctx, lasting, asked, cut) })

	stream, err := Open[Q, reply[A]](lasting, p)
	if err == nil {
		_ = stream.Send(&question) // Receive has the reason
		asked <- stream
		var r *reply[A]
		if r, err = stream.Receive(); err != nil {
			err = p.Lost(err)
		} else {
			answer, err = r.Answer, r.Refusal.Err()
		}
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return answer, err
}

// hurry passes on the end of a caller's context.
func hurry[Q, A any](ctx, lasting context.Context, asked <-chan *Stream[Q, A], cut func()) {
	select {
	case <-lasting.Done():
		return
	case <-ctx.Done():
	}
	defer time.AfterFunc(lastWord, cut).Stop()
	select {
	case stream := <-asked:
		stream.Finish()
		<-lasting.Done()
	case <-lasting.Done():
	}
}
