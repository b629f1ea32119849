package httpapi

import (
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) listGroups(c *call) (reply wire.GroupList, err error) {
	page, err := c.page()
	if err != nil {
		return reply, err
	}
	groups, next, err := a.broker.Groups(c.ctx, c.topic(), page)
	if err != nil {
		return reply, err
	}
	reply = wire.GroupList{Groups: make([]wire.Group, len(groups)), Page: pageReply(next)}
	for i, group := range groups {
		if reply.Groups[i], err = a.groupReply(c, group); err != nil {
			return reply, err
		}
	}
	return reply, nil
}

func (a *api) putGroup(c *call, req *wire.GroupPatch) (wire.Group, error) {
	group, created, err := a.broker.PutGroup(c.ctx, c.topic(), c.group(), broker.GroupPatch{
		Start:       convertSetting(req.Start, keyword[broker.Start]),
		Window:      req.Window.Field(),
		Exclusive:   req.Exclusive.Field(),
		Wildcard:    req.Wildcard.Field(),
		Lease:       convertSetting(req.Lease, toDuration),
		MaxHold:     convertSetting(req.MaxHold, toDuration),
		MaxInFlight: req.MaxInFlight.Field(),
		MaxAttempts: req.MaxAttempts.Field(),
		Backoff:     convertSetting(req.Backoff, func(delays []wire.Duration) []time.Duration { return convertAll(delays, toDuration) }),
		Lanes:       convertSetting(req.Lanes, func(rules []wire.RulePatch) []broker.RulePatch { return convertAll(rules, rulePatchOf) }),
	})
	if err != nil {
		return wire.Group{}, err
	}
	c.noteCreated(created)
	return a.groupReply(c, group)
}

func (a *api) getGroup(c *call) (wire.Group, error) {
	group, err := a.broker.Group(c.ctx, c.topic(), c.group())
	if err != nil {
		return wire.Group{}, err
	}
	return a.groupReply(c, group)
}

func (a *api) deleteGroup(c *call) (noContent, error) {
	return noContent{}, a.broker.DeleteGroup(c.ctx, c.topic(), c.group())
}

func (a *api) groupReply(c *call, group broker.Group) (wire.Group, error) {
	stats, err := a.broker.GroupStats(c.ctx, group.Topic, group.Name)
	return wire.Group{
		Name:        group.Name,
		Topic:       group.Topic,
		CreatedAt:   group.CreatedAt.UTC(),
		Start:       string(group.Start),
		Window:      group.Window,
		Exclusive:   group.Exclusive,
		Wildcard:    group.Wildcard,
		Lease:       wire.Duration(group.Lease),
		MaxHold:     wire.Duration(group.MaxHold),
		MaxInFlight: group.MaxInFlight,
		MaxAttempts: group.MaxAttempts,
		Backoff:     convertAll(group.Backoff, func(delay time.Duration) wire.Duration { return wire.Duration(delay) }),
		Lanes:       convertAll(group.Lanes, ruleReply),

		Backlog:        stats.Backlog,
		ReadyMailboxes: stats.ReadyMailboxes,
		InFlight:       stats.InFlight,
		OldestReadyAge: wire.Duration(stats.OldestReadyAge.Round(time.Millisecond)),
		DeadLetters:    stats.DeadLetters,
		Consumers:      stats.Consumers,
		Delivered:      stats.Delivered,
		Acked:          stats.Acked,
		Nacked:         stats.Nacked,
		Lapsed:         stats.Lapsed,
		Superseded:     stats.Superseded,
		Skipped:        stats.Skipped,
		Filtered:       stats.Filtered,
		Expired:        stats.Expired,
		DeadLettered:   stats.DeadLettered,
	}, unlessGone(err)
}

func (a *api) listConsumers(c *call) (wire.ConsumerList, error) {
	page, err := c.page()
	if err != nil {
		return wire.ConsumerList{}, err
	}
	consumers, next, err := a.broker.Consumers(c.ctx, c.topic(), c.group(), page)
	return wire.ConsumerList{Consumers: convertAll(consumers, consumerReply), Page: pageReply(next)}, err
}

func consumerReply(consumer broker.Consumer) wire.Consumer {
	return wire.Consumer{
		Name:          consumer.Name,
		Lane:          consumer.Lane,
		Push:          consumer.Push,
		Wildcard:      consumer.Wildcard,
		Subscriptions: consumer.Subscriptions,
		InFlight:      consumer.InFlight,
		LastSeen:      consumer.LastSeen.UTC(),
	}
}

func (a *api) deleteConsumer(c *call) (noContent, error) {
	return noContent{}, a.broker.Leave(c.ctx, c.topic(), c.group(), c.pathValue("name"))
}
