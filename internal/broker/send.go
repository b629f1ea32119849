package broker

import (
	"cmp"
	"context"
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
	caller, err := b.Caller(ctx)
	if err = cmp.Or(err, checkBatch(messages)); err != nil {
		return nil, err
	}
	if err := caller.NeedSome(access.Send|access.Supersede, topic, ""); err != nil {
		return nil, err
	}
	if isDLQ(topic) {
		return nil, errOnlyConsumed(topic)
	}
	if _, err := b.findTopic(topic); err != nil && !b.mayCreate(err) {
		return nil, err
	}
	s := b.newSending(caller, topic, len(messages))
	if err := s.start(ctx, messages); err != nil {
		return nil, err
	}
	return s.Wait(ctx)
}

// CheckBatchCount refuses a request of n messages if that is too many. A front end may ask
// before it decodes them.
func CheckBatchCount(n int) error {
	if n > MaxBatch {
		return fault.New(fault.RequestTooLarge, "the request has %d messages; the limit is %d", n, MaxBatch)
	}
	return nil
}

func checkBatch(messages []Outgoing) error {
	if len(messages) == 0 {
		return fault.New(fault.InvalidArgument, "there are no messages to send")
	}
	size := 0
	for i := range messages {
		size += len(messages[i].Body) + messages[i].LabelBytes()
	}
	if len(messages) > 1 && size > MaxRequestBytes {
		return fault.New(fault.RequestTooLarge, "the request has %d messages in %d bytes; the limits are %d and %d",
			len(messages), size, MaxBatch, MaxRequestBytes)
	}
	return CheckBatchCount(len(messages))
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
	broken  error // ends the pipeline
}

func (b *Broker) newSending(caller *access.Caller, topic string, n int) *Sending {
	return &Sending{
		broker: b, caller: caller, topicName: topic, noSpace: b.CheckSpace(),
		drafts: newSpread[shard.Addressed](b, n), results: make([]Sent, n),
	}
}

func (s *Sending) start(ctx context.Context, messages []Outgoing) error {
	for i := range messages {
		m, to := messages[i], address{s.topicName, messages[i].Mailbox}
		if _, refused := s.refused[to]; refused {
			s.results[i].Err = shard.EarlierRefused(m.Mailbox)
			continue
		}
		err := s.add(ctx, i, &m)
		if err == nil {
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if s.refuse(i, err); m.Mailbox == "" { // there is no order to keep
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

func (s *Sending) refuse(i int, err error) {
	s.results[i] = Sent{Err: err}
	if code := fault.CodeOf(err); s.pipeline != nil && (code == fault.Unavailable || code == fault.OutcomeUnknown) {
		s.broken = err
	}
}

func (s *Sending) number(i int) uint64 {
	if s.pipeline == nil {
		return 0
	}
	return s.numbers[i]
}

func (s *Sending) add(ctx context.Context, i int, m *Outgoing) error {
	unique := m.ID == ""
	if err := m.vet(); err != nil {
		return err
	}
	if err := s.permit(ctx, m); err != nil {
		return err
	}
	if unique && s.pipeline != nil {
		if m.ID = s.pipeline.messageID(s.numbers[i]); m.Supersede != "" {
			m.RequestID = cmp.Or(m.RequestID, m.ID)
		}
	}
	// A resend may have been accepted, so only its shard can refuse it.
	isResend := s.pipeline != nil && s.numbers[i] < s.pipeline.line.Resent
	relieves := m.Supersede != "" && len(s.results) == 1 && len(m.Body) <= mailbox.MaxExemptBytes
	if s.noSpace != nil && !relieves && !isResend {
		return s.noSpace
	}
	kind, err := s.findTopic(ctx, m)
	if err != nil {
		return err
	}
	if m.ID == "" {
		m.ID = newID()
	}
	asked := m.askedTime()
	if kind == Delay && m.DeliverAt == 0 {
		m.DeliverAt = now().Add(m.Delay)
	}

	if m.TTL != nil {
		m.ExpiresAt = max(now(), m.DeliverAt).Add(*m.TTL)
	}

	conditions, err := s.conditions(m)
	if err != nil {
		return err
	}
	audience, err := s.audience(ctx, m, conditions)
	if err != nil {
		return err
	}
	draft := m.draft(audience)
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
	s.drafts.add(name, i, shard.Addressed{Mailbox: name, Number: s.number(i), Draft: draft, If: conditions})
	return nil
}

// permit counts m against the caller's rate limit, if it may send it. A pipeline is held back
// rather than refused, since only a shard can refuse a resend.
func (s *Sending) permit(ctx context.Context, m *Outgoing) error {
	if s.caller == access.Anyone {
		return nil
	}
	meter, err := s.broker.permit(s.caller, s.topicName, m)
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
func (s *Sending) findTopic(ctx context.Context, m *Outgoing) (kind TopicType, err error) {
	if s.topic == nil {
		if isDLQ(s.topicName) {
			return "", errOnlyConsumed(s.topicName)
		}
		if s.topic, err = s.broker.findTopic(s.topicName); s.broker.mayCreate(err) {
			if err = s.checkFirst(ctx, m); err == nil {
				s.topic, err = s.broker.useTopic(ctx, s.topicName, m.kind())
			}
		}
		if err != nil {
			s.topic = nil
			return "", err
		}
	}
	kind = s.topic.kind()
	return kind, m.checkType(kind)
}

// Wait returns a result for each message, once all are durable. In a pipeline,
// an overloaded shard or a passing failure gives an error instead: the producer
// should connect again and resend.
func (s *Sending) Wait(ctx context.Context) ([]Sent, error) {
	err := s.replies.wait(ctx, func(i int, draft *shard.Addressed, sent *shard.Sent, err error) {
		if err == nil {
			err = sent.Err
		} else if s.pipeline != nil && fault.CodeOf(err) != fault.TopicNotFound {
			s.broken = err
		}
		if err != nil {
			s.refuse(i, err)
			return
		}
		result := &s.results[i]
		if result.Offset, result.Duplicate = sent.Offset, sent.Duplicate; sent.ID != "" {
			result.ID = sent.ID
		}
		if draft.HoldUntil != 0 {
			id := shard.HoldID{Until: mailbox.Time(sent.Offset), Message: result.ID}
			result.Handle, result.Mailbox, result.Offset = s.broker.formatHandle(handle{s.topic.id(), draft.Mailbox, id}), "", 0
		}
		if draft.Kind == mailbox.Supersede {
			result.Supersede = &Superseded{Boundary: cmp.Or(draft.Through, sent.Offset), Skipped: sent.Skipped, InFlight: slices.Clone(sent.InFlight)}
		}
	})
	if err = cmp.Or(err, s.broken); err != nil {
		return nil, err
	}
	return s.results, nil
}
