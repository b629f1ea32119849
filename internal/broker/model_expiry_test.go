package broker_test

import "time"

// A tally is a range, because a group may find out late that a message has outlived its ttl,
// and another rule may get there first.
type tally struct{ least, most int64 }

func (t *tally) add(surely, perhaps bool) {
	if surely {
		t.least++
	}
	if perhaps {
		t.most++
	}
}

// A removal is the times since which it has been allowed, and required.
type removal struct{ allowed, required time.Time }

func (r *removal) note(allowed, required bool) {
	keep := func(since *time.Time, holds bool) {
		if !holds {
			*since = time.Time{}
		} else if since.IsZero() {
			*since = time.Now()
		}
	}
	keep(&r.allowed, allowed)
	keep(&r.required, required)
}

func (r *removal) due() bool { return !r.allowed.IsZero() }

func (r *removal) overdue(grace time.Duration) bool {
	return !r.required.IsZero() && time.Since(r.required) > grace
}

// unread reports whether one of the groups is still owed msg.
func unread(views []*view, msg *message) (surely, perhaps bool) {
	for _, v := range views {
		surely = surely || !v.of[msg].settled
		perhaps = perhaps || v.of[msg].unnoticed
	}
	return surely, surely || perhaps
}

// protected reports whether msg holds off expiry and retention. It may do so just by being
// behind one that is unread.
func (m *model) protected(b *box, msg *message, unread, behind bool) (surely, perhaps bool) {
	for _, v := range b.views {
		if v.of[msg].lease != nil {
			return true, true
		}
	}
	if len(m.groups) == 0 || time.Since(msg.sentAt) >= m.policy.KeepUnsettled {
		return false, false
	}
	return unread, behind
}

// noteWhatIsDue is called after every change, and every tick.
func (m *model) noteWhatIsDue() {
	for _, b := range m.boxes {
		var held, perhapsHeld, behind bool
		views := b.audience()
		for _, msg := range b.messages {
			isUnread, mayBe := unread(views, msg)
			behind = behind || mayBe
			surely, perhaps := m.protected(b, msg, isUnread, behind)
			held, perhapsHeld = held || surely, perhapsHeld || perhaps
			old := m.policy.Retention > 0 && time.Since(msg.sentAt) >= m.policy.Retention
			msg.retention.note(old && !held, old && !perhapsHeld)
		}
		idle := time.Since(b.lastWrite) >= m.policy.Expiration
		b.expiry.note(idle && !held, idle && !perhapsHeld)
	}
}
