package mailbox

// Deadline returns when the first lease of any group runs out, or Never.
func (m *Mailbox) Deadline() Time {
	deadline := Never
	for i := range m.Cursors {
		for j := range m.Cursors[i].Open {
			if d := &m.Cursors[i].Open[j]; d.InFlight {
				deadline = min(deadline, d.Until)
			}
		}
	}
	return deadline
}

// Refresh gives every lease a full period from now, as a restart does.
func (m *Mailbox) Refresh(now Time) {
	for i := range m.Cursors {
		for j := range m.Cursors[i].Open {
			d := &m.Cursors[i].Open[j]
			d.Until = now.Add(d.Term)
		}
	}
}

// Lapse renews those of c's leases that have run out and are the broker's to
// renew, and takes back the others.
func (s *Step) Lapse(c *Cursor, terms *Terms) bool {
	for i := range c.Open {
		d := &c.Open[i]
		if limit := d.LeasedAt.Add(terms.MaxHold); d.Until <= s.Now && c.renews(d) && s.Now < limit {
			d.Until = min(s.Now.Add(d.Term), limit)
		}
	}
	return s.takeBack(c, terms, ByLapse, "its lease lapsed", func(d *Delivery) bool { return d.Until <= s.Now })
}

func (c *Cursor) renews(d *Delivery) bool {
	return d.InFlight && d.Renewed && !d.Evicted && !c.Superseded(d)
}

// renewOnceMore is for a lease whose renewal is about to stop. Renewal happens
// only when a lease runs out, so without this its holder might have no time
// left to wind down.
func (s *Step) renewOnceMore(c *Cursor, d *Delivery) {
	if c.renews(d) {
		d.Until = max(d.Until, s.Now.Add(d.Term))
	}
}

// Reclaim takes back the leases that match from a holder that is gone. One that
// left cleanly pays no attempt.
func (s *Step) Reclaim(c *Cursor, terms *Terms, clean bool, match func(*Delivery) bool) bool {
	cause := ByLapse
	if clean {
		cause = ByLeaving
	}
	return s.takeBack(c, terms, cause, "its consumer went silent", match)
}

// takeBack ends the leases that match. The first of a window takes the rest
// with it, so only that one pays.
func (s *Step) takeBack(c *Cursor, terms *Terms, cause Cause, reason string, match func(*Delivery) bool) bool {
	for i := 0; i < len(c.Open); i++ {
		d := &c.Open[i]
		if !d.InFlight || !match(d) {
			continue
		}
		if cause != ByLapse {
			s.giveBack(c, d.Offset, cause, 0)
		} else if !s.fail(c, d, terms, cause, 0, reason) {
			return false
		}
		i = -1 // Open has changed
	}
	return true
}

// Evict notes that holder has lost the mailbox. What it has in flight stays
// with it until that is settled or its lease ends.
func (s *Step) Evict(c *Cursor, holder string) {
	held := false
	for i := range c.Open {
		if d := &c.Open[i]; d.Holder == holder && !d.Evicted {
			s.renewOnceMore(c, d)
			held = true
		}
	}
	if held {
		s.emit(Event{Kind: Evicted, Group: c.Group, Lease: Lease{Holder: holder}})
	}
}
