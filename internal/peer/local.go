package peer

import (
	"context"
	"io"
	"reflect"
)

// A localPipe is one end of a node's dialogue with itself.
type localPipe struct {
	out, in chan any
	// Each end closes its own finished. over is closed when the caller gives up.
	finished, theirs chan struct{}
	over, deaf       <-chan struct{}
}

func (p *Peer) converse(ctx context.Context, handle func(context.Context, pipe)) (callersPipe, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return nil, errGone
	}
	handling, handled := context.WithCancel(ctx)
	near := &localPipe{make(chan any), make(chan any), make(chan struct{}), make(chan struct{}), ctx.Done(), handling.Done()}
	far := &localPipe{near.in, near.out, near.theirs, near.finished, handling.Done(), handling.Done()}
	p.handlers.Go(func() {
		defer context.AfterFunc(p.open, handled)()
		defer close(far.finished)
		defer handled()
		handle(handling, far)
	})
	return near, nil
}

func (l *localPipe) SendMsg(message any) error {
	select {
	case l.out <- message:
		return nil
	case <-l.deaf:
		return io.EOF
	}
}

func (l *localPipe) RecvMsg(into any) error {
	select {
	case message := <-l.in:
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(message).Elem())
		return nil
	case <-l.theirs:
		return io.EOF
	case <-l.over:
		return context.Canceled
	}
}

func (l *localPipe) CloseSend() error {
	close(l.finished)
	return nil
}
