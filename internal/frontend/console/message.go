package console

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// How much of a body is shown in a list, and on its own page.
const (
	previewBytes = 600
	bodyBytes    = 256 << 10
	// previewLabels is how many of a message's properties a list shows.
	previewLabels = 8
)

// A messageView is a message with its body as text.
type messageView struct {
	broker.Message
	Text            string
	Size            int64
	IsBinary, IsCut bool
	// Labels are its tag, keys and properties.
	Labels []mailbox.Property
}

func viewMessage(m broker.Message, most int) messageView {
	v := messageView{Message: m, Size: int64(len(m.Body)), IsBinary: !utf8.Valid(m.Body)}
	if v.IsBinary {
		most /= 5 // a dump has about that many characters to a byte
		v.Text = hex.Dump(m.Body[:min(len(m.Body), most)])
	} else {
		v.Text = cut(string(m.Body[:min(len(m.Body), most)]), most)
	}
	v.IsCut = len(m.Body) > most
	for _, p := range []mailbox.Property{
		{Key: "tag", Value: m.Tag}, {Key: "keys", Value: strings.Join(m.Keys, " ")},
		{Key: "content type", Value: m.ContentType}, {Key: "response topic", Value: m.ResponseTopic},
	} {
		if p.Value != "" {
			v.Labels = append(v.Labels, p)
		}
	}
	v.Labels = append(v.Labels, m.Properties...)
	return v
}

// previewMessage keeps a list small whatever its messages hold.
func previewMessage(m broker.Message) messageView {
	v := viewMessage(m, previewBytes)
	if len(v.Labels) > previewLabels {
		v.Labels, v.IsCut = v.Labels[:previewLabels], true
	}
	for i, p := range v.Labels {
		v.Labels[i] = mailbox.Property{Key: cut(p.Key, previewBytes/2), Value: cut(p.Value, previewBytes/2)}
		v.IsCut = v.IsCut || v.Labels[i] != p
	}
	return v
}

func cut(text string, most int) string { return strings.ToValidUTF8(text[:min(len(text), most)], "") }

// A messageDetails is a message on its own page: a stored one, or a dead letter.
type messageDetails struct {
	messageView
	Topic, Group string
	States       map[string]broker.Status
	Dead         *broker.DeadLetter
	MayRedrive   bool
}

func (c *call) messagePage() error {
	name := c.form.Get("mailbox")
	offset, err := c.form.offset("offset")
	if err != nil {
		return err
	}
	m, err := c.broker.Message(c.ctx, c.topic(), name, offset)
	if err != nil {
		return err
	}
	d := messageDetails{messageView: viewMessage(m, bodyBytes), Topic: c.topic()}
	if states, err := c.broker.Statuses(c.ctx, c.topic(), name, []broker.Message{m}); c.got(err) {
		d.States = states[0]
	}
	trail := c.topicTrail(c.mailboxesLink(), link{name, mailboxPath(c.topic(), name, "")})
	return c.show("message", page{Title: fmt.Sprint("Message ", offset), Section: "topics", Trail: trail, Data: d})
}
