package shard

import (
	"bytes"
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Configure changes the shard's copy of the catalog. It is answered once the
// sweeps that it starts have finished, or on a large topic, are well under way.
type Configure struct {
	Topics        []TopicSpec
	Groups        []GroupSpec
	RetiredTopics []TopicID
	RetiredGroups []mailbox.GroupID
}

// burden is vital because a shard must not miss a change. They come one at a time.
func (Configure) burden() burden { return burden{vital: true} }

func (cmd Configure) run(e *loop, c *call, _ *Done) {
	for _, id := range cmd.RetiredGroups {
		if g := e.groups[id]; g != nil {
			e.record(entry{kind: groupRetired, group: id})
		}
	}
	for _, id := range cmd.RetiredTopics {
		if e.topics[id] != nil {
			e.record(entry{kind: topicRetired, topic: id})
		}
	}
	for _, spec := range cmd.Topics {
		if t := e.topics[spec.ID]; t == nil || t.TopicSpec != spec {
			e.record(entry{kind: topicSet, topicSpec: spec})
		}
		if spec.DLQOf != "" && e.resumed {
			for _, g := range e.groups {
				e.show(g)
			}
		}
	}
	for _, spec := range cmd.Groups {
		g := e.groups[spec.ID]
		if g != nil && bytes.Equal(codec.Encode(g.GroupSpec.code), codec.Encode(spec.code)) {
			continue
		}
		e.record(entry{kind: groupSet, groupSpec: spec})
		if g == nil && e.resumed { // a plan that came ahead of its group was dropped
			e.adopt(e.groups[spec.ID], e.Host.Plan(spec.ID))
		}
		if g != nil && e.live { // those who hold its mailboxes may now be due more
			for _, name := range e.leased(g, func(*mailbox.Delivery) bool { return true }) {
				e.visit(g.workTopic, name, task{call: c, group: g, run: passBy})
			}
		}
		if c != nil && spec.Wildcard {
			e.awaitSweep(e.topics[spec.Topic], c)
		}
	}
}

// withRetirements turns a list of everything that exists into the change that
// leads there.
func (e *loop) withRetirements(all Configure) Configure {
	topics, groups := maps.Clone(e.topics), maps.Clone(e.groups)
	for _, spec := range all.Topics {
		delete(topics, spec.ID)
	}
	for _, spec := range all.Groups {
		delete(groups, spec.ID)
	}
	maps.DeleteFunc(topics, func(_ TopicID, t *topic) bool { return t.Layout == mailbox.Ticket }) // they go with their groups
	all.RetiredTopics, all.RetiredGroups = slices.Collect(maps.Keys(topics)), slices.Collect(maps.Keys(groups))
	return all
}
