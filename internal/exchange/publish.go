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
	// Final says that a refusal ends the connection, so that nothing after it may be done.
	Final bool `cbor:",omitempty"`
	// Refusal, if set, is the result of a subscription, or of a publish that is not a repeat.
	Refusal *fault.Error `cbor:",omitempty"`
}

// A Result is what came of a request.
type Result struct {
	Refusal *fault.Error `cbor:",omitempty"`
	// Unknown says that there was nothing to release or to unsubscribe from, or no reservation yet.
	Unknown bool   `cbor:",omitempty"`
	Serial  uint64 `cbor:",omitempty"`
}

// Submit carries out requests in order. After a final refusal, or once they have been a great
// deal of work, it stops and returns fewer results.
func (x *Exchange) Submit(now mailbox.Time, ref Ref, requests []Request) ([]Result, error) {
	defer x.begin(now)()
	s, err := x.find(ref)
	if err != nil {
		return nil, err
	}
	results := make([]Result, 0, len(requests))
	for i := 0; i < len(requests) && x.effort < maxEffort; i++ {
		var result Result
		var err error
		switch req := &requests[i]; req.Verb {
		case Publish:
			if _, isRepeat := s.inbound[req.Packet]; isRepeat && req.Message.QoS == 2 {
				break
			}
			if err = req.Refusal.Err(); err == nil {
				err = x.publish(s, req.Message, false)
			}
			if err == nil && req.Message.QoS == 2 {
				x.reserve(s, req.Packet)
			}
		case Reserve:
			result.Unknown = s.inbound[req.Packet] == 0
			result.Serial = x.reserve(s, req.Packet)
		case Release:
			result.Unknown = !x.release(s, req.Packet)
		case Subscribe:
			if err = req.Refusal.Err(); err == nil {
				err = x.subscribe(s, *req.Subscription)
			}
		case Unsubscribe:
			result.Unknown = !x.unsubscribe(s, req.Subscription.Filter)
		}
		result.Refusal = fault.Flatten(err)
		if results = append(results, result); err != nil && requests[i].Final {
			break
		}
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
			if g.wants(m) {
				targets = append(targets, target{&g.queue, Entry{Message: *m}})
			}
		}
	})
	return targets
}

// publish queues m for all its subscribers or for none. A will has nobody to be refused to,
// so it only misses the queues that are full.
func (x *Exchange) publish(from *session, m *Message, isWill bool) error {
	if err := CheckTopic(m.Topic); err != nil {
		return err
	}
	targets := x.targets(from, m)
	if err := x.checkSize(m, len(targets)); err != nil {
		return err
	}
	for i := 0; i < len(targets) && !isWill; i++ {
		if t := &targets[i]; t.entry.QoS > 0 && !t.hasRoom(1, m.size()) {
			return fault.New(fault.MailboxFull, "the queue of %v is full: it holds %d messages or %d MiB", t.owner, MaxQueued, MaxQueuedBytes>>20)
		}
	}
	if m.Retain {
		x.retain(m)
	}
	for i := range targets {
		t := &targets[i]
		if !t.hasRoom(1, m.size()) {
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
	return nil
}

func (x *Exchange) checkSize(m *Message, copies int) error {
	if copies*m.size() > maxCopiedBytes {
		return fault.New(fault.MailboxFull, "the copies for %d subscribers would take more than %d MiB", copies, maxCopiedBytes>>20)
	}
	if m.Retain && !m.Empty && x.retainedBytes+m.size() > maxHeldBytes {
		if old, ok := x.retained.Get(*m); !ok || old.size() < m.size() {
			return fault.New(fault.MailboxFull, "retained messages may take %d MiB in all", maxHeldBytes>>20)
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
		x.wills[will.Number], x.willBytes = will, x.willBytes+m.size()
		x.rows.Put(rowKey(willRow, will.Number), codec.Encode(m.code))
		return
	}
	if m.ExpiresAt != 0 {
		m.ExpiresAt += x.now
	}
	if x.publish(s, &m, true) != nil {
		x.totals.Overflowed++
	}
}
