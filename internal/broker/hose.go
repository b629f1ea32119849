package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
)

// A tapCall is one step of a dialogue with a tap. Open and Next each get one answer.
type tapCall struct {
	Open *forDesk[tapJob]
	// Next with Hurry is for a context that has ended. Hurry alone ends that of the last.
	Next, Hurry, Pause bool
}

type tapAnswer struct {
	Drawn   drawn
	Hurried bool
	Refusal *fault.Error
}

// A hose is the way to a tap at a group's home. It draws only when asked, so the consumer
// holds the tap back just as it would on one machine.
type hose struct {
	serving context.Context
	to      *peer.Peer
	stream  *peer.Stream[tapCall, tapAnswer]
	sending sync.Mutex
	// answers is closed, after broken is set, when the dialogue is over.
	answers chan *tapAnswer
	broken  error
}

func (n *node) openTap(ctx context.Context, g *group, job *tapJob) (h *hose, err error) {
	err = n.atHome(ctx, uint64(g.id()), func(p *peer.Peer) error {
		stream, err := peer.Open[tapCall, tapAnswer](n.broker.running, p)
		if err != nil {
			return err
		}
		h = &hose{serving: n.broker.serving, to: p, stream: stream, answers: make(chan *tapAnswer, 1)}
		go h.listen()
		defer context.AfterFunc(ctx, stream.Close)()
		h.send(tapCall{Open: &forDesk[tapJob]{g.id(), n.CatalogVersion(), *job}})
		if _, err = h.unwrap(<-h.answers); err != nil {
			stream.Close()
		}
		return cmp.Or(ctx.Err(), err)
	})
	return h, err
}

func (h *hose) listen() {
	defer close(h.answers)
	for {
		answer, err := h.stream.Receive()
		if err != nil {
			h.broken = fault.Moving("node %s, which has the group's consumers, stopped answering; retry shortly", h.to.ID)
			return
		}
		h.answers <- answer // there is room, since one is asked for at a time
	}
}

func (h *hose) send(call tapCall) {
	h.sending.Lock()
	defer h.sending.Unlock()
	_ = h.stream.Send(&call) // if this fails, so does listen
}

func (h *hose) unwrap(answer *tapAnswer) (drawn, error) {
	switch {
	case answer == nil:
		return drawn{}, h.broken
	case answer.Hurried:
		return drawn{}, context.Canceled
	default:
		return answer.Drawn, answer.Refusal.Err()
	}
}

func (h *hose) next(ctx context.Context) (drawn, error) {
	if h.serving.Err() != nil {
		return drawn{}, errDraining
	}
	h.send(tapCall{Next: true, Hurry: ctx.Err() != nil})
	select {
	case answer := <-h.answers:
		return h.unwrap(answer)
	case <-ctx.Done():
	case <-h.serving.Done():
	}
	h.send(tapCall{Hurry: true})
	got, err := h.unwrap(<-h.answers)
	if errors.Is(err, context.Canceled) {
		err = cmp.Or[error](ctx.Err(), errDraining)
	}
	return got, err
}

func (h *hose) pause() { h.send(tapCall{Pause: true}) }

// close waits for the tap to close, so that what the consumer does next comes after that.
func (h *hose) close() {
	defer h.stream.Close()
	defer time.AfterFunc(time.Second, h.stream.Close).Stop()
	h.sending.Lock()
	h.stream.Finish()
	h.sending.Unlock()
	for range h.answers {
	}
}

func (n *node) serveTap(ctx context.Context, stream *peer.Stream[tapAnswer, tapCall]) {
	call, err := stream.Receive()
	if err != nil {
		return
	}
	var t *tap
	d, err := n.findDesk(ctx, call.Open.Group, call.Open.CatalogVersion)
	if err == nil {
		t, err = n.broker.openTap(ctx, d, &call.Open.Job)
	}
	if _ = stream.Send(&tapAnswer{Refusal: fault.Flatten(err)}); err != nil {
		return
	}
	defer func() {
		if errors.Is(err, io.EOF) {
			t.close()
		} else { // The node failed, not the consumer, which may be slow to find that out.
			t.closeWith(credit.Patience)
		}
	}()

	var drawing sync.WaitGroup
	defer drawing.Wait()
	hurry := context.CancelFunc(func() {})
	defer func() { hurry() }()
	for call, err = stream.Receive(); err == nil; call, err = stream.Receive() {
		switch {
		case call.Pause:
			t.pause()
		case call.Next:
			drawing.Wait()
			hurry()
			hurry = draw(ctx, &drawing, t, call.Hurry, stream)
		case call.Hurry:
			hurry()
		}
	}
}

// draw answers one Next, and returns the way to hurry that.
func draw(ctx context.Context, drawing *sync.WaitGroup, t *tap, hurried bool, stream *peer.Stream[tapAnswer, tapCall]) context.CancelFunc {
	ctx, hurry := context.WithCancel(ctx)
	if hurried {
		hurry()
	}
	drawing.Go(func() {
		got, err := t.next(ctx)
		_ = stream.Send(&tapAnswer{got, errors.Is(err, context.Canceled), fault.Flatten(err)}) // if this fails, so does Receive
	})
	return hurry
}
