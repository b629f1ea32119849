package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A timeline is a stretch of a mailbox as one group sees it. A state needs nothing here: the
// template shows its name, and the style sheet may give it a colour.
type timeline struct {
	Topic topicView
	Name  string
	Box   *mailboxView // nil if it does not exist yet
	// Group is the one of Groups whose states are shown, and Cursor is its place, if it has one.
	Groups  []string
	Group   string
	Cursor  *broker.Cursor
	Entries []entry
	// Older, Newer and Latest lead to other stretches.
	Older, Newer, Latest  string
	MaySend, MaySupersede bool
}

type entry struct {
	messageView
	State broker.Status // "" if the message is not for the group
}

func (c *call) timelinePage() error {
	// A form that was refused has the mailbox and the group in view under other names.
	name, group := cmp.Or(c.form.Get("name"), c.form.Get("mailbox")), c.form.Get("group")
	if c.r.Method == http.MethodPost {
		group = c.form.Get("view")
	}
	box, err := c.broker.Mailbox(c.ctx, c.topic(), name)
	if err != nil && fault.CodeOf(err) != fault.MailboxNotFound {
		return err
	}
	t := timeline{Name: name, Group: group}
	if err == nil {
		t.Box = &mailboxView{box}
		if err := c.readTimeline(&t); err != nil {
			return err
		}
	}
	if t.Topic, err = c.findTopic(); err != nil {
		return err
	}
	if scope := (access.Scope{Topic: c.topic(), Mailbox: name}); t.Topic.Type.IsOrdered() {
		t.MaySend, t.MaySupersede = c.caller.May(access.Send, scope), c.caller.May(access.Supersede, scope)
	}
	here := c.form.keep(mailboxPath(c.topic(), name, t.Group), "from")
	c.form.fill("group", t.Group)
	return c.show("timeline", page{Title: name, Section: "topics", Trail: c.topicTrail(c.mailboxesLink()), Live: here, Data: t})
}

func (c *call) readTimeline(t *timeline) error {
	stretch, err := c.readStretch(t.Name)
	if err != nil {
		return err
	}
	states, err := c.broker.Statuses(c.ctx, c.topic(), t.Name, stretch.Messages)
	if err != nil {
		return err
	}
	groups := map[string]broker.Status{}
	for _, byGroup := range states {
		maps.Copy(groups, byGroup)
	}
	for _, cursor := range t.Box.Cursors {
		groups[cursor.Group] = ""
	}
	if t.Groups = slices.Sorted(maps.Keys(groups)); !slices.Contains(t.Groups, t.Group) {
		if t.Group = ""; len(t.Groups) > 0 {
			t.Group = t.Groups[0]
		}
	}
	if i := slices.IndexFunc(t.Box.Cursors, func(cursor broker.Cursor) bool { return cursor.Group == t.Group }); i >= 0 {
		t.Cursor = &t.Box.Cursors[i]
	}
	for i, m := range stretch.Messages {
		t.Entries = append(t.Entries, entry{previewMessage(m), states[i][t.Group]})
	}

	latest := mailboxPath(c.topic(), t.Name, t.Group)
	if start := stretch.Next - uint64(len(stretch.Messages)); start > t.Box.First {
		t.Older = with(latest, "from", fmt.Sprint(start-min(pageSize, start-t.Box.First)))
	}
	if stretch.More {
		t.Newer = with(latest, "from", fmt.Sprint(stretch.Next))
	}
	if c.form.Has("from") {
		t.Latest = latest
	}
	return nil
}

// readStretch returns the messages that the address asks for, or else the latest.
func (c *call) readStretch(name string) (broker.Stretch, error) {
	if c.form.Has("from") {
		from, err := c.form.offset("from")
		if err != nil {
			return broker.Stretch{}, err
		}
		return c.broker.Read(c.ctx, c.topic(), name, mailbox.Position{Kind: mailbox.AtOffset, N: from}, pageSize)
	}
	// Large messages end a read early, and then fewer are asked for.
	for count := pageSize; ; count /= 2 {
		stretch, err := c.broker.Read(c.ctx, c.topic(), name, mailbox.Position{Kind: mailbox.AtLast, N: uint64(count)}, count)
		if err != nil || !stretch.More || len(stretch.Messages) == count || count == 1 {
			return stretch, err
		}
	}
}

func (c *call) send() error {
	return c.compose("sent", func(m broker.Outgoing) error {
		results, err := c.broker.Send(c.ctx, c.topic(), []broker.Outgoing{m})
		if err != nil {
			return err
		}
		return results[0].Err
	})
}

func (c *call) supersede() error {
	return c.compose("superseded", func(m broker.Outgoing) error {
		_, err := c.broker.Supersede(c.ctx, c.topic(), c.form.Get("group"), m)
		return err
	})
}

// compose does what one of the buttons under a timeline says with the message in their form.
func (c *call) compose(notice string, act func(broker.Outgoing) error) error {
	if _, err := c.findTopic(); err != nil { // or a send would create it
		return err
	}
	m := broker.Outgoing{Mailbox: c.form.Get("mailbox")}
	m.Body = []byte(c.form.text("body"))
	for line := range strings.Lines(c.form.text("properties")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		key, value, ok := strings.Cut(line, "=")
		if !ok {
			return c.again(c.timelinePage, "properties", fault.New(fault.InvalidProperty, "write %.40q as name=value", line))
		}
		m.Properties = append(m.Properties, mailbox.Property{Key: strings.TrimSpace(key), Value: strings.TrimSpace(value)})
	}
	switch err := act(m); fault.CodeOf(err) {
	case "":
		return c.done(mailboxPath(c.topic(), m.Mailbox, c.form.Get("view")), notice)
	case fault.InvalidProperty, fault.PropertiesTooLarge:
		return c.again(c.timelinePage, "properties", err)
	default:
		return c.again(c.timelinePage, "", err)
	}
}
