package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// TopicStats are a topic's figures.
type TopicStats struct {
	// What is stored now.
	Mailboxes, Messages, Bytes int64
	Held                       int64 // delayed, or in an open transaction; not among Messages
	// Totals over the life of the topic.
	Sent, SentBytes, Supersedes, Steers, Withdrawn, ExpiredMailboxes int64
	// Messages that were removed before they were settled, by rule.
	LostToExpiry, LostToRetention, LostToDeletion int64
	// Held messages that were never delivered, by rule.
	Recalled, RolledBack, AbandonedTransactions int64
}

// GroupStats are a group's figures.
type GroupStats struct {
	Backlog        int64 // unsettled messages, those in flight included
	ReadyMailboxes int64 // have work, and nothing in flight; on an unordered topic, messages
	InFlight       int64
	DeadLetters    int64
	Consumers      int
	OldestReadyAge time.Duration
	// Totals over the life of the group. Superseded and Skipped count messages
	// passed over by a supersede, and by an operator or a start option.
	Delivered, Acked, Nacked, Lapsed, Superseded, Skipped, Filtered, Expired, DeadLettered int64
	// Sums of the time from send to delivery, over Delivered, and from there to the ack, over Acked.
	WaitedMicroseconds, WorkedMicroseconds int64
}

// A TopicReport is a topic's figures and those of its groups.
type TopicReport struct {
	Name   string
	Stats  TopicStats
	Groups map[string]GroupStats
	// Lanes has the lanes of each group that has more than the default one.
	Lanes map[string][]Lane
}

func (b *Broker) figures(ctx context.Context, of shard.Report) (shard.Figures, error) {
	parts, err := broadcast(ctx, b, of)
	sum := shard.NewFigures()
	for _, part := range parts {
		sum.Add(part)
	}
	return sum, err
}

func (t *topic) stats(all shard.Figures) TopicStats {
	f := all.Topics[t.id()]
	n := &f.Counters
	return TopicStats{
		Mailboxes: f.Mailboxes, Messages: f.Messages, Bytes: f.Bytes, Held: f.Held,
		Recalled: n[mailbox.Recalled], RolledBack: n[mailbox.RolledBack], AbandonedTransactions: n[mailbox.AbandonedTransactions],
		Sent: n[mailbox.Sent], SentBytes: n[mailbox.SentBytes], Supersedes: n[mailbox.Supersedes],
		Steers: n[mailbox.Steers], Withdrawn: n[mailbox.Withdrawn],
		ExpiredMailboxes: n[mailbox.ExpiredMailboxes], LostToExpiry: n[mailbox.LostToExpiry],
		LostToRetention: n[mailbox.LostToRetention], LostToDeletion: n[mailbox.LostToDeletion],
	}
}

func (g *group) stats(all shard.Figures, o overview) GroupStats {
	f := all.Groups[g.id()]
	n := &f.Counters
	stats := GroupStats{
		Backlog: f.Backlog, ReadyMailboxes: f.Ready + f.Undealt, InFlight: f.InFlight, DeadLetters: f.DeadLetters,
		Delivered: n[mailbox.Delivered], Acked: n[mailbox.Acked], Nacked: n[mailbox.Nacked], Lapsed: n[mailbox.Lapsed],
		Superseded: n[mailbox.SupersededMessages], Skipped: n[mailbox.Skipped], DeadLettered: n[mailbox.DeadLettered],
		Filtered: n[mailbox.Filtered], Expired: n[mailbox.Expired],
		WaitedMicroseconds: n[mailbox.Waited], WorkedMicroseconds: n[mailbox.Worked],
	}
	for _, n := range o.Consumers {
		stats.Consumers += n
	}
	if f.ReadySince != 0 {
		stats.OldestReadyAge = max(time.Since(f.ReadySince.Std()), 0)
	}
	return stats
}

// TopicStats returns a topic's figures.
func (b *Broker) TopicStats(ctx context.Context, name string) (TopicStats, error) {
	if err := b.need(ctx, access.AnyRight, name, access.All, ""); err != nil {
		return TopicStats{}, err
	}
	t, err := b.findTopic(name)
	if err != nil {
		return TopicStats{}, err
	}
	figures, err := b.figures(ctx, shard.Report{Topics: []shard.TopicID{t.id()}})
	return t.stats(figures), err
}

// GroupStats returns a group's figures.
func (b *Broker) GroupStats(ctx context.Context, topic, name string) (GroupStats, error) {
	if err := b.needToInspect(ctx, topic, name); err != nil {
		return GroupStats{}, err
	}
	g, err := b.findGroup(topic, name)
	if err != nil {
		return GroupStats{}, err
	}
	o, err := atDesk(ctx, b, g, overviewJob{})
	if err != nil {
		return GroupStats{}, err
	}
	figures, err := b.figures(ctx, shard.Report{Groups: []mailbox.GroupID{g.id()}})
	return g.stats(figures, o), err
}

// CheckMonitor refuses a caller that may not see the figures of the whole broker.
func (b *Broker) CheckMonitor(ctx context.Context) error { return b.needEverywhere(ctx, access.Read) }

// Report returns, by name, the figures of every topic and group that the caller may ask for.
// If topics are named, it is only about those.
func (b *Broker) Report(ctx context.Context, only ...string) ([]TopicReport, error) {
	if _, err := b.Caller(ctx); err != nil {
		return nil, err
	}
	topics := b.catalog.topicsNamed(only)
	maps.DeleteFunc(topics, func(name string, _ *topic) bool { return b.need(ctx, access.AnyRight, name, access.All, "") != nil })
	var asked shard.Report
	var all []*group
	groups := map[*topic]map[string]*group{}
	for topic, t := range topics {
		groups[t] = b.catalog.groupsOf(t)
		maps.DeleteFunc(groups[t], func(name string, _ *group) bool { return b.needToInspect(ctx, topic, name) != nil })
		asked.Topics = append(asked.Topics, t.id())
		for _, g := range groups[t] {
			asked.Groups, all = append(asked.Groups, g.id()), append(all, g)
		}
	}
	figures, err := b.figures(ctx, asked)
	if err != nil {
		return nil, err
	}
	desks, err := b.overviews(ctx, all)
	if err != nil {
		return nil, err
	}
	var reports []TopicReport
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		report := TopicReport{Name: name, Stats: topics[name].stats(figures), Groups: map[string]GroupStats{}}
		for name, g := range groups[topics[name]] {
			report.Groups[name] = g.stats(figures, desks[g.id()])
			if lanes := g.describeLanes(figures.Groups[g.id()], desks[g.id()]); len(lanes) > 1 {
				if report.Lanes == nil {
					report.Lanes = map[string][]Lane{}
				}
				report.Lanes[name] = lanes
			}
		}
		reports = append(reports, report)
	}
	return reports, nil
}
