package console

import (
	"strings"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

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
		_, err := c.broker.Supersede(c.ctx, c.topic(), c.form.value("group"), m)
		return err
	})
}

func (c *call) steer() error {
	return c.compose("steered", func(m broker.Outgoing) error {
		_, err := c.broker.Steer(c.ctx, c.topic(), c.form.value("group"), m)
		return err
	})
}

func (c *call) withdraw() error {
	name := c.form.Get("mailbox")
	offset, err := c.form.offset("offset")
	if err == nil {
		err = c.broker.Withdraw(c.ctx, c.topic(), name, offset)
	}
	if err != nil {
		return c.again(c.timelinePage, "", err)
	}
	return c.done(mailboxPath(c.topic(), name, c.form.Get("view")), "withdrawn")
}

// orders reads the form's options. If one cannot be read, it returns that field's name.
func (f form) orders() (orders broker.Orders, field string, err error) {
	orders.IfIdle, orders.Fence = f.value("if_idle"), f.value("fence")
	if text := f.value("ttl"); text != "" {
		ttl, err := duration.Parse(text)
		if err != nil {
			return orders, "ttl", fault.New(fault.InvalidArgument, "%v", err)
		}
		orders.TTL = &ttl
	}
	if f.value("through") != "" {
		through, err := f.offset("through")
		if err != nil {
			return orders, "through", err
		}
		orders.Through = &through
	}
	return orders, "", nil
}

// compose does what one of the buttons under a timeline says with the message in their form.
func (c *call) compose(notice string, act func(broker.Outgoing) error) error {
	if _, err := c.findTopic(); err != nil { // or a send would create it
		return err
	}
	orders, field, err := c.form.orders()
	if err != nil {
		return c.again(c.timelinePage, field, err)
	}
	m := broker.Outgoing{Mailbox: c.form.Get("mailbox"), Orders: orders}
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
	case fault.Busy:
		return c.again(c.timelinePage, "if_idle", err)
	case fault.Fenced, fault.InvalidReceipt:
		return c.again(c.timelinePage, "fence", err)
	default:
		return c.again(c.timelinePage, blame(err, "ttl", "through"), err)
	}
}
