package mailbox

import (
	"github.com/cubbymq/cubby/internal/fault"
)

// MaxExemptBytes is the largest body of a supersede that is let past quotas and
// a full disk, since it is how room is made.
const MaxExemptBytes = 16 << 10

// A Draft is a message on its way into a mailbox.
type Draft struct {
	Content     Packed
	Kind        Kind
	Audience    GroupID
	Through     uint64
	Fingerprint Fingerprint
	RequestID   string
	// Exempt lets it past quotas, and Unique says that its id was made up for it.
	Exempt, Unique bool
	// HoldUntil, if set, keeps it aside until then. A Tentative one waits for a verdict.
	HoldUntil Time
	Tentative bool
}

// NewDraft prepares an ordinary message.
func NewDraft(content *Content, requestID string) Draft {
	return Draft{Content: content.Pack(), Fingerprint: fingerprint(content), RequestID: requestID}
}

// Redraft prepares a dead letter to go back to its group alone. It has no
// fingerprint, so the sender's retries are still answered with the original.
func Redraft(letter *DeadLetter, group GroupID) Draft {
	return Draft{Content: letter.Message.Content, Audience: group}
}

// Accepted is the result of a send.
type Accepted struct {
	// ID is set only when it may differ from the draft's: on a repeated request.
	ID string
	// Offset is, for a message that is held, the time that names it.
	Offset    uint64
	Duplicate bool
	// A supersede adds how many offsets it skipped, and the ids in flight.
	Skipped  uint64
	InFlight []string
}

// Create makes the mailbox, with base as its first offset.
func (s *Step) Create(base uint64) { s.emit(Event{Kind: Created, Offset: base}) }

// MakeRoom drops settled messages, oldest first, until d fits the quotas. If it
// still does not, the error refuses it.
func (s *Step) MakeRoom(d *Draft) (done bool, err error) {
	m, p := s.Box, s.policy()
	if p.MaxMessages == 0 && p.MaxBytes == 0 {
		return true, nil
	}
	size, held := int64(len(d.Content)), m.Held()
	over := func(messages, bytes int64) bool {
		return p.MaxMessages > 0 && messages+held.Count+1 > p.MaxMessages || p.MaxBytes > 0 && bytes+held.Bytes+size > p.MaxBytes
	}
	if !over(m.Len(), m.Bytes) {
		return true, nil
	}
	if !over(0, 0) { // nothing is dropped for a message that can never fit
		for i := range m.Cursors {
			if !s.catchUp(&m.Cursors[i]) {
				return false, nil
			}
		}
		settled := s.belowTickets(m.settledBelow())
		done := s.trim(func(offset uint64, freed int64) bool {
			return offset < settled && over(int64(m.End-offset), m.Bytes-freed)
		}, nil)
		if !done {
			return false, nil
		}
	}
	switch {
	case d.Exempt || !over(m.Len(), m.Bytes):
		return true, nil
	case p.MaxMessages > 0 && m.Len()+held.Count >= p.MaxMessages:
		return true, fault.New(fault.MailboxFull,
			"mailbox %q is at its max_mailbox_messages of %d, and none can be dropped until its groups settle them", m.Name, p.MaxMessages)
	default:
		return true, fault.New(fault.MailboxFull,
			"mailbox %q holds %d bytes that cannot be dropped yet, so %d more would pass its max_mailbox_bytes of %d",
			m.Name, m.Bytes+held.Bytes, size, p.MaxBytes)
	}
}

// Append adds d to the mailbox, or holds it.
func (s *Step) Append(d *Draft) Accepted {
	message := Message{Offset: s.Box.End, SentAt: s.Stamp, Kind: d.Kind, Audience: d.Audience, Through: d.Through, Content: d.Content}
	result := Accepted{Offset: message.Offset}
	var spared []GroupID
	if d.Kind == Supersede {
		spared = s.foresee(&message, &result)
	}
	if d.HoldUntil != 0 {
		result.Offset = uint64(s.hold(d))
	} else {
		s.emit(Event{Kind: Appended, Message: message, Fingerprint: d.Fingerprint, Spared: spared})
	}
	if d.RequestID != "" {
		request := &Request{ID: d.RequestID, At: s.Stamp, Sum: d.Fingerprint.Sum, Result: result}
		request.Result.ID = d.Content.ID()
		s.emit(Event{Kind: Remembered, Request: request})
	}
	return result
}
