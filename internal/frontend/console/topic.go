package console

import (
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

// A groupView is a group as its topic's pages list it.
type groupView struct {
	broker.Group
	// Pattern is RocketMQ's word for how it consumes.
	Pattern string
	Stats   *broker.GroupStats // nil if they are not to be had
}

func (t topicView) viewGroup(g broker.Group) groupView {
	v := groupView{Group: g, Pattern: "CLUSTERING"}
	if t.IsLite() {
		v.Pattern = "LITE_SELECTIVE"
	}
	if t.Figures != nil {
		if stats, ok := t.Figures.Groups[g.Name]; ok {
			v.Stats = &stats
		}
	}
	return v
}

// A topicDetails has nil for a list that is not the caller's to see.
type topicDetails struct {
	topicView
	Instance string
	Groups   *list[groupView]
	Keys     *list[access.Key]
	Now      int64 // in milliseconds, for the charts
}

type list[T any] struct {
	Items []T
	Pager pager
}

// details returns the topic with a page of its groups.
func (c *call) details(here string, groups broker.Page) (topicDetails, error) {
	t, err := c.findTopic()
	if err != nil {
		return topicDetails{}, err
	}
	topics := []topicView{t}
	c.addFigures(topics)
	d := topicDetails{topicView: topics[0], Instance: c.broker.Instance(), Now: time.Now().UnixMilli()}
	if found, next, err := c.broker.Groups(c.ctx, t.Name, groups); c.got(err) {
		d.Groups = &list[groupView]{Pager: c.form.pager(here, "groups_after", next)}
		for _, g := range found {
			d.Groups.Items = append(d.Groups.Items, d.viewGroup(g))
		}
	}
	return d, nil
}

func (c *call) topicPage() error {
	here := c.form.keep(topicPath(c.topic()), "groups_after", "keys_after")
	d, err := c.details(here, c.form.page("groups_after"))
	if err != nil {
		return err
	}
	if !c.broker.IsOpen() {
		if keys, next, err := c.broker.Keys(c.ctx, d.Name, c.form.page("keys_after")); c.got(err) {
			d.Keys = &list[access.Key]{keys, c.form.pager(here, "keys_after", next)}
		}
	}
	c.form.fill("description", d.Description)
	return c.show("topic", page{Title: d.Name, Section: "topics", Trail: topicsTrail(), Live: here, Data: d})
}

// topicToChange refuses a caller before it fills in a form in vain.
func (c *call) topicToChange() (topicView, error) {
	if err := c.caller.Need(access.Admin, wholeTopic(c.topic())); err != nil {
		return topicView{}, err
	}
	return c.findTopic()
}

func (c *call) describeTopic() error {
	t, err := c.topicToChange()
	if err != nil {
		return err
	}
	settings := broker.TopicPatch{Type: patch.Set(t.Type), Description: patch.Set(c.form.text("description"))}
	if _, _, err := c.broker.PutTopic(c.ctx, t.Name, settings); err != nil {
		return c.again(c.topicPage, blame(err, "description"), err)
	}
	return c.done(topicPath(t.Name), "saved")
}

// back is the page from which auto delete is being edited.
func (c *call) back() string {
	if c.form.Get("back") == "list" {
		return "/"
	}
	return topicPath(c.topic())
}

func (c *call) autoDeletePage() error {
	t, err := c.topicToChange()
	if err != nil {
		return err
	}
	if !c.form.Has("expiration") && t.AutoDelete {
		c.form.fill("auto_delete", "on")
	}
	c.form.fill("expiration", duration.Format(t.Expiration))
	return c.show("autodelete", page{Title: "Edit auto delete", Section: "topics", Trail: c.topicTrail(), Data: struct {
		topicView
		Back string
	}{t, c.back()}})
}

func (c *call) setAutoDelete() error {
	t, err := c.topicToChange()
	if err != nil {
		return err
	}
	settings := broker.TopicPatch{Type: patch.Set(t.Type)}
	if err := c.readAutoDelete(&settings); err != nil {
		return c.again(c.autoDeletePage, "expiration", err)
	}
	if _, _, err := c.broker.PutTopic(c.ctx, t.Name, settings); err != nil {
		return c.again(c.autoDeletePage, blame(err, "expiration"), err)
	}
	return c.done(c.back(), "saved")
}

func (c *call) deletePage() error {
	if _, err := c.topicToChange(); err != nil {
		return err
	}
	here := c.form.keep(topicPath(c.topic())+"/delete", "groups_after")
	d, err := c.details(here, broker.Page{After: c.form.Get("groups_after"), Limit: broker.MaxBatch})
	if err != nil {
		return err
	}
	return c.show("delete", page{Title: "Delete topic", Section: "topics", Trail: c.topicTrail(), Data: d})
}

// confirmDeletion returns the field that does not name what is about to be deleted.
func (c *call) confirmDeletion() (field string, err error) {
	if _, err := c.topicToChange(); err != nil {
		return "", err
	}
	switch {
	case c.form.Get("instance") != c.broker.Instance():
		return "", fault.New(fault.IDConflict, "that page was for another instance; check this one, and confirm again")
	case c.form.value("confirm") != c.topic():
		return "confirm", fault.New(fault.InvalidArgument, "type the topic's name, %s, to confirm", c.topic())
	default:
		return "", nil
	}
}

func (c *call) removeSelectedGroups() error {
	for _, name := range c.form.Values["group"] {
		if err := c.broker.DeleteGroup(c.ctx, c.topic(), name); err != nil && fault.CodeOf(err) != fault.GroupNotFound {
			return err
		}
	}
	return nil
}

func (c *call) deleteGroups() error {
	if field, err := c.confirmDeletion(); err != nil {
		return c.again(c.deletePage, field, err)
	}
	if !c.form.Has("group") {
		return c.again(c.deletePage, "", fault.New(fault.InvalidArgument, "select the groups to remove"))
	}
	if err := c.removeSelectedGroups(); err != nil {
		return c.again(c.deletePage, "", err)
	}
	return c.done(topicPath(c.topic())+"/delete", "groups-removed")
}

// deleteTopic removes no group unless the selected ones are all that are in the way. It never
// forces, so a group that appears meanwhile is kept, and the topic with it.
func (c *call) deleteTopic() error {
	if field, err := c.confirmDeletion(); err != nil {
		return c.again(c.deletePage, field, err)
	}
	err := c.broker.DeleteTopic(c.ctx, c.topic(), false)
	if fault.CodeOf(err) == fault.TopicHasGroups {
		left := slices.DeleteFunc(c.explain(err).Groups, func(name string) bool { return c.form.Ticked("group", name) })
		if len(left) > 0 {
			return c.again(c.deletePage, "", fault.New(fault.TopicHasGroups,
				"nothing was deleted, because these groups are in the way and not selected: %.300s", strings.Join(left, ", ")))
		}
		if err = c.removeSelectedGroups(); err == nil {
			err = c.broker.DeleteTopic(c.ctx, c.topic(), false)
		}
	}
	if err != nil {
		return c.again(c.deletePage, "", err)
	}
	return c.done("/", "topic-deleted")
}
