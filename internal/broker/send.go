package broker

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// Sent is what came of one message.
type Sent struct {
	Err       error // if set, the rest is empty
	ID        string
	Offset    uint64
	Duplicate bool
	Supersede *Superseded // set if the message was one
	// Mailbox is the queue that an unordered topic put it in.
	Mailbox string
	// Handle is set instead of those two if it is held, to recall or commit it by.
	Handle string
}

// Superseded is what a supersede did.
type Superseded struct {
	Boundary uint64
	Skipped  uint64
	InFlight []string // message ids
}

// Send adds messages to mailboxes, and returns a result for each. Once one is
// refused, so are the later ones for its mailbox. The error refuses them all.
func (b *Broker) Send(ctx context.Context, topic string, messages []Outgoing) ([]Sent, error) {
	return b.send(ctx, topic, messages, "")
}

// Supersede skips a mailbox's backlog and sends control ahead of everything, for
// one group, or for all if group is "" or "*".
func (b *Broker) Supersede(ctx context.Context, topic, group string, control Outgoing) (Sent, error) {
	results, err := b.send(ctx, topic, []Outgoing{control}, cmp.Or(group, Wildcard))
	if err != nil {
		return Sent{}, err
	}
	if results[0].Err != nil {
		return Sent{}, results[0].Err
	}
	return results[0], nil
}

func (b *Broker) send(ctx context.Context, topic string, messages []Outgoing, supersede string) ([]Sent, error) {
	caller, err := b.Caller(ctx)
	if err = cmp.Or(err, checkBatch(messages)); err != nil {
		return nil, err
	}
	if err := caller.NeedSome(access.Send|access.Supersede, topic, ""); err != nil {
		return nil, err
	}
	if isWindow(topic) {
		return nil, errWindow(topic)
	}
	if _, err := b.findTopic(topic); err != nil && !b.mayCreate(err) {
		return nil, err
	}
	s := b.newSending(caller, topic, len(messages))
	if err := s.start(ctx, messages, supersede); err != nil {
		return nil, err
	}
	return s.Wait(ctx)
}

func checkBatch(messages []Outgoing) error {
	if len(messages) == 0 {
		return fault.New(fault.InvalidArgument, "there are no messages to send")
	}
	size := 0
	for i := range messages {
		size += len(messages[i].Body) + messages[i].LabelBytes()
	}
	if len(messages) > MaxBatch || len(messages) > 1 && size > MaxRequestBytes {
		return fault.New(fault.RequestTooLarge, "the request has %d messages in %d bytes; the limits are %d and %d",
			len(messages), size, MaxBatch, MaxRequestBytes)
	}
	return nil
}

// A Sending is a batch of messages on its way.
type Sending struct {
	broker    *Broker
	caller    *access.Caller
	topicName string
	topic     *topic // nil until a message that is fit to send has found it
	noSpace   error
	// refused holds the mailboxes that may take no more, and the number of the
	// message that was refused.
	refused map[address]uint64

	pipeline *Pipeline // may be nil
	numbers  []uint64

	drafts  *spread[shard.Addressed]
	replies gathering[shard.Addressed, shard.Sent]
	results []Sent
}

func (b *Broker) newSending(caller *access.Caller, topic string, n int) *Sending {
	return &Sending{
		broker: b, caller: caller, topicName: topic, noSpace: b.checkSpace(),
		drafts: newSpread[shard.Addressed](b, n), results: make([]Sent, n),
	}
}

