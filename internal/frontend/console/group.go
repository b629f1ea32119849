package console

import (
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/httpstatus"
)

// A groupDetails has nil for a part that is not the caller's to see.
type groupDetails struct {
	groupView
	IsOrdered, MayChange bool
	Consumers            *list[broker.Consumer]
	Lanes                []broker.Lane
	// Dealt is the sum of the lanes' deliveries.
	Dealt  int64
	States []broker.CursorState
	Stuck  *list[broker.Cursor]
	Dead   *list[deadView]
}

type deadView struct {
	messageView
	Reason   string
	Attempts int
	DeadAt   time.Time
}

// groupAddress keeps the filter and the place in each list.
func (c *call) groupAddress() string {
	return c.form.keep(groupPath(c.topic(), c.group()), "state", "older_than", "consumers_after", "stuck_after", "dead_after")
}

func (c *call) groupPage() error {
	topic, name, here := c.topic(), c.group(), c.groupAddress()
	g, err := c.broker.Group(c.ctx, topic, name)
	if err != nil {
		return err
	}
	t, err := c.findTopic()
	if err != nil {
		return err
	}
	d := groupDetails{
		groupView: t.viewGroup(g), IsOrdered: t.Type.IsOrdered(), States: []broker.CursorState{broker.InFlight, broker.Retrying, broker.Ready},
		MayChange: c.caller.May(access.Admin, access.Scope{Topic: topic, Mailbox: access.All, Group: name}),
	}
	if stats, err := c.broker.GroupStats(c.ctx, topic, name); c.got(err) {
		d.Stats = &stats
	}
	if found, next, err := c.broker.Consumers(c.ctx, topic, name, c.form.page("consumers_after")); c.got(err) {
		d.Consumers = &list[broker.Consumer]{found, c.form.pager(here, "consumers_after", next)}
	}
	if lanes, err := c.broker.Lanes(c.ctx, topic, name); c.got(err) {
		for _, lane := range lanes {
			d.Lanes, d.Dealt = append(d.Lanes, lane), d.Dealt+lane.Delivered
		}
	}
	d.Stuck = c.findStuck(here)
	if found, next, err := c.broker.DeadLetters(c.ctx, topic, name, broker.DeadFilter{Mailbox: broker.Wildcard}, c.form.page("dead_after")); c.got(err) {
		d.Dead = &list[deadView]{Pager: c.form.pager(here, "dead_after", next)}
		for _, l := range found {
			d.Dead.Items = append(d.Dead.Items, deadView{previewMessage(l.Message), l.Reason, l.Attempts, l.DeadAt})
		}
	}
	return c.show("group", page{Title: name, Section: "topics", Trail: c.topicTrail(), Live: here, Data: d})
}

func (c *call) findStuck(here string) *list[broker.Cursor] {
	var olderThan time.Duration
	if c.form.value("older_than") != "" {
		var err error
		if olderThan, err = c.form.duration("older_than"); err != nil {
			c.status, c.form.errors["older_than"] = httpstatus.Of(fault.CodeOf(err)), sentence(err.Error())
			return &list[broker.Cursor]{}
		}
	}
	found, next, err := c.broker.Cursors(c.ctx, c.topic(), c.group(), broker.CursorState(c.form.Get("state")), olderThan, c.form.page("stuck_after"))
	if !c.got(err) {
		return nil
	}
	return &list[broker.Cursor]{found, c.form.pager(here, "stuck_after", next)}
}

func (c *call) release() error {
	if _, err := c.broker.Release(c.ctx, c.topic(), c.group(), c.form.Get("mailbox"), broker.ReleaseAction(c.form.Get("action"))); err != nil {
		return c.again(c.groupPage, "", err)
	}
	return c.done(c.groupAddress(), "released")
}

func (c *call) deadFilter() (broker.DeadFilter, error) {
	filter := broker.DeadFilter{Mailbox: c.form.Get("mailbox")}
	if filter.Mailbox == broker.Wildcard && !c.form.Has("offset") {
		return filter, nil
	}
	offset, err := c.form.offset("offset")
	filter.Offset = &offset
	return filter, err
}

var errNoLetter = fault.New(fault.MessageNotFound, "there is no such dead letter; it may have been sent back or purged")

func (c *call) deadLetterPage() error {
	filter, err := c.deadFilter()
	if err != nil {
		return err
	}
	letters, _, err := c.broker.DeadLetters(c.ctx, c.topic(), c.group(), filter, broker.Page{Limit: 1})
	if err != nil {
		return err
	}
	if len(letters) == 0 {
		return errNoLetter
	}
	d := messageDetails{
		messageView: viewMessage(letters[0].Message, bodyBytes), Topic: c.topic(), Group: c.group(), Dead: &letters[0],
		MayRedrive: c.caller.May(access.Admin, access.Scope{Topic: c.topic(), Mailbox: filter.Mailbox, Group: c.group()}),
	}
	trail := c.topicTrail(link{c.group(), groupPath(c.topic(), c.group())})
	return c.show("message", page{Title: "Dead letter", Section: "topics", Trail: trail, Data: d})
}

func (c *call) redrive() error {
	filter, err := c.deadFilter()
	if err != nil {
		return err
	}
	count, err := c.broker.Redrive(c.ctx, c.topic(), c.group(), filter)
	if err == nil && count == 0 {
		err = errNoLetter
	}
	if err != nil {
		return c.again(c.groupPage, "", err)
	}
	return c.done(c.groupAddress(), "redriven")
}
