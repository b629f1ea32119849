package mqttack

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"
)

// connectPatience bounds dialling, and the waits for CONNACK and SUBACK.
const connectPatience = 10 * time.Second

// A connection is paho's session manager for one network connection. It takes over the
// incoming QoS 1 and 2 exchanges, and leaves the rest to the stock one. A delivery is
// tied to its connection, which is why it can never ack a later one's message.
type connection struct {
	*state.State
	sub       *Subscriber
	wire      *wire
	maxPacket uint32 // the broker's limit, or 0

	ctx      context.Context // ends with the connection, and says why
	cancel   context.CancelCauseFunc
	workers  sync.WaitGroup
	wake     signal // for writeAcks
	releases chan uint16

	// The subscriber's mutex guards the rest.

	queue      []*hold   // the deliveries whose acks have not left, as they arrived
	writing    int       // how many of them are being written
	advanced   time.Time // when acks last left
	unreleased map[uint16]struct{}
	completing bool // a PUBCOMP is being written
	boundaries boundaries
	stale      error // set when the connection ends
	lostAcks   error // set if it ended with acks unwritten
}

// A wire buffers reads, and has the lock that paho takes to write a packet.
type wire struct {
	net.Conn
	sync.Mutex
	in *bufio.Reader
}

func (w *wire) Read(p []byte) (int, error) { return w.in.Read(p) }

func (s *Subscriber) dial(address string) (*connection, error) {
	ctx, cancel := context.WithTimeout(s.open, connectPatience)
	defer cancel()
	conn, err := s.config.Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("mqttack: %w", err)
	}
	if s.config.TLS != nil {
		config := s.config.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("mqttack: TLS with %s: %w", address, err), conn.Close())
		}
		conn = secure
	}
	c := &connection{
		State: state.NewInMemory(), sub: s, wire: &wire{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10)},
		wake: make(signal, 1), releases: make(chan uint16, math.MaxUint16), unreleased: map[uint16]struct{}{},
	}
	c.ctx, c.cancel = context.WithCancelCause(s.values)
	return c, nil
}

// serve connects, subscribes, calls subscribed, and returns why the connection ended.
func (c *connection) serve(subscribed func()) error {
	c.workers.Go(func() {
		select {
		case <-c.sub.life.Done():
			c.drop(context.Cause(c.sub.life))
		case <-c.ctx.Done():
		}
		c.wire.Close()
	})
	client := paho.NewClient(paho.ClientConfig{
		Conn: c.wire, Session: c, PacketTimeout: connectPatience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){ // only QoS 0 comes this way
			func(p paho.PublishReceived) (bool, error) { return true, c.receive(p.Packet) },
		},
		OnClientError: func(err error) { c.drop(fmt.Errorf("mqttack: the connection was lost: %w", err)) },
	})
	if err := c.connect(client); err != nil {
		c.drop(err)
	} else {
		c.workers.Go(c.writeAcks)
		c.workers.Go(c.release)
		if err := c.subscribe(client); err != nil {
			c.drop(err)
		} else {
			subscribed()
		}
		<-client.Done()
	}
	c.workers.Wait()
	return context.Cause(c.ctx)
}

func (c *connection) connect(client *paho.Client) error {
	config := c.sub.config
	connack, err := client.Connect(c.ctx, &paho.Connect{
		ClientID: config.ClientID, KeepAlive: seconds[uint16](config.KeepAlive, math.MaxUint16),
		Username: config.Username, UsernameFlag: config.Username != "",
		Password: []byte(config.Password), PasswordFlag: config.Password != "",
		Properties: &paho.ConnectProperties{
			SessionExpiryInterval: new(seconds[uint32](config.SessionExpiry, math.MaxUint32)),
			ReceiveMaximum:        new(uint16(config.MaxInFlight)),
			RequestProblemInfo:    true,
		},
	})
	switch {
	case err == nil:
		return nil
	case connack != nil && connack.ReasonCode >= 0x80:
		return &BrokerError{Code(connack.ReasonCode), connack.Properties.ReasonString, "refused the connection"}
	default:
		return fmt.Errorf("mqttack: connecting: %w", err)
	}
}

