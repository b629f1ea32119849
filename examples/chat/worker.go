package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/client"
)

// A worker answers the prompts of any chat. It remembers nothing, so another can take
// its place in the middle of a turn.
type worker struct {
	cubby *client.Client
	name  string
	model model
}

func (w worker) run(ctx context.Context) error {
	all := client.Subscription{Topic: prompts, Group: group, Mailboxes: []string{client.AllMailboxes}}
	consumer, err := w.cubby.Consume(ctx, all, w.handle)
	if err != nil {
		return err
	}
	select {
	case <-consumer.Done():
		return consumer.Err()
	case <-ctx.Done():
		// This hands the running turns to the other workers at once.
		if err := consumer.Close(ctx); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

func (w worker) handle(ctx context.Context, d *client.Delivery) error {
	switch d.Control {
	case client.ControlSupersede: // the client has cancelled the turn's context
		if d.Boundary == 0 {
			return nil // nothing came before it
		}
		_, err := w.write(ctx, d, d.ID, event{Kind: "stopped", Turn: d.Boundary - 1})
		return err
	case client.ControlSteer: // the turn finds it in the reply mailbox, whoever runs it by then
		hint, err := parse(d.Message)
		if err != nil {
			d.Reject(err.Error())
			return nil
		}
		_, err = w.write(ctx, d, d.ID, hint)
		return err
	default:
		return w.answer(ctx, d)
	}
}

// answer follows the reply mailbox, and adds a token whenever it has read as far as its
// own last write. So it goes on from wherever an earlier attempt got to.
func (w worker) answer(ctx context.Context, d *client.Delivery) error {
	written, err := w.write(ctx, d, "", event{"start", d.Offset, w.name})
	if err != nil {
		return err
	}
	var hints, said []string
	for m, err := range w.cubby.Read(ctx, replies, d.Mailbox, client.Oldest()) {
		if err != nil {
			return err
		}
		switch e, err := parse(m); {
		case err != nil, e.Turn != d.Offset: // not of this turn
		case e.Kind == "hint":
			hints = append(hints, e.Text)
		case e.Kind == "token":
			said = append(said, e.Text)
		case e.Kind == "done":
			return nil
		}
		if m.Offset < written {
			continue
		}
		next := event{Kind: "token", Turn: d.Offset}
		if next.Text, err = w.model(ctx, string(d.Body), hints, said); err != nil {
			return err
		} else if next.Text == "" {
			next.Kind = "done"
		}
		if written, err = w.write(ctx, d, fmt.Sprintf("%d-%d", d.Offset, len(said)), next); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// write adds to the reply and returns the offset. The fence refuses it once d has been
// stopped or given to another worker, and the request id makes it safe to repeat.
func (w worker) write(ctx context.Context, d *client.Delivery, requestID string, e event) (uint64, error) {
	m := e.message(d.Mailbox)
	m.Fence, m.RequestID = d.Receipt(), requestID
	sent, err := w.cubby.Send(ctx, replies, m)
	return sent.Offset, err
}
