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
	if o := m.outOfTurn; o != nil && len(o.withdrawn)+len(o.withdrawnSteers) >= MaxWithdrawnRuns && !o.withdrawalsFor(offset).adjoins(offset) {
		return true, fault.New(fault.MailboxFull,
			"mailbox %q stores %d separate stretches of withdrawn messages, which is the limit; retention makes room", m.Name, MaxWithdrawnRuns)
	}
	s.emit(Event{Kind: Withdrew, Offset: offset})
	return true, nil
}

func (m *Mailbox) isWithdrawn(offset uint64) bool {
	o := m.outOfTurn
	return o != nil && (o.withdrawn.has(offset) || o.withdrawnSteers.has(offset))
}

func (o *outOfTurn) withdrawalsFor(offset uint64) *runs {
	if o.controls.has(offset) {
		return &o.withdrawnSteers
	}
	return &o.withdrawn
}

func (s *Step) applyWithdrew(offset uint64) {
	o := made(&s.Box.outOfTurn)
	o.withdrawalsFor(offset).add(offset)
	o.owed = slices.DeleteFunc(o.owed, func(owed owedControl) bool { return owed.offset == offset })
	s.eachCursor(func(c *Cursor) { s.discard(c, IsWithdrawn, func(d *Delivery) bool { return d.Offset == offset }) })
	s.count(0, Withdrawn, 1)
}
