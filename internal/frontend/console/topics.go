package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

// A topicView is a topic, and what the caller may see of it and do to it.
type topicView struct {
	broker.Topic
	// Figures is nil for a caller that has only part of it.
	Figures            *figures
	MayChange, MayRead bool
}

// IsLite reports whether auto delete applies.
func (t topicView) IsLite() bool { return t.Type == broker.Lite }

// figures are a topic's, with the sums over the groups that the caller may see.
type figures struct {
	broker.TopicReport
	Sum       broker.GroupStats
	HasGroups bool // whether the caller may see any
}

func (c *call) viewTopic(t broker.Topic) topicView {
	return topicView{
		Topic:     t,
		MayChange: c.caller.May(access.Admin, wholeTopic(t.Name)),
		MayRead:   c.caller.NeedSome(access.Read, t.Name, "") == nil,
	}
}

// findTopic also keeps the rest of the call from bringing the topic back, if it is deleted meanwhile.
func (c *call) findTopic() (topicView, error) {
	c.ctx = broker.WithoutNewTopics(c.ctx)
	t, err := c.broker.Topic(c.ctx, c.topic())
	return c.viewTopic(t), err
}

// addFigures asks the shards once for all the topics.
func (c *call) addFigures(topics []topicView) {
	if len(topics) == 0 {
		return
	}
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
	}
	reports, err := c.broker.Report(c.ctx, names...)
	if !c.got(err) {
		return
	}
	for _, report := range reports {
		f := &figures{TopicReport: report}
		f.HasGroups = c.caller.May(access.Read|access.Consume, access.Scope{Topic: report.Name, Mailbox: access.All})
		for _, g := range report.Groups {
			f.Sum.Backlog += g.Backlog
			f.Sum.InFlight += g.InFlight
			f.Sum.DeadLetters += g.DeadLetters
			f.Sum.Delivered += g.Delivered
			f.Sum.Acked += g.Acked
			f.Sum.WaitedMicroseconds += g.WaitedMicroseconds
			f.Sum.WorkedMicroseconds += g.WorkedMicroseconds
		}
		topics[slices.Index(names, report.Name)].Figures = f
	}
}

// mayCreateTopics reports whether the caller may create a topic of some name.
func (c *call) mayCreateTopics() bool {
	return slices.ContainsFunc(c.caller.Grants(), func(g access.Grant) bool {
		return g.MQTT == "" && c.caller.May(access.Admin, wholeTopic(strings.TrimSuffix(g.Topic, access.All)))
	})
}

func (c *call) topicsPage() error {
	found, next, err := c.broker.FindTopics(c.ctx, c.form.value("q"), c.form.page("after"))
	if err != nil {
		return err
	}
	var topics []topicView
	for _, t := range found {
		topics = append(topics, c.viewTopic(t))
	}
	c.addFigures(topics)
	here := c.form.keep("/", "q", "after")
	return c.show("topics", page{Title: "Topics", Section: "topics", Live: here, Data: struct {
		Topics    []topicView
		Pager     pager
		MayCreate bool
	}{topics, c.form.pager(here, "after", next), c.mayCreateTopics()}})
}

var typeNotes = map[broker.TopicType]string{
	broker.Lite:        "a mailbox for each conversation, task or device",
	broker.Normal:      "no order, shared by many consumers",
	broker.FIFO:        "in order within each message group",
	broker.Delay:       "held until each message is due",
	broker.Priority:    "highest of ten levels first",
	broker.Transaction: "held until the producer commits",
}

func (c *call) newTopicPage() error {
	if !c.mayCreateTopics() {
		return c.caller.Need(access.Admin, access.Everything)
	}
	if !c.form.Has("name") {
		c.form.fill("auto_delete", "on")
		c.form.fill("expiration", "60m")
	}
	words, prefixes := broker.ReservedTopicNames()
	return c.show("newtopic", page{Title: "Create topic", Section: "topics", Trail: topicsTrail(), Data: struct {
		Types                           []broker.TopicType
		Notes                           map[broker.TopicType]string
		ReservedWords, ReservedPrefixes []string
	}{broker.TopicTypes, typeNotes, words, prefixes}})
}

func (c *call) createTopic() error {
	name, settings := c.form.value("name"), broker.TopicPatch{Description: patch.Set(c.form.text("description"))}
	kind := broker.TopicType(c.form.Get("type"))
	if kind != "" {
		settings.Type = patch.Set(kind)
	}
	var unread error
	if kind == "" || kind == broker.Lite {
		unread = c.readAutoDelete(&settings)
	}
	// The broker names one fault at a time, so it is asked about each field apart.
	for field, err := range map[string]error{
		"name":        broker.CheckTopicName(name),
		"type":        broker.TopicPatch{Type: settings.Type}.Check(),
		"expiration":  cmp.Or(unread, broker.TopicPatch{Overrides: settings.Overrides}.Check()),
		"description": broker.TopicPatch{Description: settings.Description}.Check(),
	} {
		if err != nil {
			c.status, c.form.errors[field] = http.StatusBadRequest, sentence(err.Error())
		}
	}
	if len(c.form.errors) > 0 {
		return c.newTopicPage()
	}
	switch created, err := c.broker.CreateTopic(c.ctx, name, settings); {
	case fault.CodeOf(err) == fault.Forbidden:
		return c.again(c.newTopicPage, "name", err)
	case err != nil:
		return c.again(c.newTopicPage, "", err)
	case !created:
		return c.again(c.newTopicPage, "name", fault.New(fault.IDConflict, "topic %q already exists; choose another name", name))
	default:
		return c.done(topicPath(name), "topic-created")
	}
}

func (c *call) readAutoDelete(settings *broker.TopicPatch) error {
	settings.AutoDelete = patch.Set(c.form.Ticked("auto_delete", "on"))
	if c.form.Has("expiration") {
		expiration, err := c.form.duration("expiration")
		settings.Expiration = patch.Set(expiration)
		return err
	}
	return nil
}
