package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// DefaultLane is the lane of a consumer that declares none.
const DefaultLane = lane.Default

// laneMark joins a group and a lane in the group name of a stock client.
const laneMark = "--lane-"

// SplitLane returns the group and the lane that a stock client's group name stands
// for. The lane is "" if it declares none.
func SplitLane(name string) (group, lane string, err error) {
	group, lane, declared := strings.Cut(name, laneMark)
	if declared {
		err = checkLaneName(lane)
	}
	return group, lane, cmp.Or(CheckGroupName(group), err)
}

func checkLaneName(name string) error {
	if strings.Contains(name, laneMark) {
		return laneNames.refuse(name, "may not contain %q, which is reserved", laneMark)
	}
	return laneNames.check(name)
}

// PutLane gives a lane a rule, after the group's others, or changes the one it has.
// It applies to the backlog too. It creates the group if first use may.
func (b *Broker) PutLane(ctx context.Context, topic, group, name string, change RulePatch) (described Lane, created bool, err error) {
	if err := b.need(ctx, access.Admin, topic, access.All, group); err != nil {
		return Lane{}, false, err
	}
	if _, err := b.findGroup(topic, group); b.mayCreate(err) {
		if _, err := change.rule(name); err != nil { // so that a refusal leaves no group behind
			return Lane{}, false, err
		}
	}
	g, err := b.useGroup(ctx, topic, group, false)
	if err != nil {
		return Lane{}, false, err
	}
	err = b.editGroup(ctx, g, func(r *groupRecord) (bool, error) {
		i := ruleIndex(r.Lanes, name)
		if created = i < 0; created {
			rule, err := change.rule(name)
			return true, cmp.Or(err, r.addRule(rule))
		}
		before := r.Lanes[i]
		r.Lanes = slices.Clone(r.Lanes)
		err := change.apply(&r.Lanes[i])
		return r.Lanes[i] != before, err
	})
	if err == nil {
		b.audit(ctx, putAction(created, "lane"), "topic", topic, "group", group, "lane", name)
		described, err = b.Lane(ctx, topic, group, name)
	}
	return described, created, err
}

// DeleteLane removes a lane's rule. What waited for the lane is sorted afresh.
func (b *Broker) DeleteLane(ctx context.Context, topic, group, name string) error {
	if err := b.need(ctx, access.Admin, topic, access.All, group); err != nil {
		return err
	}
	g, err := b.findGroup(topic, group)
	if err = cmp.Or(checkLaneName(name), err); err != nil {
		return err
	}
	err = b.editGroup(ctx, g, func(r *groupRecord) (bool, error) {
		i := ruleIndex(r.Lanes, name)
		if i < 0 {
			return false, fault.New(fault.LaneNotFound, "lane %q of group %q has no rule", name, group)
		}
		r.Lanes = slices.Delete(slices.Clone(r.Lanes), i, i+1)
		return true, nil
	})
	b.replanGroup(ctx, g)
	return b.audited(ctx, err, "delete lane", "topic", topic, "group", group, "lane", name)
}

// A Lane is a labelled part of a group's consumers, and how it is doing.
type Lane struct {
	Name   string
	Rule   *Rule // nil if it has none
	Filter Filter
	// Consumers counts those that have a name. Vacant says that the lane has had none
	// to deal to for its grace, so that its fallback is in force.
	Consumers int
	Vacant    bool
	// Waiting is the ready work known to be for it: mailboxes, or on an unordered topic,
	// messages. Unsorted is the group's ready work whose lane is not known yet.
	Waiting, Unsorted, InFlight int64
	// Totals for as long as the lane has had a rule, a consumer or work.
	Delivered, Acked, Nacked, Lapsed, Filtered, DeadLettered int64
}

// Lanes returns those that have a rule, in its order; then those that have only
// consumers or work, by name; and last [DefaultLane], unless it has a rule.
func (b *Broker) Lanes(ctx context.Context, topic, group string) ([]Lane, error) {
	if err := b.needToInspect(ctx, topic, group); err != nil {
		return nil, err
	}
	g, err := b.findGroup(topic, group)
	if err != nil {
		return nil, err
	}
	o, err := atDesk(ctx, b, g, overviewJob{})
	if err != nil {
		return nil, err
	}
	figures, err := b.figures(ctx, shard.Report{Groups: []mailbox.GroupID{g.id()}})
	if err != nil {
		return nil, err
	}
	return g.describeLanes(figures.Groups[g.id()], o), nil
}

// Lane returns one of [Broker.Lanes].
func (b *Broker) Lane(ctx context.Context, topic, group, name string) (Lane, error) {
	lanes, err := b.Lanes(ctx, topic, group)
	if err = cmp.Or(checkLaneName(name), err); err != nil {
		return Lane{}, err
	}
	if i := slices.IndexFunc(lanes, func(l Lane) bool { return l.Name == name }); i >= 0 {
		return lanes[i], nil
	}
	return Lane{}, fault.New(fault.LaneNotFound, "group %q has no lane %q: it has no rule, consumer or work", group, name)
}

func (g *group) describeLanes(f shard.GroupFigures, o overview) []Lane {
	r, plan, consumers, others := g.record.Load(), o.Plan, o.Consumers, map[string]bool{}
	for name := range consumers {
		others[name] = true
	}
	unsorted := f.Ready + f.Undealt
	for name, figures := range f.Lanes {
		if unsorted -= figures.Waiting; figures.Waiting+figures.InFlight > 0 || plan.Knows(name) {
			others[name] = true
		}
	}
	delete(others, DefaultLane)

	var lanes []Lane
	for _, rule := range r.Lanes {
		lanes = append(lanes, Lane{Name: rule.Name, Rule: &rule, Vacant: plan.IsVacant(rule.Name)})
	}
	for _, name := range append(slices.Sorted(maps.Keys(others)), DefaultLane) {
		if ruleIndex(r.Lanes, name) < 0 {
			lanes = append(lanes, Lane{Name: name})
		}
	}
	for i := range lanes {
		l := &lanes[i]
		figures := f.Lanes[l.Name]
		n := &figures.Counters
		l.Filter, l.Consumers, l.Waiting, l.InFlight = r.filters[l.Name], consumers[l.Name], figures.Waiting, figures.InFlight
		l.Delivered, l.Acked, l.Nacked, l.Lapsed = n[mailbox.Delivered], n[mailbox.Acked], n[mailbox.Nacked], n[mailbox.Lapsed]
		l.Filtered, l.DeadLettered = n[mailbox.Filtered], n[mailbox.DeadLettered]
		if plan.Divides() {
			l.Unsorted = unsorted
		} else if l.Name == DefaultLane {
			l.Waiting += unsorted
		}
	}
	return lanes
}
