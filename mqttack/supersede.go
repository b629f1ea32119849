package mqttack

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	mailboxPrefix = "$cubby/"
	// recentBoundaries is how many mailboxes' boundaries are sure to be remembered. One
	// is needed only for the moment in which a message that it overtook may still arrive.
	recentBoundaries = 4096
)

// skip gives a superseded message back. To Cubby it is a nack, which has the message
// recorded as superseded, where a plain ack would claim that the work was done.
var skip = Reason{Code: UnspecifiedError, Properties: Properties{{"cubby_retry_after", "0s"}}}

// A mark is what Cubby says of a message that it delivers to a group. For any other
// message it is zero: there the same properties are only some sender's words.
type mark struct {
	inMailbox, control, steer bool
	offset, boundary          uint64
}

func markOf(d *Delivery) mark {
	if d.QoS == 0 || !strings.HasPrefix(d.Topic, mailboxPrefix) {
		return mark{}
	}
	offset, err := strconv.ParseUint(d.Properties.Get("cubby_offset"), 10, 64)
	if err != nil {
		return mark{}
	}
	control := d.Properties.Get("cubby_control")
	m := mark{inMailbox: true, control: control != "", steer: control == "steer", offset: offset}
	if boundary, err := strconv.ParseUint(d.Properties.Get("cubby_boundary"), 10, 64); err == nil && control == "supersede" {
		m.boundary = boundary
	}
	return m
}

// boundaries has the highest boundary of each mailbox that was superseded lately.
type boundaries struct{ newer, older map[string]uint64 }

func (b *boundaries) of(topic string) uint64 { return max(b.newer[topic], b.older[topic]) }

func (b *boundaries) raise(topic string, boundary uint64) {
	boundary = max(boundary, b.of(topic))
	if b.newer == nil || len(b.newer) >= recentBoundaries {
		b.newer, b.older = map[string]uint64{}, b.newer
	}
	b.newer[topic] = boundary
}

// applyBoundary cancels what a new arrival supersedes, or the arrival itself if it was
// overtaken. A supersede replaces all earlier control messages, wherever its boundary is.
// The caller holds the mutex.
func (c *connection) applyBoundary(arrival *hold) {
	cancelIfBelow := func(h *hold) {
		if h.topic != arrival.topic || !h.mark.inMailbox {
			return
		}
		isReplaced := h.mark.control && arrival.mark.boundary > 0 && h.mark.offset < arrival.mark.offset
		if isReplaced || h.mark.offset < c.boundaries.of(h.topic) {
			h.superseded = true
			h.cancel(ErrSuperseded)
			h.skipIfSuperseded()
		}
	}
	cancelIfBelow(arrival)
	if arrival.mark.boundary == 0 {
		return
	}
	c.boundaries.raise(arrival.topic, arrival.mark.boundary)
	for _, h := range c.queue {
		cancelIfBelow(h)
	}
	for _, l := range c.sub.lines { // a handler may go on after it has acked
		for _, h := range l.running {
			cancelIfBelow(h)
		}
	}
}

// skipIfSuperseded acks for the application, since the control message's ack cannot
// leave before this one. It waits for a running handler, so that the mailbox's next
// message does too. The caller holds the mutex.
func (h *hold) skipIfSuperseded() {
	if h.superseded && !h.running && h.settle(skip) != nil {
		_ = h.settle(Reason{}) // in case the broker takes only tiny packets
	}
}

// hurry lets a steer's ack leave ahead of its turn, as Cubby allows. Behind the running
// message, it would hold up the next steer and take the place that is kept for a supersede.
// The caller holds the mutex.
func (c *connection) hurry(steer *hold) {
	unwritten := c.queue[c.writing:]
	if i := slices.Index(unwritten, steer); i > 0 {
		copy(unwritten[1:], unwritten[:i])
		unwritten[0] = steer
	}
}

// checkGroups refuses two groups of one Cubby topic. A delivery does not name its group,
// so a supersede for one would cancel the work of the other.
func checkGroups(filters []Filter) error {
	groups := map[string]string{}
	for _, f := range filters {
		levels := strings.Split(f.Topic, "/")
		if len(levels) < 5 || levels[0] != "$share" || levels[2]+"/" != mailboxPrefix {
			continue
		}
		group, topic := levels[1], levels[3]
		if other, ok := groups[topic]; ok && other != group {
			return fmt.Errorf("the groups %q and %q of topic %q need a subscriber each", other, group, topic)
		}
		groups[topic] = group
	}
	return nil
}
