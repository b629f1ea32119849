//go:build soak

package soak

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cubbymq/cubby/e2e/faults"
)

// A link is an MQTT 5 connection that does nothing by itself, so that its user decides
// what is acknowledged and what is sent again.
type link struct {
	conn    net.Conn
	in      *bufio.Reader
	writing sync.Mutex
	resumed bool
	release func() bool
}

// dial connects until ctx ends. A session that it keeps lasts for ever.
func (r *run) dial(ctx context.Context, id string, keep bool) (*link, error) {
	conn, err := net.Dial("tcp", r.broker.mqtt)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, in: bufio.NewReader(conn), release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	hello := &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: !keep, KeepAlive: 60, Properties: &packets.Properties{}}
	if keep {
		hello.Properties.SessionExpiryInterval = new(uint32(math.MaxUint32))
	}
	welcome, err := roundTrip[*packets.Connack](l, hello)
	if err == nil && welcome.ReasonCode != 0 {
		err = fmt.Errorf("CONNACK has the code %#x", welcome.ReasonCode)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	l.resumed = welcome.SessionPresent
	return l, nil
}

func (l *link) close() {
	l.release()
	_ = l.conn.Close()
}

// write leaves a failure for the next read to find.
func (l *link) write(p packets.Packet) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, _ = p.WriteTo(l.conn)
}

func (l *link) read() (packets.Packet, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(patience))
	p, err := packets.ReadPacket(l.in)
	if err != nil {
		return nil, err
	}
	return p.Content, nil
}

func roundTrip[Answer packets.Packet](l *link, request packets.Packet) (Answer, error) {
	l.write(request)
	p, err := l.read()
	answer, ok := p.(Answer)
	if err == nil && !ok {
		err = fmt.Errorf("got %v", p)
	}
	return answer, err
}

func subscription(filter string, qos byte) *packets.Subscribe {
	return &packets.Subscribe{PacketID: 1, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}}
}

// accepted turns a publish's reason code into an error. Only a full disk explains one.
func (r *run) accepted(code byte, properties *packets.Properties) error {
	if code < packets.PubackUnspecifiedError {
		return nil
	}
	if code != packets.PubackQuotaExceeded || properties.ReasonString == "" {
		r.fail(misbehaved, "a publish was refused with %#x: %q", code, properties.ReasonString)
	}
	r.count("refusals: MQTT's 0x97", 1)
	return fmt.Errorf("refused: %s", properties.ReasonString)
}

// sendMQTT has a connection for each message, and learns no offset.
func (r *run) sendMQTT(s *faults.Send, _ bool) {
	properties := &packets.Properties{User: []packets.User{{Key: "cubby_request_id", Value: s.Body}}}
	if s.Control {
		properties.User = append(properties.User, packets.User{Key: "cubby_supersede", Value: "*"})
	}
	r.await("a publish to a mailbox", func() error {
		l, err := r.dial(r.ctx, r.name("sender"), false)
		if err != nil {
			return err
		}
		defer l.close()
		ack, err := roundTrip[*packets.Puback](l, &packets.Publish{Topic: "$cubby/" + chat + "/" + s.Mailbox, QoS: 1, PacketID: 1, Payload: []byte(s.Body), Properties: properties})
		if err != nil {
			return err
		}
		return r.accepted(ack.ReasonCode, ack.Properties)
	})
	s.Outcome = faults.Done
}

// consumeMQTT is a member of the group for a while, or until its connection breaks.
func (r *run) consumeMQTT(name string, stay time.Duration) {
	ctx, cancel := context.WithTimeout(r.consuming, stay)
	defer cancel()
	l, err := r.dial(ctx, name, false)
	if err != nil {
		return
	}
	defer l.close()
	asked := r.now()
	l.write(subscription("$share/"+overMQTT+"/$cubby/"+chat+"/+", 1))
	for p, err := l.read(); err == nil; p, err = l.read() {
		m, ok := p.(*packets.Publish)
		if !ok {
			continue
		}
		d := faults.Delivery{Group: overMQTT, Consumer: name, Asked: asked}
		d.Mailbox, d.Body = strings.TrimPrefix(m.Topic, "$cubby/"+chat+"/"), string(m.Payload)
		for _, property := range m.Properties.User {
			if d.Control = d.Control || property.Key == "cubby_control"; property.Key == "cubby_offset" {
				d.Offset, err = strconv.ParseUint(property.Value, 10, 64)
				r.must(err)
			}
		}
		r.handle(d, 0, func(ack bool) faults.Outcome {
			answer := &packets.Puback{PacketID: m.PacketID, Properties: &packets.Properties{}}
			if !ack {
				answer.ReasonCode, answer.Properties.User = packets.PubackUnspecifiedError, []packets.User{{Key: "cubby_retry_after", Value: retryDelay.String()}}
			}
			l.write(answer)
			return faults.Unknown
		})
	}
}

// playDeaf watches the stuck mailbox for a while, and reads nothing.
func (r *run) playDeaf(stay time.Duration) {
	if l, err := r.dial(r.consuming, "deaf", false); err == nil {
		defer l.close()
		l.write(subscription("$cubby/"+chat+"/"+stuck, 0))
		pause(r.consuming, stay)
	}
}
