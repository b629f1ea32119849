package httpapi

import (
	"cmp"
	"context"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

var errNoMailbox = missing("mailbox", `a mailbox's name, or "*" for all of them`)

func (a *api) listCursors(c *call) (reply wire.CursorList, err error) {
	page, err := c.page()
	if err != nil {
		return reply, err
	}
	olderThan, err := c.olderThan()
	if err != nil {
		return reply, err
	}
	state := keyword[broker.CursorState](c.query.Get("state"))
	cursors, next, err := a.broker.Cursors(c.ctx, c.topic(), c.group(), state, olderThan, page)
	return wire.CursorList{
		Mailboxes: convertAll(cursors, func(cursor broker.Cursor) wire.Cursor { return cursorReply(cursor.Mailbox, cursor) }),
		Page:      pageReply(next),
	}, err
}

func cursorReply(name string, cursor broker.Cursor) wire.Cursor {
	return wire.Cursor{
		Name:       name,
		State:      string(cursor.State),
		Since:      cursor.Since.UTC(),
		Head:       cursor.Head,
		Backlog:    cursor.Backlog,
		InFlight:   cursor.InFlight,
		Holder:     cursor.Holder,
		Lane:       cursor.Lane,
		Attempt:    cursor.Attempt,
		LeaseUntil: cursor.LeaseUntil.UTC(),
		NextRetry:  cursor.RetryAt.UTC(),
		Boundary:   cursor.Boundary,
	}
}

func (a *api) release(c *call, req *wire.Release) (wire.Released, error) {
	offset, err := a.broker.Release(c.ctx, c.topic(), c.group(), req.Mailbox, keyword[broker.ReleaseAction](req.Action))
	return wire.Released{Offset: offset}, err
}

func (a *api) rewind(c *call, req *wire.Rewind) (noContent, error) {
	if req.Mailbox == "" {
		return noContent{}, errNoMailbox
	}
	to, err := wire.ParsePosition(cmp.Or(string(req.To), "oldest"))
	if err != nil {
		return noContent{}, err
	}
	return noContent{}, a.broker.Rewind(c.ctx, c.topic(), c.group(), req.Mailbox, to)
}

func (a *api) listDeadLetters(c *call) (wire.DeadLetterList, error) {
	page, err := c.page()
	if err != nil {
		return wire.DeadLetterList{}, err
	}
	filter := broker.DeadFilter{Mailbox: cmp.Or(c.query.Get("mailbox"), broker.Wildcard)}
	letters, next, err := a.broker.DeadLetters(c.ctx, c.topic(), c.group(), filter, page)
	return wire.DeadLetterList{Messages: convertAll(letters, deadLetterReply), Page: pageReply(next)}, err
}

func deadLetterReply(letter broker.DeadLetter) wire.DeadLetter {
	return wire.DeadLetter{
		Message:  messageReply(letter.Message),
		Reason:   letter.Reason,
		Attempts: letter.Attempts,
		DeadAt:   letter.DeadAt.UTC(),
	}
}

func (a *api) redrive(c *call, req *wire.PickDead) (wire.Count, error) {
	return actOnDead(c, req, a.broker.Redrive)
}

func (a *api) purge(c *call, req *wire.PickDead) (wire.Count, error) {
	return actOnDead(c, req, a.broker.Purge)
}

func actOnDead(c *call, req *wire.PickDead, act func(context.Context, string, string, broker.DeadFilter) (int, error)) (wire.Count, error) {
	if req.Mailbox == "" {
		return wire.Count{}, errNoMailbox
	}
	count, err := act(c.ctx, c.topic(), c.group(), broker.DeadFilter{Mailbox: req.Mailbox, Offset: req.Offset})
	return wire.Count{Count: count}, err
}
