package mqtt

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	readBuffer = 2 << 10
	// deadlineStep is how much later than its keep-alive allows a silent client may be dropped.
	deadlineStep = 50 * time.Millisecond
	// maxAliases is how many topic aliases a connection has in each direction.
	maxAliases = 64
	// lastWords is how long a connection that is ending gets to write, and lastWork how long
	// to finish what it has read.
	lastWords = time.Second
	lastWork  = 10 * time.Second
)

// A conn is one connection.
type conn struct {
	service   *Service
	transport net.Conn
	// open ends with the connection, with the reason as its cause. working ends some time
	// later, and closed once the session has been let go.
	open, working context.Context
	end           context.CancelCauseFunc
	abandon       context.CancelFunc
	closed        chan struct{}
	// ended is open for other goroutines, since CONNECT replaces that with one that has the caller.
	ended    context.Context
	untether func()

	// These are set by CONNECT.
	version packet.Version
	client  string
	// name is the client id as the broker keeps it.
	name      string
	session   *broker.Session
	keepAlive time.Duration
	maxPacket int
	terse     bool // it wants no reason strings
	fleeting  bool // its session ends with it

	// These belong to the goroutine that reads.
	aliases  map[uint16]string
	farewell exchange.Disconnect
	deadline time.Time
	// arriving is what the packet that is being read has taken of budget.
	arriving int64
	budget   *semaphore.Weighted

	inbox   inbox
	outbox  outbox
	sources sources
	// answering does the client's requests, trading serves its session's queue, and settling
	// its acks of mailbox messages.
	answering, trading, settling chore
	// traded is where the next trade starts.
	traded uint64
	// hasFailed says that answering has ended the connection.
	hasFailed bool

	writing sync.Mutex
	// sentAliases is guarded by writing, and mayAlias is its limit.
	sentAliases map[string]uint16
	mayAlias    int
	// greeted says that CONNACK has gone, and isDeaf that nothing more can.
	greeted, isDeaf bool
}

func newConn(s *Service, transport net.Conn) *conn {
	c := &conn{service: s, transport: transport, closed: make(chan struct{}), version: packet.V311, maxPacket: math.MaxInt32}
	c.working, c.abandon = context.WithCancel(s.running)
	c.open, c.end = context.WithCancelCause(c.working)
	c.ended, c.untether = c.open, func() {}
	c.answering.work, c.trading.work, c.settling.work = c.answer, c.trade, c.settle
	c.inbox.room, c.budget = make(chan struct{}, 1), s.greeting
	return c
}

var errHungUp = errors.New("the client has gone")

// hangUp ends the connection, from any goroutine. The first cause counts.
func (c *conn) hangUp(cause error) {
	if c.ended.Err() == nil {
		c.end(cause)
		_ = c.transport.SetWriteDeadline(time.Now().Add(lastWords))
		_ = c.transport.SetReadDeadline(time.Now())
	}
}

func (c *conn) serve() {
	in := bufio.NewReaderSize(c.transport, readBuffer)
	// Connecting runs deep, and a stack that has grown stays so.
	connected := make(chan error)
	go func() { connected <- c.connect(in) }()
	err := <-connected
	c.releasePacket()
	c.budget = c.service.arriving
	for err == nil {
		var p packet.Packet
		if p, err = c.read(in, c.keepAlive*3/2, c.service.MaxPacket); err == nil {
			err = c.take(p)
		}
		c.releasePacket()
	}
	c.hangUp(err)
	c.close()
}

// read gives the client so long to send a whole packet, or for ever if patience is zero.
func (c *conn) read(in *bufio.Reader, patience time.Duration, limit int) (packet.Packet, error) {
	// Moving the deadline costs more than reading a small packet, so it moves in steps.
	switch now := time.Now(); {
	case patience == 0 && !c.deadline.IsZero():
		c.deadline = time.Time{}
		_ = c.transport.SetReadDeadline(c.deadline)
	case patience > 0 && (c.deadline.Sub(now) < patience || c.deadline.Sub(now) > patience+deadlineStep):
		c.deadline = now.Add(patience + deadlineStep)
		_ = c.transport.SetReadDeadline(c.deadline)
	}
	if c.open.Err() != nil { // only now, or a new deadline could undo hangUp
		return nil, context.Cause(c.open)
	}
	p, err := packet.ReadWithin(in, c.version, limit, c.growPacket)
	switch _, isRefusal := errors.AsType[*packet.Error](err); {
	case err == nil || isRefusal:
		return p, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		if c.arriving > 0 && (patience == 0 || patience > longestArrival) {
			patience = longestArrival
		}
		return nil, refuse(packet.KeepAliveTimeout, "no whole packet came for %v", patience)
	default:
		return nil, errHungUp
	}
}

