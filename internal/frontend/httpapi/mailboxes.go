package httpapi

import (
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func (a *api) listMailboxes(c *call) (reply wire.MailboxList, err error) {
	page, err := c.page()
	if err != nil {
		return reply, err
	}
	boxes, next, err := a.broker.Mailboxes(c.ctx, c.topic(), c.query.Get("prefix"), page)
	return wire.MailboxList{Mailboxes: convertAll(boxes, mailboxReply), Page: pageReply(next)}, err
}

func (a *api) putMailbox(c *call, req *wire.PolicyPatch) (wire.MailboxDetails, error) {
	box, created, err := a.broker.PutMailbox(c.ctx, c.topic(), c.mailbox(), overridesOf(req))
	if err != nil {
		return wire.MailboxDetails{}, err
	}
	c.noteCreated(created)
	return detailsReply(box), nil
}

func (a *api) getMailbox(c *call) (wire.MailboxDetails, error) {
	box, err := a.broker.Mailbox(c.ctx, c.topic(), c.mailbox())
	return detailsReply(box), err
}

func (a *api) deleteMailbox(c *call) (noContent, error) {
	return noContent{}, a.broker.DeleteMailbox(c.ctx, c.topic(), c.mailbox())
}

func detailsReply(box broker.Mailbox) wire.MailboxDetails {
	return wire.MailboxDetails{
		Mailbox: mailboxReply(box),
		Groups:  convertAll(box.Cursors, func(cursor broker.Cursor) wire.Cursor { return cursorReply(cursor.Group, cursor) }),
	}
}

func mailboxReply(box broker.Mailbox) wire.Mailbox {
	return wire.Mailbox{
		Name:        box.Name,
		FirstOffset: box.First,
		NextOffset:  box.End,
		Messages:    box.End - box.First,
		Bytes:       box.Bytes,
		CreatedAt:   box.CreatedAt.UTC(),
		LastWrite:   box.LastWrite.UTC(),
		Policy:      policyReply(box.Policy),
		Overrides:   overridden(&box.Overrides),
	}
}

// overridden names the settings that a mailbox has values of its own for.
func overridden(o *mailbox.Overrides) (names []string) {
	note := func(name string, isOwn bool) {
		if isOwn {
			names = append(names, name)
		}
	}
	note("auto_delete", o.AutoDelete.Value != nil)
	note("expiration", o.Expiration.Value != nil)
	note("retention", o.Retention.Value != nil)
	note("keep_unsettled", o.KeepUnsettled.Value != nil)
	note("max_mailbox_messages", o.MaxMessages.Value != nil)
	note("max_mailbox_bytes", o.MaxBytes.Value != nil)
	return names
}
