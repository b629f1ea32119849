package mqtt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// propertyRetryAfter on a PUBACK that refuses asks for the message again after that long.
const propertyRetryAfter = "cubby_retry_after"

// giveBack is for a message that the client never saw.
const giveBack = broker.Suspend

// A verdict is the end of a mailbox message's delivery.
type verdict struct {
	*parcel
	action broker.Action
	delay  *time.Duration
	reason string
}

func verdictOf(p *parcel, ack *packet.Ack) verdict {
	if ack.Reason < packet.UnspecifiedError {
		return verdict{parcel: p, action: broker.Ack}
	}
	v := verdict{parcel: p, action: broker.Reject}
	reason := []string{fmt.Sprintf("MQTT reason code 0x%02X", byte(ack.Reason))}
	if text := ack.Properties.ReasonString; text != "" {
		reason = append(reason, text)
	}
	for _, user := range ack.Properties.User {
		if reason = append(reason, user.Key+"="+user.Value); user.Key == propertyRetryAfter {
			// There is no way to refuse an ack, so a delay that will not do means the group's backoff.
			v.action = broker.Nack
			if delay, err := duration.Parse(user.Value); err == nil {
				v.delay = &delay
			}
		}
	}
	v.reason = clip(strings.Join(reason, "; "), broker.MaxTextBytes)
	return v
}

// judge has a verdict carried out. The outbox is locked.
func (c *conn) judge(v verdict) {
	if v.action == giveBack {
		v.delay = new(time.Duration)
	}
	c.outbox.verdicts = append(c.outbox.verdicts, v)
	c.settling.stir()
}

// settle carries out the verdicts so far, each feed's acks together.
func (c *conn) settle() {
	c.flush()
	c.outbox.mu.Lock()
	verdicts := c.outbox.verdicts
	c.outbox.verdicts = nil
	c.outbox.mu.Unlock()

	// Acks go first, since a nack takes back the rest of its window.
	acks := map[*feed][]string{}
	for _, v := range verdicts {
		if v.action == broker.Ack {
			acks[v.feed] = append(acks[v.feed], v.receipt)
		}
	}
	var requests []broker.Settle
	for f, receipts := range acks {
		for some := range slices.Chunk(receipts, broker.MaxBatch) {
			requests = append(requests, broker.Settle{Topic: f.topic, Group: f.group, Action: broker.Ack, Receipts: some})
		}
	}
	for _, v := range verdicts {
		if v.action != broker.Ack {
			requests = append(requests, broker.Settle{
				Topic: v.feed.topic, Group: v.feed.group, Action: v.action, Receipts: []string{v.receipt}, Delay: v.delay, Reason: v.reason,
			})
		}
	}
	if err := persist(c.working, func() error { return c.settleAll(requests) }); err != nil {
		c.hangUp(err)
	}
	for _, v := range verdicts {
		v.feed.letGo(v.receipt)
	}
}

func (c *conn) settleAll(requests []broker.Settle) (failure error) {
	var started []*broker.Settling
	for _, req := range requests {
		s, err := c.service.broker.StartSettle(c.working, req)
		if fault.CodeOf(err) == fault.InvalidArgument { // the delay is too long
			req.Delay = nil
			s, err = c.service.broker.StartSettle(c.working, req)
		}
		if failure = cmp.Or(failure, err); err == nil {
			started = append(started, s)
		}
	}
	for _, s := range started {
		_, err := s.Wait(c.working)
		failure = cmp.Or(failure, err)
	}
	return failure
}
