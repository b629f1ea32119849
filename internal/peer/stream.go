package peer

import (
	"context"
	"io"
	"reflect"

	"google.golang.org/grpc"

	"github.com/cubbymq/cubby/internal/fault"
)

// A pipe is one end of a gRPC stream, or of its likeness within a node.
type pipe interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A Stream is one end of a dialogue, whose messages keep their order. One goroutine
// may send while another receives.
type Stream[Out, In any] struct {
	pipe pipe
	// The rest is for the end that opened it.
	closeSend func() error
	cancel    context.CancelFunc
}

// Send fails once the dialogue is over.
func (s *Stream[Out, In]) Send(message *Out) error { return s.pipe.SendMsg(message) }

// Receive returns io.EOF if the other end has finished.
func (s *Stream[Out, In]) Receive() (*In, error) {
	message := new(In)
	return message, s.pipe.RecvMsg(message)
}

// Finish tells the handler that nothing more will be sent. It counts as a send.
func (s *Stream[Out, In]) Finish() { _ = s.closeSend() }

// Close ends a dialogue that this end opened.
func (s *Stream[Out, In]) Close() { s.cancel() }

// Handle has s run handler for each dialogue in which the caller sends Qs. Its
// return ends the dialogue, and with that any Receive.
func Handle[Q, A any](s *Server, handler func(context.Context, *Stream[A, Q])) {
	s.handlers[methodOf[Q]()] = func(ctx context.Context, p pipe) { handler(ctx, &Stream[A, Q]{pipe: p}) }
}

// Open starts a dialogue, which lasts until it is closed or ctx ends. If it fails,
// the other node has heard nothing.
func Open[Q, A any](ctx context.Context, p *Peer) (*Stream[Q, A], error) {
	ctx, cancel := context.WithCancel(ctx)
	if p.IsSelf() {
		near := p.converse(ctx, p.server.handlers[methodOf[Q]()])
		return &Stream[Q, A]{near, near.CloseSend, cancel}, nil
	}
	conn, err := p.connection()
	var stream grpc.ClientStream
	if err == nil {
		stream, err = conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, methodOf[Q]())
	}
	if err != nil {
		cancel()
		return nil, fault.Moving("node %s cannot be reached, and nothing was changed; retry shortly: %v", p.ID, err)
	}
	return &Stream[Q, A]{stream, stream.CloseSend, cancel}, nil
}

// Lost words the failure of a dialogue in which p may have been asked to change something.
func (p *Peer) Lost(cause error) error {
	return fault.New(fault.OutcomeUnknown,
		"this request may or may not have taken effect, so retry it with the same ids: node %s stopped answering: %v", p.ID, cause)
}

// A localPipe is one end of a node's dialogue with itself.
type localPipe struct {
	out, in chan any
	// Each end closes its own finished. over is closed when the caller gives up.
	finished, theirs chan struct{}
	over, deaf       <-chan struct{}
}

func (p *Peer) converse(ctx context.Context, handle func(context.Context, pipe)) *localPipe {
	handling, handled := context.WithCancel(ctx)
	near := &localPipe{make(chan any), make(chan any), make(chan struct{}), make(chan struct{}), ctx.Done(), handling.Done()}
	far := &localPipe{near.in, near.out, near.theirs, near.finished, handling.Done(), handling.Done()}
	p.handlers.Go(func() {
		defer context.AfterFunc(p.open, handled)()
		defer close(far.finished)
		defer handled()
		handle(handling, far)
	})
	return near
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
