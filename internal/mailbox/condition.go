package mailbox

import (
	"slices"

	"github.com/cubbymq/cubby/internal/fault"
)

// IsBusy reports whether a group has an unsettled message. c is the cursor that it has or would
// start with. After a load the search goes on from the offset that was missing.
func (s *Step) IsBusy(c *Cursor, from uint64) (busy, done bool) {
	if slices.ContainsFunc(c.Open, func(d Delivery) bool { return !d.isExpired(s.Now) }) {
		return true, true
	}
	for offset := s.Box.nextTurn(max(c.Next, from)); offset < s.Box.End; offset = s.Box.nextTurn(offset + 1) {
		if open, done := s.awaits(c, offset); open || !done {
			return open, done
		}
	}
	return false, true
}

// CheckFence refuses a receipt that is stale or superseded. epoch is that of its group's latest rewind.
func (m *Mailbox) CheckFence(group GroupID, epoch, offset, serial uint64) error {
	c := m.Cursor(group)
	if c == nil || c.Epoch < epoch {
		return ErrStaleFence
	}
	switch d := c.delivery(offset); {
	case d != nil && c.Superseded(d), d == nil && offset < c.Floor:
		return fault.New(fault.Fenced, "the delivery that the fence names has been superseded")
	case d == nil || d.Serial != serial:
		return ErrStaleFence
	default:
		return nil
	}
}

// ErrStaleFence refuses a send whose fence is a stale receipt.
var ErrStaleFence = fault.New(fault.Fenced, "the delivery that the fence names is over: it has settled, or has been handed out again")
