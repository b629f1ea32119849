package mqtt

import (
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// writeBytes is about how much is written at a time, and writePatience how long a client
	// may take over that.
	writeBytes    = 64 << 10
	writePatience = 30 * time.Second
)

// buffers are lent for one write, so that an idle connection has none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// write sends packets in order. If it cannot, the connection ends.
func (c *conn) write(packets ...packet.Packet) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.writeLocked(packets)
}

// writeLocked leaves out the publishes that are too large for the client, and returns them.
func (c *conn) writeLocked(packets []packet.Packet) (tooLarge []*packet.Publish) {
	buf := buffers.Get().(*[]byte)
	for i, p := range packets {
		if publish, ok := p.(*packet.Publish); !ok {
			*buf = p.Append(*buf, c.version)
		} else if !c.appendPublish(buf, publish) {
			tooLarge = append(tooLarge, publish)
		}
		if len(*buf) >= writeBytes || i == len(packets)-1 {
			c.transmit(*buf)
			*buf = (*buf)[:0]
		}
	}
	if cap(*buf) <= 4*writeBytes {
		buffers.Put(buf)
	}
	return tooLarge
}

// appendPublish uses an alias if the client has one to spare, and reports whether p fits.
func (c *conn) appendPublish(buf *[]byte, p *packet.Publish) bool {
	short, start := *p, len(*buf)
	alias, isKnown := c.sentAliases[p.Topic]
	if isKnown {
		short.Topic = ""
	} else if len(c.sentAliases) < c.mayAlias {
		alias = uint16(len(c.sentAliases) + 1)
	}
	short.Properties.TopicAlias = alias
	if *buf = short.Append(*buf, c.version); len(*buf)-start > c.maxPacket {
		if *buf = p.Append((*buf)[:start], c.version); len(*buf)-start > c.maxPacket {
			*buf = (*buf)[:start]
		}
		return len(*buf) > start
	}
	if !isKnown && alias != 0 {
		if c.sentAliases == nil {
			c.sentAliases = map[string]uint16{}
		}
		c.sentAliases[p.Topic] = alias
	}
	return true
}

func (c *conn) transmit(data []byte) {
	for len(data) > 0 && !c.isDeaf {
		_ = c.transport.SetWriteDeadline(time.Now().Add(writePatience))
		if c.open.Err() != nil {
			_ = c.transport.SetWriteDeadline(time.Now().Add(lastWords))
		}
		n, err := c.transport.Write(data[:min(len(data), 4*writeBytes)])
		if data = data[n:]; err != nil {
			// The reader goes on for a moment: a client may send its last packets and close.
			c.isDeaf = true
			time.AfterFunc(lastWords, func() { c.hangUp(errHungUp) })
		}
	}
}
