package httpapi

import (
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) listLanes(c *call) (wire.LaneList, error) {
	lanes, err := a.broker.Lanes(c.ctx, c.topic(), c.group())
	return wire.LaneList{Lanes: convertAll(lanes, laneReply)}, err
}

func (a *api) putLane(c *call, req *wire.RulePatch) (wire.Lane, error) {
	lane, created, err := a.broker.PutLane(c.ctx, c.topic(), c.group(), c.lane(), rulePatchOf(*req))
	if err != nil {
		return wire.Lane{}, err
	}
	c.noteCreated(created)
	return laneReply(lane), nil
}

func (a *api) getLane(c *call) (wire.Lane, error) {
	lane, err := a.broker.Lane(c.ctx, c.topic(), c.group(), c.lane())
	return laneReply(lane), err
}

func (a *api) deleteLane(c *call) (noContent, error) {
	return noContent{}, a.broker.DeleteLane(c.ctx, c.topic(), c.group(), c.lane())
}

func rulePatchOf(req wire.RulePatch) broker.RulePatch {
	return broker.RulePatch{
		Name:     req.Name,
		Match:    req.Match.Field(),
		Percent:  req.Percent.Field(),
		Fallback: convertSetting(req.Fallback, keyword[broker.Fallback]),
		Grace:    convertSetting(req.Grace, toDuration),
	}
}

func ruleReply(rule broker.Rule) wire.NamedRule {
	return wire.NamedRule{
		Name: rule.Name,
		Rule: wire.Rule{Match: rule.Match, Percent: rule.Percent, Fallback: string(rule.Fallback), Grace: wire.Duration(rule.Grace)},
	}
}

func laneReply(lane broker.Lane) wire.Lane {
	reply := wire.Lane{
		Name:   lane.Name,
		Filter: wire.Filter(lane.Filter),

		Consumers:    lane.Consumers,
		Vacant:       lane.Vacant,
		Waiting:      lane.Waiting,
		Unsorted:     lane.Unsorted,
		InFlight:     lane.InFlight,
		Delivered:    lane.Delivered,
		Acked:        lane.Acked,
		Nacked:       lane.Nacked,
		Lapsed:       lane.Lapsed,
		Filtered:     lane.Filtered,
		DeadLettered: lane.DeadLettered,
	}
	if lane.Rule != nil {
		reply.Rule = new(ruleReply(*lane.Rule).Rule)
	}
	return reply
}
