package mqtt

import (
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// trade passes the client's acks to its session, and sends it what that has waiting. It is
// also how a connection finds out that it has lost the session.
func (c *conn) trade() {
	c.flush()
	o := &c.outbox
	o.mu.Lock()
	req := exchange.Trade{Acks: o.acks, From: c.traded, Room: max(o.room(), 0)}
	if o.acks = nil; len(o.waiting) > 0 || c.open.Err() != nil {
		req.Room = -1
	}
	o.starved = false
	o.mu.Unlock()

	var traded exchange.Traded
	err := persist(c.working, func() (err error) {
		traded, err = c.session.Trade(c.working, req)
		return err
	})
	parcels, room := make([]*parcel, len(traded.Deliveries)), req.Room
	for i := 0; i < len(parcels) && err == nil; i++ {
		d := &traded.Deliveries[i]
		parcels[i] = &parcel{qos: d.QoS, offset: d.Offset, received: d.Received}
		parcels[i].Publish, err = publishOfEntry(&d.Entry)
		if parcels[i].Dup = d.Again && d.QoS > 0; d.QoS > 0 {
			room--
		}
	}
	if err != nil {
		c.hangUp(err)
		return
	}

	// PUBREL may leave only now that the session will not send the message again.
	var releases []packet.Packet
	for _, ack := range req.Acks {
		if ack.Mark == exchange.Received {
			releases = append(releases, &packet.Ack{Kind: packet.Pubrel, ID: sessionID(ack.Offset)})
		}
	}
	c.write(releases...)
	c.traded = traded.Next
	o.mu.Lock()
	o.starved = room <= 0 && c.open.Err() == nil
	o.mu.Unlock()
	if c.post(parcels...); traded.More {
		c.trading.stir()
	}
}

func sessionID(offset uint64) uint16 { return uint16(offset%sessionIDs) + 1 }
