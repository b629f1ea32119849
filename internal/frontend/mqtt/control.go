package mqtt

import (
	"slices"
	"time"
)

// postSupersede puts a supersede first. What it cancels need not be sent at all: given back,
// that is skipped. The outbox is locked.
func (c *conn) postSupersede(stop *parcel) {
	o := &c.outbox
	o.waiting = slices.DeleteFunc(o.waiting, func(p *parcel) bool {
		skipped := stop.sharesMailbox(p) && (p.offset < stop.boundary || p.control != "" && p.offset < stop.offset)
		if skipped {
			c.judge(verdict{parcel: p, action: giveBack})
		}
		return skipped
	})
	o.waiting = slices.Insert(o.waiting, 0, stop)
}

// placeOfSteer returns where a steer waits: first, unless the client has yet to get the message
// that it is meant for. The outbox is locked.
func (o *outbox) placeOfSteer(steer *parcel) int {
	meant := slices.IndexFunc(o.waiting, steer.sharesMailbox)
	if meant < 0 {
		return 0
	}
	for _, p := range o.flights {
		if steer.sharesMailbox(p) {
			return 0
		}
	}
	return meant + 1
}

// dropIfExpired gives back a message whose ttl ran out while it waited for a slot, which skips
// it, or else brings its expiry up to date. The outbox is locked.
func (c *conn) dropIfExpired(first *parcel) bool {
	if time.Now().Before(first.expiresAt.Std()) {
		first.Properties.MessageExpiry = expiryOf(first.expiresAt)
		return false
	}
	c.outbox.waiting = slices.DeleteFunc(c.outbox.waiting, func(p *parcel) bool {
		// The broker takes back the rest of the window with it.
		goes := p == first || first.sharesMailbox(p) && first.control == "" && p.control == ""
		if goes {
			c.judge(verdict{parcel: p, action: giveBack})
		}
		return goes
	})
	return true
}

func (p *parcel) sharesMailbox(other *parcel) bool {
	return p.feed == other.feed && p.mailbox == other.mailbox
}
