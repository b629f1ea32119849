package httpapi

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) listHeld(c *call) (wire.HeldList, error) {
	page, err := c.page()
	if err != nil {
		return wire.HeldList{}, err
	}
	held, next, err := a.broker.Held(c.ctx, c.topic(), page)
	return wire.HeldList{Messages: convertAll(held, heldReply), Page: pageReply(next)}, err
}

func heldReply(held broker.HeldMessage) wire.HeldMessage {
	reply := wire.HeldMessage{
		ID:         held.ID,
		Handle:     held.Handle,
		Payload:    wire.NewPayload(held.Body),
		Properties: broker.PropertyMap(held.Properties),
		Tag:        held.Tag,
		Keys:       held.Keys,
		SentAt:     held.SentAt.UTC(),
		DeliverAt:  held.DeliverAt.Std(),
	}
	if held.DeliverAt == 0 {
		reply.AbandonAt = held.Until.UTC()
	}
	return reply
}

func (a *api) recall(c *call, req *wire.EndHold) (wire.Ended, error) {
	return endHold(c, req, a.broker.Recall)
}

func (a *api) commit(c *call, req *wire.EndHold) (wire.Ended, error) {
	return endHold(c, req, a.broker.Commit)
}

func (a *api) rollback(c *call, req *wire.EndHold) (wire.Ended, error) {
	return endHold(c, req, a.broker.Rollback)
}

func endHold(c *call, req *wire.EndHold, end func(context.Context, string, string) (string, error)) (wire.Ended, error) {
	if req.Handle == "" {
		return wire.Ended{}, missing("handle", "the one that the send returned")
	}
	id, err := end(c.ctx, c.topic(), req.Handle)
	return wire.Ended{ID: id}, err
}

func (a *api) awaitCheck(c *call, req *wire.AwaitCheck) (wire.Checks, error) {
	held, err := a.broker.NextCheck(c.ctx, c.topic(), time.Duration(req.Wait))
	if held == nil {
		return wire.Checks{}, err
	}
	return wire.Checks{Messages: []wire.HeldMessage{heldReply(*held)}}, nil
}
