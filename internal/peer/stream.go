package peer

import (
	"context"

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
	stream, err := p.start(ctx, methodOf[Q]())
	if err != nil {
		cancel()
		return nil, fault.Moving("node %s cannot be reached, and nothing was changed; retry shortly: %v", p.ID, err)
	}
	return &Stream[Q, A]{stream, stream.CloseSend, cancel}, nil
}

type callersPipe interface {
	pipe
	CloseSend() error
}

func (p *Peer) start(ctx context.Context, method string) (callersPipe, error) {
	if p.IsSelf() {
		return p.converse(ctx, p.server.handlers[method])
	}
	conn, err := p.connection()
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
}

// Lost words the failure of a dialogue in which p may have been asked to change something.
func (p *Peer) Lost(cause error) error {
	return fault.New(fault.OutcomeUnknown,
		"this request may or may not have taken effect, so retry it with the same ids: node %s stopped answering: %v", p.ID, cause)
}