// take acts on a packet without waiting for a commit.
func (c *conn) take(p packet.Packet) error {
	switch p := p.(type) {
	case *packet.Publish:
		if err := c.checkPublish(p); err != nil {
			return err
		}
		return c.enqueue(p, len(p.Payload)+len(p.Topic)+propertyBytes(&p.Properties))
	case *packet.Ack:
		if p.Kind == packet.Pubrel {
			return c.enqueue(p, propertyBytes(&p.Properties))
		}
		c.takeAck(p)
		return nil
	case *packet.Subscribe:
		size := propertyBytes(&p.Properties)
		for _, sub := range p.Subscriptions {
			if share, _ := exchange.SplitShare(sub.Filter); share != "" && sub.NoLocal {
				return refuse(packet.ProtocolError, "a shared subscription cannot have No Local")
			}
			size += len(sub.Filter) + 32
		}
		return c.enqueue(p, size)
	case *packet.Unsubscribe:
		size := propertyBytes(&p.Properties)
		for _, filter := range p.Filters {
			size += len(filter) + 32
		}
		return c.enqueue(p, size)
	case *packet.Pingreq:
		c.write(&packet.Pingresp{})
		return nil
	case *packet.Disconnect:
		if expiry := p.Properties.SessionExpiry; expiry != nil {
			if c.fleeting && *expiry != 0 {
				return refuse(packet.ProtocolError, "a session that was to end with its connection cannot be given an expiry")
			}
			c.farewell.Expiry = new(sessionExpiry(*expiry))
		}
		c.farewell.Quietly = p.Reason == packet.Success
		return errHungUp
	default:
		return refuse(packet.ProtocolError, "a connected client may not send that kind of packet")
	}
}

func propertyBytes(p *packet.Properties) int {
	n := len(p.ContentType) + len(p.ResponseTopic) + len(p.CorrelationData) + len(p.ReasonString)
	for _, user := range p.User {
		n += len(user.Key) + len(user.Value) + 32
	}
	return n
}

// checkPublish also puts a topic in place of its alias.
func (c *conn) checkPublish(p *packet.Publish) error {
	switch alias := p.Properties.TopicAlias; {
	case alias > maxAliases:
		return refuse(packet.TopicAliasInvalid, "the highest topic alias is %d", maxAliases)
	case alias > 0 && p.Topic != "":
		if c.aliases == nil {
			c.aliases = map[uint16]string{}
		}
		c.aliases[alias] = p.Topic
	case alias > 0:
		p.Topic = c.aliases[alias]
	}
	switch {
	case p.Topic == "":
		return refuse(packet.ProtocolError, "a publish needs a topic, or an alias that has been given one")
	case strings.ContainsAny(p.Topic, "+#"):
		return refuse(packet.TopicNameInvalid, "a topic name may not have + or #")
	case strings.ContainsAny(p.Properties.ResponseTopic, "+#") || len(p.Properties.SubscriptionIDs) > 0:
		return refuse(packet.ProtocolError, "a publish may have no subscription id, and no + or # in its response topic")
	case !exchange.IsMailbox(p.Topic):
		return checkForwarded(p)
	}
	return nil
}

// close finishes what the client has sent, and then lets go of its leases and its session.
func (c *conn) close() {
	defer close(c.closed)
	defer c.abandon()
	c.untether()
	defer time.AfterFunc(lastWork, c.abandon).Stop()
	c.answering.finish()
	c.sayGoodbye(context.Cause(c.open))
	c.trading.finish()
	c.settling.finish()
	c.closeSources()
	if c.session != nil { // it would count as connected for good
		running := c.service.running
		_ = persist(running, func() error { return c.session.Disconnect(running, c.farewell) })
	}
}

// sayGoodbye keeps a client that is leaving connected until its work is done, so that one which
// waits for that and then calls another node cannot overtake its own acks and DISCONNECT.
func (c *conn) sayGoodbye(cause error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if errors.Is(cause, errHungUp) {
		c.isDeaf = true
		context.AfterFunc(c.working, func() { _ = c.transport.Close() })
		return
	}
	c.service.Logger.Debug("ended an MQTT connection", "client", c.client, "reason", cause)
	if c.greeted && !c.isDeaf && c.version == packet.V5 {
		_ = c.transport.SetWriteDeadline(time.Now().Add(lastWords))
		_, _ = c.transport.Write((&packet.Disconnect{Reason: reasonToLeave(cause), Properties: c.explain(cause, true)}).Append(nil, c.version))
	}
	_ = c.transport.Close()
}
