package mqtt

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Packet ids up to sessionIDs follow from offsets in the session's queue, and so are the
// same after a reconnect. The rest are for mailbox messages.
const sessionIDs = 1<<15 - 1

// An outbox keeps to the client's window. What is taken from the broker is meant to fit that,
// but several sources share it, so some may have to wait here.
type outbox struct {
	window int

	mu      sync.Mutex
	waiting []*parcel
	flights map[uint16]*parcel
	lastID  uint16
	// held keeps all back until a SUBACK has gone, and reserving keeps a slot for a control message.
	held, reserving bool
	// starved says that the session's queue may have more than there was room for.
	starved bool
	// acks and verdicts are what trading and settling have to pass on.
	acks     []exchange.Ack
	verdicts []verdict
}

// A parcel is a publish on its way to the client.
type parcel struct {
	*packet.Publish // nil once it has been sent
	qos             byte
	offset          uint64
	// received says that the client has answered one of QoS 2, and is owed PUBREL.
	received bool
	// The rest is for a mailbox's message.
	feed             *feed
	mailbox, receipt string
	control          string
	boundary         uint64
	expiresAt        mailbox.Time
}

// room returns how many more ordinary parcels could go at once.
func (o *outbox) room() int {
	if o.reserving && o.window > 1 {
		return o.window - 1 - len(o.flights)
	}
	return o.window - len(o.flights)
}

// post sends parcels, now or when there is room.
func (c *conn) post(parcels ...*parcel) {
	o := &c.outbox
	o.mu.Lock()
	for _, p := range parcels {
		switch p.control {
		case "":
			o.waiting = append(o.waiting, p)
		case broker.ControlSupersede:
			c.postSupersede(p)
		default:
			o.waiting = slices.Insert(o.waiting, o.placeOfSteer(p), p)
		}
	}
	o.mu.Unlock()
	c.flush()
}

func (c *conn) holdOutbox() {
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	c.outbox.held = true
}

func (c *conn) releaseOutbox() {
	c.outbox.mu.Lock()
	c.outbox.held = false
	c.outbox.mu.Unlock()
	c.flush()
}

// flush sends what the window has room for.
func (c *conn) flush() {
	c.writing.Lock()
	defer c.writing.Unlock()
	o := &c.outbox
	for {
		parcels, packets := c.launch()
		if len(packets) == 0 {
			return
		}
		tooLarge := c.writeLocked(packets)
		o.mu.Lock()
		for i, p := range parcels {
			switch publish, _ := packets[i].(*packet.Publish); {
			case len(tooLarge) > 0 && tooLarge[0] == publish:
				tooLarge = tooLarge[1:]
				delete(o.flights, publish.ID)
				c.conclude(p, &packet.Ack{Reason: packet.PacketTooLarge, Properties: packet.Properties{ReasonString: "too large for the client"}})
			case p.qos == 0 && p.feed != nil && !c.isDeaf:
				c.conclude(p, &packet.Ack{})
			}
		}
		o.mu.Unlock()
	}
}

// launch takes the parcels that may go, and returns a packet for each.
func (c *conn) launch() (parcels []*parcel, packets []packet.Packet) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.waiting) > 0 && !o.held && c.open.Err() == nil {
		p := o.waiting[0]
		if p.expiresAt != 0 && c.dropIfExpired(p) {
			continue
		}
		if p.qos > 0 {
			if o.room() <= 0 && (p.control == "" || len(o.flights) >= o.window) {
				break
			}
			if o.flights == nil {
				o.flights = map[uint16]*parcel{}
			}
			p.ID = o.idFor(p)
			o.flights[p.ID] = p
		}
		if parcels = append(parcels, p); p.received {
			packets = append(packets, &packet.Ack{Kind: packet.Pubrel, ID: p.ID})
		} else {
			packets = append(packets, p.Publish)
		}
		p.Publish, o.waiting[0], o.waiting = nil, nil, o.waiting[1:]
	}
	if len(o.waiting) == 0 {
		if o.waiting = nil; o.starved && o.room() > 0 {
			c.trading.stir()
		}
	}
	return parcels, packets
}

func (o *outbox) idFor(p *parcel) uint16 {
	if p.feed == nil {
		return sessionID(p.offset)
	}
	if o.lastID == 0 { // so that a late ack from the last connection is unlikely to hit anything
		o.lastID = uint16(rand.Uint32())
	}
	for {
		if o.lastID = (o.lastID + 1) | (sessionIDs + 1); o.flights[o.lastID] == nil {
			return o.lastID
		}
	}
}

// takeAck ignores one that fits nothing in flight.
func (c *conn) takeAck(ack *packet.Ack) {
	o := &c.outbox
	o.mu.Lock()
	p, isRefusal := o.flights[ack.ID], ack.Reason >= packet.UnspecifiedError
	switch {
	case p == nil:
	case ack.Kind == packet.Pubrec && p.qos == 2 && !p.received && !isRefusal:
		p.received = true
		o.acks = append(o.acks, exchange.Ack{Offset: p.offset, Mark: exchange.Received})
		c.trading.stir()
	case ack.Kind == packet.Puback && p.qos == 1, ack.Kind == packet.Pubrec && p.qos == 2 && !p.received, ack.Kind == packet.Pubcomp && p.received:
		delete(o.flights, ack.ID)
		c.conclude(p, ack)
	}
	// While resends are owed, PUBREL would make one of them look new to the client.
	mayBeOwed := o.starved || len(o.waiting) > 0
	o.mu.Unlock()
	if p == nil && ack.Kind == packet.Pubrec && !isRefusal && !mayBeOwed {
		c.write(&packet.Ack{Kind: packet.Pubrel, ID: ack.ID, Reason: packet.PacketIdentifierNotFound})
	}
}

// conclude passes on the end of a delivery. The outbox is locked.
func (c *conn) conclude(p *parcel, ack *packet.Ack) {
	if p.feed != nil {
		c.judge(verdictOf(p, ack))
		return
	}
	mark := exchange.Settled
	if ack.Reason >= packet.UnspecifiedError && !p.received {
		mark = exchange.Declined
	}
	c.outbox.acks = append(c.outbox.acks, exchange.Ack{Offset: p.offset, Mark: mark})
	c.trading.stir()
}
