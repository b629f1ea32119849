package mailbox

import (
	"slices"

	"github.com/cubbymq/cubby/internal/fault"
)

// Withdraw skips a message for every group, present and future, unless one has it in flight or
// has settled it. Repeating it changes nothing.
func (s *Step) Withdraw(offset uint64) (done bool, err error) {
	m := s.Box
	if err := m.checkSent(offset, 0); err != nil {
		return true, err
	}
	tooLate := func(why string) (bool, error) {
		return true, fault.New(fault.TooLate, "message %d of mailbox %q %s", offset, m.Name, why)
	}
	if offset < m.First {
		return tooLate("is no longer stored")
	}
	if m.isWithdrawn(offset) {
		return true, nil
	}
	message, ok := s.message(offset)
	switch {
	case !ok:
		return false, nil
	case message.Kind == Supersede:
		return tooLate("is a supersede, which has taken effect")
	case message.Content.expiredAt(s.Now):
		return tooLate("has outlived its ttl")
	}
	for _, c := range m.audience(message.Audience) {
		if d := c.delivery(offset); d != nil && d.InFlight {
			return tooLate("is in flight; a supersede can cancel it")
		} else if open, _ := s.awaits(&c, offset); !open {
			return tooLate("has settled")
		}
	}
	if len(m.withdrawn)+len(m.withdrawnSteers) >= MaxWithdrawnRuns && !m.withdrawalsFor(offset).adjoins(offset) {
		return true, fault.New(fault.MailboxFull,
			"mailbox %q stores %d separate stretches of withdrawn messages, which is the limit; retention makes room", m.Name, MaxWithdrawnRuns)
	}
	s.emit(Event{Kind: Withdrew, Offset: offset})
	return true, nil
}

func (m *Mailbox) isWithdrawn(offset uint64) bool {
	return m.withdrawn.has(offset) || m.withdrawnSteers.has(offset)
}

func (m *Mailbox) withdrawalsFor(offset uint64) *runs {
	if m.controls.has(offset) {
		return &m.withdrawnSteers
	}
	return &m.withdrawn
}

func (s *Step) applyWithdrew(offset uint64) {
	m := s.Box
	m.withdrawalsFor(offset).add(offset)
	m.owed = slices.DeleteFunc(m.owed, func(o owedControl) bool { return o.offset == offset })
	s.eachCursor(func(c *Cursor) { s.discard(c, IsWithdrawn, func(d *Delivery) bool { return d.Offset == offset }) })
	s.count(0, Withdrawn, 1)
}