func (s *Sending) start(ctx context.Context, messages []Outgoing, supersede string) error {
	for i := range messages {
		m, to := messages[i], address{s.topicName, messages[i].Mailbox}
		if _, refused := s.refused[to]; refused {
			s.results[i].Err = shard.EarlierRefused(m.Mailbox)
			continue
		}
		err := s.add(ctx, i, &m, supersede)
		if err == nil {
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if s.results[i].Err = err; m.Mailbox == "" { // there is no order to keep
			continue
		}
		if s.refused == nil {
			s.refused = map[address]uint64{}
		}
		s.refused[to] = s.number(i)
	}
	s.replies = startSpread(s.drafts, func(id int, drafts []shard.Addressed) shard.Command[[]shard.Sent] {
		command := shard.Send{Topic: s.topic.id(), Messages: drafts}
		if s.pipeline != nil {
			command.Pipeline = s.pipeline.place(id)
		}
		return command
	})
	return nil
}

func (s *Sending) number(i int) uint64 {
	if s.pipeline == nil {
		return 0
	}
	return s.numbers[i]
}

func (s *Sending) add(ctx context.Context, i int, m *Outgoing, supersede string) (err error) {
	unique := m.ID == ""
	if supersede, err = m.vet(supersede); err != nil {
		return err
	}
	if err := s.permit(ctx, m, supersede); err != nil {
		return err
	}
	if unique && s.pipeline != nil {
		if m.ID = s.pipeline.messageID(s.numbers[i]); supersede != "" {
			m.RequestID = cmp.Or(m.RequestID, m.ID)
		}
	}
	// A resend may have been accepted, so only its shard can refuse it.
	isResend := s.pipeline != nil && s.numbers[i] < s.pipeline.line.Resent
	relieves := supersede != "" && len(s.results) == 1 && len(m.Body) <= mailbox.MaxExemptBytes
	if s.noSpace != nil && !relieves && !isResend {
		return s.noSpace
	}
	kind, err := s.findTopic(ctx, m, supersede)
	if err != nil {
		return err
	}
	if m.ID == "" {
		m.ID = newID()
	}
	asked := m.DeliverAt.Add(m.Delay)
	if kind == Delay && m.DeliverAt == 0 {
		m.DeliverAt = now().Add(m.Delay)
	}

	var draft mailbox.Draft
	switch supersede {
	case "":
		draft = mailbox.NewDraft(&m.Content, m.RequestID)
	case Wildcard:
		draft = mailbox.NewSupersede(&m.Content, m.RequestID, 0)
	default:
		g, err := s.audience(ctx, m, supersede)
		if err != nil {
			return err
		}
		draft = mailbox.NewSupersede(&m.Content, m.RequestID, g.id())
	}
	s.results[i].ID, draft.Unique = m.ID, unique
	name := m.Mailbox
	if !kind.IsOrdered() {
		name = s.broker.queueFor(m)
		s.results[i].Mailbox = name
	}
	if kind == Delay || kind == Transaction {
		m.hold(&draft, kind)
		draft.Fingerprint.Sum += uint64(asked) // another time is no retry
	}
	s.drafts.add(name, i, shard.Addressed{Mailbox: name, Number: s.number(i), Draft: draft})
	return nil
}

// permit counts m against the caller's rate limit, if it may send it. A pipeline is held back
// rather than refused, since only a shard can refuse a resend.
func (s *Sending) permit(ctx context.Context, m *Outgoing, supersede string) error {
	if s.caller == access.Anyone {
		return nil
	}
	meter, err := m.permit(s.caller, s.topicName, supersede)
	switch {
	case err != nil:
		return err
	case s.pipeline != nil:
		return s.caller.Pace(ctx, meter)
	default:
		return s.caller.Spend(meter)
	}
}

// findTopic returns the type of the topic, if m is fit for it. A message that is fit
// for a topic of its own type creates a missing one.
func (s *Sending) findTopic(ctx context.Context, m *Outgoing, supersede string) (kind TopicType, err error) {
	if s.topic == nil {
		if isWindow(s.topicName) {
			return "", errWindow(s.topicName)
		}
		if s.topic, err = s.broker.findTopic(s.topicName); s.broker.mayCreate(err) {
			if err = cmp.Or(m.kind().check(), m.checkType(m.kind(), supersede)); err == nil {
				s.topic, err = s.broker.useTopic(ctx, s.topicName, m.kind())
			}
		}
		if err != nil {
			s.topic = nil
			return "", err
		}
	}
	kind = s.topic.kind()
	return kind, m.checkType(kind, supersede)
}

// audience returns the group that a supersede names. Before it creates one it
// tries the supersede for a group that cannot exist, which changes nothing, so
// that a conflict leaves no group behind.
func (s *Sending) audience(ctx context.Context, m *Outgoing, name string) (*group, error) {
	b := s.broker
	if g, err := b.findGroup(s.topicName, name); !b.mayCreate(err) {
		return g, err
	}
	probe := shard.Addressed{Mailbox: m.Mailbox, Draft: mailbox.NewSupersede(&m.Content, m.RequestID, math.MaxInt64)}
	tried, err := shard.Do(ctx, b.shardOf(m.Mailbox), shard.Send{Topic: s.topic.id(), Messages: []shard.Addressed{probe}})
	if err != nil {
		return nil, err
	}
	if fault.CodeOf(tried[0].Err) == fault.IDConflict {
		return nil, tried[0].Err
	}
	return b.useGroup(ctx, s.topicName, name, false)
}

// Wait returns a result for each message, once all are durable. In a pipeline,
// an overloaded shard or a passing failure gives an error instead: the producer
// should connect again and resend.
func (s *Sending) Wait(ctx context.Context) ([]Sent, error) {
	var broken error
	err := s.replies.wait(ctx, func(i int, draft *shard.Addressed, sent *shard.Sent, err error) {
		if err == nil {
			err = sent.Err
		} else if s.pipeline != nil && fault.CodeOf(err) != fault.TopicNotFound {
			broken = err
		}
		if err != nil {
			s.results[i] = Sent{Err: err}
			return
		}
		result := &s.results[i]
		result.ID, result.Offset, result.Duplicate = cmp.Or(sent.ID, result.ID), sent.Offset, sent.Duplicate
		if draft.HoldUntil != 0 {
			id := shard.HoldID{Until: mailbox.Time(sent.Offset), Message: result.ID}
			result.Handle, result.Mailbox, result.Offset = s.broker.formatHandle(handle{s.topic.id(), draft.Mailbox, id}), "", 0
		}
		if draft.Kind == mailbox.Supersede {
			result.Supersede = &Superseded{Boundary: sent.Offset, Skipped: sent.Skipped, InFlight: slices.Clone(sent.InFlight)}
		}
	})
	for i := 0; s.pipeline != nil && i < len(s.results); i++ {
		if code := fault.CodeOf(s.results[i].Err); code == fault.Unavailable || code == fault.OutcomeUnknown {
			broken = s.results[i].Err
		}
	}
	if err = cmp.Or(err, broken); err != nil {
		return nil, err
	}
	return s.results, nil
}
