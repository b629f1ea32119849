package httpapi

import (
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func (a *api) listTopics(c *call) (reply wire.TopicList, err error) {
	page, err := c.page()
	if err != nil {
		return reply, err
	}
	topics, next, err := a.broker.Topics(c.ctx, page)
	if err != nil {
		return reply, err
	}
	reply = wire.TopicList{Topics: make([]wire.Topic, len(topics)), Page: pageReply(next)}
	for i, topic := range topics {
		if reply.Topics[i], err = a.topicReply(c, topic); err != nil {
			return reply, err
		}
	}
	return reply, nil
}

func (a *api) putTopic(c *call, req *wire.TopicPatch) (wire.Topic, error) {
	topic, created, err := a.broker.PutTopic(c.ctx, c.topic(), broker.TopicPatch{
		Type:         convertSetting(req.Type, keyword[broker.TopicType]),
		Description:  req.Description.Field(),
		Overrides:    overridesOf(&req.PolicyPatch),
		MaxMailboxes: req.MaxMailboxes.Field(),
		ExpiryPaused: req.ExpiryPaused.Field(),
	})
	if err != nil {
		return wire.Topic{}, err
	}
	c.noteCreated(created)
	return a.topicReply(c, topic)
}

func (a *api) getTopic(c *call) (wire.Topic, error) {
	topic, err := a.broker.Topic(c.ctx, c.topic())
	if err != nil {
		return wire.Topic{}, err
	}
	return a.topicReply(c, topic)
}

func (a *api) deleteTopic(c *call) (noContent, error) {
	force, err := c.force()
	if err != nil {
		return noContent{}, err
	}
	return noContent{}, a.broker.DeleteTopic(c.ctx, c.topic(), force)
}

func (a *api) topicReply(c *call, topic broker.Topic) (wire.Topic, error) {
	stats, err := a.broker.TopicStats(c.ctx, topic.Name)
	reply := wire.Topic{
		Name:         topic.Name,
		State:        topic.State,
		Instance:     a.broker.Instance(),
		CreatedAt:    topic.CreatedAt.UTC(),
		Type:         string(topic.Type),
		Description:  topic.Description,
		Policy:       policyReply(topic.Policy),
		MaxMailboxes: quotaReply(topic.MaxMailboxes),
		ExpiryPaused: topic.Paused,
	}
	if fault.CodeOf(err) == fault.Forbidden {
		return reply, nil
	}
	reply.TopicFigures = &wire.TopicFigures{
		Mailboxes:             stats.Mailboxes,
		Messages:              stats.Messages,
		Bytes:                 stats.Bytes,
		Held:                  stats.Held,
		Sent:                  stats.Sent,
		SentBytes:             stats.SentBytes,
		Supersedes:            stats.Supersedes,
		Steers:                stats.Steers,
		Withdrawn:             stats.Withdrawn,
		ExpiredMailboxes:      stats.ExpiredMailboxes,
		LostToExpiry:          stats.LostToExpiry,
		LostToRetention:       stats.LostToRetention,
		LostToDeletion:        stats.LostToDeletion,
		Recalled:              stats.Recalled,
		RolledBack:            stats.RolledBack,
		AbandonedTransactions: stats.AbandonedTransactions,
	}
	return reply, unlessGone(err)
}

// unlessGone forgives the lack of figures for something that is being deleted,
// which must not fail the list that it is in.
func unlessGone(err error) error {
	if fault.CodeOf(err).Kind() == fault.KindNotFound {
		return nil
	}
	return err
}

func overridesOf(req *wire.PolicyPatch) mailbox.Overrides {
	return mailbox.Overrides{
		AutoDelete:    req.AutoDelete.Field(),
		Expiration:    convertSetting(req.Expiration, toDuration),
		Retention:     convertSetting(req.Retention, toDuration),
		KeepUnsettled: convertSetting(req.KeepUnsettled, toDuration),
		MaxMessages:   req.MaxMailboxMessages.Field(),
		MaxBytes:      req.MaxMailboxBytes.Field(),
	}
}

func policyReply(policy mailbox.Policy) wire.Policy {
	return wire.Policy{
		AutoDelete:         policy.AutoDelete,
		Expiration:         wire.Duration(policy.Expiration),
		Retention:          wire.Duration(policy.Retention),
		KeepUnsettled:      wire.Duration(policy.KeepUnsettled),
		MaxMailboxMessages: quotaReply(policy.MaxMessages),
		MaxMailboxBytes:    quotaReply(policy.MaxBytes),
	}
}

func quotaReply(quota int64) *int64 {
	if quota == 0 {
		return nil
	}
	return &quota
}
