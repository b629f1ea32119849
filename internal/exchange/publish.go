package exchange

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A Verb says what a [Request] is.
type Verb uint8

// The verbs.
const (
	Publish Verb = iota
	// Reserve gives the packet id of a QoS 2 publish that goes elsewhere a serial, which stays
	// the same until Release.
	Reserve
	Release
	Subscribe
	Unsubscribe
)

// A Request is one packet of a client's, or one filter of it.
type Request struct {
	Verb         Verb
	Packet       uint16        `cbor:",omitempty"`
	Message      *Message      `cbor:",omitempty"`
	Subscription *Subscription `cbor:",omitempty"`
}

// A Result is what came of a request.
type Result struct {
	Refusal *fault.Error `cbor:",omitempty"`
	// Unknown says that there was nothing to release or to unsubscribe from.
	Unknown bool   `cbor:",omitempty"`
	Serial  uint64 `cbor:",omitempty"`
}

// Submit carries out requests in order. Once they have copied a great deal it stops, and
// returns fewer results.
func (x *Exchange) Submit(now mailbox.Time, ref Ref, requests []Request) ([]Result, error) {
	defer x.begin(now)()
	s, err := x.find(ref)
	if err != nil {
		return nil, err
	}
	results, copied := make([]Result, 0, len(requests)), 0
	for i := 0; i < len(requests) && copied < maxCopiedBytes/8; i++ {
		var result Result
		var err error
		switch req := &requests[i]; req.Verb {
		case Publish:
			if _, isRepeat := s.inbound[req.Packet]; isRepeat && req.Message.QoS == 2 {
				break
			}
			var bytes int
			if bytes, err = x.publish(s, req.Message, false); err == nil && req.Message.QoS == 2 {
				x.reserve(s, req.Packet)
			}
			copied += bytes
		case Reserve:
			result.Serial = x.reserve(s, req.Packet)
		case Release:
			result.Unknown = !x.release(s, req.Packet)
		case Subscribe:
			before := s.Bytes
			err = x.subscribe(s, *req.Subscription)
			copied += s.Bytes - before
		case Unsubscribe:
			result.Unknown = !x.unsubscribe(s, req.Subscription.Filter)
		}
		result.Refusal = fault.Flatten(err)
		results = append(results, result)
	}
	return results, nil
}

func (x *Exchange) reserve(s *session, packet uint16) uint64 {
	if serial, ok := s.inbound[packet]; ok {
		return serial
	}
	id, serial := uint64(packet), x.nextSerial()
	s.inbound = with(s.inbound, packet, serial)
	x.rows.Put(rowKey(inboundRow, s.ID, id), codec.Encode(func(c *codec.Coder) {
		codec.Uint(c, &id)
		codec.Uint(c, &serial)
	}))
	return serial
}

func (x *Exchange) release(s *session, packet uint16) bool {
	_, known := s.inbound[packet]
	if known {
		delete(s.inbound, packet)
		x.rows.Put(rowKey(inboundRow, s.ID, uint64(packet)), nil)
	}
	return known
}

// A target is a queue that a message is for.
type target struct {
	*queue
	entry Entry
}

// targets gives each session one entry, however many of its filters match. It leaves out
// those that would get QoS 0 and are not connected.
func (x *Exchange) targets(from *session, m *Message) (targets []target) {
	var places map[*session]int
	x.routes.match(m.Topic, func(r *route) {
		for s, sub := range r.sessions {
			if i, ok := places[s]; ok && (s != from || !sub.NoLocal) {
				sub.widen(&targets[i].entry, m)
			} else if (s != from || !sub.NoLocal) && (s.Host != "" || min(sub.QoS, m.QoS) > 0) {
				if len(s.subscriptions) > 1 {
					places = with(places, s, len(targets))
				}
				targets = append(targets, target{&s.queue, sub.entry(m)})
			}
		}
		for g := range r.shares {
			targets = append(targets, target{&g.queue, Entry{Message: *m}})
		}
	})
	return targets
}

// publish queues m for all its subscribers or for none, and returns the size of the copies.
// A will has nobody to be refused to, so it may overfill a queue.
func (x *Exchange) publish(from *session, m *Message, isWill bool) (copied int, err error) {
	if err := CheckTopic(m.Topic); err != nil {
		return 0, err
	}
	targets := x.targets(from, m)
	if copied = len(targets) * m.size(); !isWill {
		if err := x.checkRoom(m, targets, copied); err != nil {
			return 0, err
		}
	}
	if m.Retain {
		x.retain(m)
	}
	for i := range targets {
		t := &targets[i]
		if t.entry.QoS == 0 && !t.hasRoom(1, m.size()) {
			x.totals.Overflowed++
			continue
		}
		switch x.enqueue(t.queue, &t.entry); owner := t.owner.(type) {
		case *session:
			x.stir(owner)
		case *share:
			x.rouse(owner)
		}
	}
	return copied, nil
}

func (x *Exchange) checkRoom(m *Message, targets []target, copied int) error {
	if copied > maxCopiedBytes {
		return fault.New(fault.MailboxFull, "the copies for %d subscribers would take more than %d MiB", len(targets), maxCopiedBytes>>20)
	}
	if m.Retain && !m.Empty && x.retainedBytes+m.size() > maxHeldBytes {
		if old, ok := x.retained.Get(*m); !ok || old.size() < m.size() {
			return fault.New(fault.MailboxFull, "retained messages may take %d MiB in all", maxHeldBytes>>20)
		}
	}
	for i := range targets {
		if t := &targets[i]; t.entry.QoS > 0 && !t.hasRoom(1, m.size()) {
			return fault.New(fault.MailboxFull, "a subscriber's queue is full: it holds %d messages or %d MiB", MaxQueued, MaxQueuedBytes>>20)
		}
	}
	return nil
}

// A Will for a mailbox waits until a host has sent it there.
type Will struct {
	Number uint64
	Message
	// offerAt is when a host may be asked, or asked again.
	offerAt mailbox.Time
}

func (x *Exchange) publishWill(s *session) {
	if s.Will == nil {
		return
	}
	m := *s.Will
	x.setWill(s, nil, s.Will)
	x.touch(&s.queue)
	if IsMailbox(m.Topic) {
		will := &Will{Number: x.nextSerial(), Message: m}
		x.wills[will.Number] = will
		x.rows.Put(rowKey(willRow, will.Number), codec.Encode(m.code))
		return
	}
	if m.ExpiresAt != 0 {
		m.ExpiresAt += x.now
	}
	_, _ = x.publish(s, &m, true) // its topic was checked when it was set
}
