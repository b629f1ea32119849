package console

import (
	"github.com/cubbymq/cubby/internal/broker"
)

// mailboxesPage costs the same however many there are: it reads one page from each shard,
// and the total is a counter.
func (c *call) mailboxesPage() error {
	boxes, next, err := c.broker.Mailboxes(c.ctx, c.topic(), c.form.value("prefix"), c.form.page("after"))
	if err != nil {
		return err
	}
	t, err := c.findTopic()
	if err != nil {
		return err
	}
	data := struct {
		topicView
		Stats     *broker.TopicStats // nil for a caller that has only some mailboxes
		Mailboxes []mailboxView
		Pager     pager
	}{topicView: t}
	data.Pager = c.form.pager(c.form.keep(topicPath(t.Name)+"/mailboxes", "prefix"), "after", next)
	if stats, err := c.broker.TopicStats(c.ctx, t.Name); c.got(err) {
		data.Stats = &stats
	}
	for _, box := range boxes {
		data.Mailboxes = append(data.Mailboxes, mailboxView{box})
	}
	return c.show("mailboxes", page{Title: "Mailboxes", Section: "topics", Trail: c.topicTrail(), Data: data})
}

type mailboxView struct{ broker.Mailbox }

// Count is the number of messages stored.
func (m mailboxView) Count() uint64 { return m.End - m.First }

func (c *call) mailboxesLink() link { return link{"Mailboxes", topicPath(c.topic()) + "/mailboxes"} }