func (c *connection) subscribe(client *paho.Client) error {
	filters := c.sub.config.Filters
	var request paho.Subscribe
	for _, f := range filters {
		const ifNew = 1 // a resumed session has had the retained messages
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: f.Topic, QoS: f.QoS, RetainHandling: ifNew})
	}
	suback, err := client.Subscribe(c.ctx, &request)
	if suback != nil {
		if len(suback.Reasons) != len(filters) {
			return fmt.Errorf("mqttack: the broker answered %d filters with %d codes", len(filters), len(suback.Reasons))
		}
		for i, code := range suback.Reasons {
			if code >= 0x80 {
				return &BrokerError{Code(code), suback.Properties.ReasonString, fmt.Sprintf("refused the filter %.200q", filters[i].Topic)}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("mqttack: subscribing: %w", err)
	}
	return nil
}

// ConAckReceived is called by paho before it reads on.
func (c *connection) ConAckReceived(w io.Writer, connect *packets.Connect, connack *packets.Connack) error {
	s := c.sub
	if limit := connack.Properties.MaximumPacketSize; limit != nil {
		c.maxPacket = *limit
	}
	s.mu.Lock()
	s.conn = c
	if !connack.SessionPresent {
		clear(s.accepted)
		s.newSession = true
	}
	s.mu.Unlock()
	if s.config.OnConnect != nil {
		if err := s.config.OnConnect(c.ctx, !s.newSession); err != nil {
			c.drop(fmt.Errorf("mqttack: OnConnect: %w", err))
			return err
		}
	}
	s.newSession = false
	return c.State.ConAckReceived(w, connect, connack)
}

// ConnectionLost is called by paho, with the broker's DISCONNECT if there was one.
func (c *connection) ConnectionLost(d *packets.Disconnect) error {
	if d != nil {
		c.drop(&BrokerError{Code(d.ReasonCode), d.Properties.ReasonString, "ended the connection"})
	}
	return c.State.ConnectionLost(d)
}

// PacketReceived is called by paho's read loop, so nothing in it waits.
func (c *connection) PacketReceived(packet *packets.ControlPacket, publishes chan<- *packets.Publish) error {
	switch p := packet.Content.(type) {
	case *packets.Publish:
		return c.receive(paho.PublishFromPacketPublish(p))
	case *packets.Pubrel:
		select {
		case c.releases <- p.PacketID:
			return nil
		default:
			return errors.New("the broker sent more PUBRELs than there are packet ids")
		}
	default:
		return c.State.PacketReceived(packet, publishes)
	}
}

func (c *connection) receive(p *paho.Publish) error {
	s, h := c.sub, newHold(c, p)
	if h.qos == 0 {
		s.receiveQoS0(h)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.stale != nil:
		return nil
	case h.qos > 2 || h.id == 0:
		return fmt.Errorf("the broker sent a message with QoS %d and packet id %d", h.qos, h.id)
	case len(c.queue)-c.writing == math.MaxUint16:
		return errors.New("the broker sent more messages than there are packet ids")
	}
	c.queue = append(c.queue, h)
	if ack, ok := s.accepted[h.id]; ok && h.qos == 2 {
		h.ack = ack // the first PUBREC was lost
	}
	c.applyBoundary(h)
	s.dispatch(h)
	if len(c.queue) == 1 || h.ack != nil {
		c.wake.raise()
	}
	return nil
}

// release answers each PUBREL, until the connection ends.
func (c *connection) release() {
	s := c.sub
	for {
		var id uint16
		select {
		case id = <-c.releases:
		case <-c.ctx.Done():
			return
		}
		if s.config.OnRelease != nil {
			if err := s.config.OnRelease(c.ctx, id); err != nil {
				c.drop(fmt.Errorf("mqttack: releasing message %d: %w", id, err))
				return
			}
		}
		// The id is forgotten first, because PUBCOMP lets the broker reuse it.
		s.mu.Lock()
		delete(s.accepted, id)
		delete(c.unreleased, id)
		c.completing = true
		s.mu.Unlock()
		if _, err := (&packets.Pubcomp{PacketID: id}).WriteTo(c.wire); err != nil {
			c.drop(fmt.Errorf("mqttack: writing PUBCOMP: %w", err))
			return
		}
		s.mu.Lock()
		c.completing = false
		s.mu.Unlock()
		s.progress.raise()
	}
}

// drop ends the connection, unless it has ended.
func (c *connection) drop(cause error) {
	c.sub.mu.Lock()
	defer c.sub.mu.Unlock()
	c.abandon(cause)
}

// abandon is drop for a caller that holds the mutex.
func (c *connection) abandon(cause error) {
	c.refuseAcks(cause)
	c.cancel(cause)
}

// refuseAcks makes the deliveries stale. The caller holds the mutex.
func (c *connection) refuseAcks(cause error) {
	if c.stale != nil {
		return
	}
	c.stale, c.lostAcks = fmt.Errorf("%w: %w", ErrStale, cause), c.stranded()
	for _, h := range c.queue[c.writing:] {
		h.conclude(c.stale)
	}
	c.queue = c.queue[:c.writing:c.writing]
	c.sub.forgetUnwanted()
	c.sub.progress.raise()
}

// disconnect writes the acks that can leave and then DISCONNECT, unless ctx ends first.
func (c *connection) disconnect(ctx context.Context) error {
	s := c.sub
	defer context.AfterFunc(ctx, func() { c.drop(errors.New("mqttack: the broker did not answer while closing")) })()
	s.await(context.WithoutCancel(ctx), func() bool { return c.stale != nil || c.flushed() })

	s.mu.Lock()
	if c.stale != nil {
		defer s.mu.Unlock()
		return errors.Join(c.lostAcks, context.Cause(c.ctx))
	}
	c.refuseAcks(ErrClosed)
	s.mu.Unlock()

	goodbye := packets.Disconnect{Properties: &packets.Properties{}}
	if s.anonymous {
		goodbye.Properties.SessionExpiryInterval = new(uint32(0))
	}
	if _, err := goodbye.WriteTo(c.wire); err != nil {
		return errors.Join(c.lostAcks, fmt.Errorf("mqttack: writing DISCONNECT: %w", err))
	}
	// The broker hangs up first. To close a socket that has unread messages would reset
	// it, and the broker might then miss the last acks.
	<-c.ctx.Done()
	return c.lostAcks
}
