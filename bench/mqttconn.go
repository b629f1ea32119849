package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

// The first bytes of the MQTT 5 packets that the load uses.
const (
	connectPacket   = 0x10
	connackPacket   = 0x20
	publishPacket   = 0x32 // at QoS 1
	pubackPacket    = 0x40
	subscribePacket = 0x82
	subackPacket    = 0x90
	pingPacket      = 0xc0
	pongPacket      = 0xd0
)

// keepAlive is the longest that Cubby grants by default.
const keepAlive = time.Minute

// An mqttConn speaks just enough MQTT 5 for the load. The Go libraries make a system
// call for each packet, and on a shared machine they would be what is measured.
type mqttConn struct {
	net.Conn
	in   *bufio.Reader
	body []byte
}

// dialMQTT starts a session that takes depth deliveries at a time, and outlives its
// connection if it is persistent.
func dialMQTT(ctx context.Context, address, id string, persistent bool, buffer int) (*mqttConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	const version, cleanStart, receiveMaximum, sessionExpiry = 5, 2, 0x21, 0x11
	properties := binary.BigEndian.AppendUint16([]byte{receiveMaximum}, depth)
	if persistent {
		properties = binary.BigEndian.AppendUint32(append(properties, sessionExpiry), 3600)
	}
	head := append(appendText(nil, "MQTT"), version, cleanStart, 0, byte(keepAlive/time.Second), byte(len(properties)))
	c := &mqttConn{Conn: socket, in: bufio.NewReaderSize(socket, buffer)}
	reply, err := c.ask(appendPacket(nil, connectPacket, head, properties, appendText(nil, id)), connackPacket)
	if err == nil && (len(reply) < 2 || reply[1] != 0) {
		err = fmt.Errorf("CONNACK is %q", reply)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *mqttConn) subscribe(filter string) error {
	const qos = 1
	reply, err := c.ask(appendPacket(nil, subscribePacket, []byte{0, 1, 0}, appendText(nil, filter), []byte{qos}), subackPacket)
	if err == nil && (len(reply) < 4 || reply[len(reply)-1] != qos) {
		return fmt.Errorf("SUBACK is %q", reply)
	}
	return err
}

func (c *mqttConn) ping() error {
	_, err := c.ask(appendPacket(nil, pingPacket), pongPacket)
	return err
}

func (c *mqttConn) ask(packet []byte, answer byte) ([]byte, error) {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if _, err := c.Write(packet); err != nil {
		return nil, err
	}
	body, err := c.read(answer)
	if err != nil {
		return nil, err
	}
	return body, c.SetDeadline(time.Time{})
}

// read returns the body of the next packet, which is good until the next call.
func (c *mqttConn) read(want byte) ([]byte, error) {
	kind, err := c.in.ReadByte()
	if err != nil {
		return nil, err
	}
	size, err := binary.ReadUvarint(c.in)
	if err != nil {
		return nil, err
	}
	if size > 1<<16 {
		return nil, fmt.Errorf("a packet of %d bytes came", size)
	}
	c.body = append(c.body[:0], make([]byte, size)...)
	if _, err := io.ReadFull(c.in, c.body); err != nil {
		return nil, err
	}
	if kind != want {
		return nil, fmt.Errorf("the packet %#x came in place of %#x: %q", kind, want, c.body)
	}
	return c.body, nil
}

func appendPacket(to []byte, kind byte, parts ...[]byte) []byte {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	to = binary.AppendUvarint(append(to, kind), uint64(size))
	for _, part := range parts {
		to = append(to, part...)
	}
	return to
}

func appendText(to []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(to, uint16(len(text))), text...)
}

// splitPublish takes apart the body of a PUBLISH at QoS 1.
func splitPublish(body []byte) (id, payload []byte, err error) {
	if len(body) >= 2 {
		if at := 2 + int(binary.BigEndian.Uint16(body)); at+2 < len(body) {
			id, rest := body[at:at+2], body[at+2:]
			if properties, n := binary.Uvarint(rest); n > 0 && properties <= uint64(len(rest)-n) {
				return id, rest[n+int(properties):], nil
			}
		}
	}
	return nil, nil, fmt.Errorf("a malformed PUBLISH came: %q", body)
}
