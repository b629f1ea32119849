package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A TopicType says how a topic arranges its mailboxes. It never changes.
type TopicType string

// The types.
const (
	Lite        TopicType = "lite"        // senders name the mailbox
	FIFO        TopicType = "fifo"        // the same, but consumers take every mailbox
	Normal      TopicType = "normal"      // a queue on each shard, delivered in no order
	Priority    TopicType = "priority"    // those queues for each level, highest first
	Delay       TopicType = "delay"       // normal, once a message is due
	Transaction TopicType = "transaction" // normal, once a message is committed
)

// TopicTypes lists them all.
var TopicTypes = []TopicType{Lite, Normal, FIFO, Delay, Priority, Transaction}

// IsOrdered reports whether senders name a mailbox, whose order is kept.
func (t TopicType) IsOrdered() bool { return t == Lite || t == FIFO }

// Accepts reports whether a topic of this type takes a message that is marked as for other.
// A normal message is one of priority 0.
func (t TopicType) Accepts(other TopicType) bool {
	return other == t || other == Normal && t == Priority
}

func (t TopicType) check() error {
	if !slices.Contains(TopicTypes, t) {
		return fault.New(fault.InvalidSetting, "type must be one of %v, not %s", TopicTypes, quote(string(t)))
	}
	return nil
}

func (t TopicType) layout() mailbox.Layout {
	switch t {
	case Lite:
		return mailbox.Lasting
	case FIFO:
		return mailbox.Fleeting
	default:
		return mailbox.Queue
	}
}

func (t *topic) kind() TopicType { return t.record.Load().Type }

// checkMailbox refuses a name that no mailbox of such a topic has.
func (t TopicType) checkMailbox(name string) error {
	if t == FIFO {
		return checkLabel(fault.InvalidMailbox, "mailbox (message group)", name, MaxMailboxName)
	}
	return checkMailboxName(name)
}

// kind returns the type of topic that m is for, or would create.
func (m *Outgoing) kind() TopicType {
	switch {
	case m.Type != "":
		return m.Type
	case m.Mailbox != "":
		return Lite
	case m.DeliverAt != 0 || m.Delay != 0:
		return Delay
	case m.Priority != 0:
		return Priority
	default:
		return Normal
	}
}

// What a message for each type of topic has, in the words of an error.
var typeMarks = map[TopicType]string{
	Lite: "a mailbox (lite topic)", FIFO: "a mailbox (message group)", Normal: "no mailbox, delay, priority or transaction",
	Priority: "a priority", Delay: "a delay", Transaction: "a transaction",
}

// checkType refuses a message that asks for what a topic of this type does not do.
func (m *Outgoing) checkType(t TopicType) error {
	asks := m.kind()
	switch {
	case !t.IsOrdered() && m.needsOrder() != "":
		return errUnordered(t, m.needsOrder())
	case m.Type == "" && t.IsOrdered() && (asks == Lite || asks == Normal):
	case !t.Accepts(asks):
		return fault.New(fault.WrongType, "the topic is of type %s, whose messages have %s, but this one has %s",
			t, typeMarks[t], cmp.Or(typeMarks[asks], "an unknown type"))
	}
	var extra TopicType
	switch {
	case m.Mailbox != "" && !t.IsOrdered():
		extra = Lite
	case (m.DeliverAt != 0 || m.Delay != 0) && t != Delay:
		extra = Delay
	case m.Priority != 0 && t != Priority:
		extra = Priority
	case t.IsOrdered():
		return t.checkMailbox(m.Mailbox)
	default:
		return m.checkSchedule()
	}
	return fault.New(fault.WrongType, "a message for a %s topic cannot have %s", t, typeMarks[extra])
}

func (m *Outgoing) checkSchedule() error {
	if m.DeliverAt != 0 {
		if m.Delay != 0 {
			return fault.New(fault.InvalidDelay, "give a delay or a time to deliver at, not both")
		}
		if m.DeliverAt > now().Add(maxDelay) {
			return fault.New(fault.InvalidDelay, "the time to deliver at, %s, is more than %s ahead",
				m.DeliverAt.Std().Format(time.RFC3339), duration.Format(maxDelay))
		}
	}
	return cmp.Or(
		checkDuration(fault.InvalidDelay, "the delay", m.Delay, 0, maxDelay),
		checkCount(fault.InvalidArgument, "priority", m.Priority, 0, MaxPriority),
	)
}

// queueFor picks a queue by what a retry repeats.
func (b *Broker) queueFor(m *Outgoing) string {
	return shard.AtLevel(b.queues[xxhash.Sum64String(cmp.Or(m.RequestID, m.ID))%uint64(len(b.queues))], m.Priority)
}
