package mqtt

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// A stranger gets this much room and time for its CONNECT, with any will.
	maxConnectBytes = 256 << 10
	connectPatience = 10 * time.Second
	// takeoverPatience is how long a connection waits for the one before it to give its leases back.
	takeoverPatience = 3 * time.Second

	// maxWindow is the most that a client is sent without acknowledging it, and oldWindow that
	// for 3.1.1, which cannot say.
	maxWindow = 1024
	oldWindow = 32
)

// connect reads and answers the first packet.
func (c *conn) connect(in *bufio.Reader) error {
	first, err := c.read(in, connectPatience, min(maxConnectBytes, c.service.MaxPacket))
	p, isConnect := first.(*packet.Connect)
	if refusal, ok := errors.AsType[*packet.Error](err); ok && isConnect && p.Version == packet.V5 {
		c.version = p.Version
		c.write(&packet.Connack{Reason: refusal.Reason, Properties: c.explain(err, true)})
	} else if ok && refusal.Reason == packet.UnsupportedProtocolVersion {
		c.write(&packet.Connack{Reason: refusal.Reason})
	}
	if err != nil || !isConnect {
		return cmp.Or(err, refuse(packet.ProtocolError, "the first packet must be CONNECT"))
	}

	terms := c.negotiate(p)
	connected, err := c.attach(p)
	if err != nil {
		c.write(&packet.Connack{Reason: reasonToRefuse(err), Properties: c.explain(err, true)})
		return err
	}
	c.write(&packet.Connack{SessionPresent: connected.Present, Properties: terms})
	c.writing.Lock()
	c.greeted = true
	c.writing.Unlock()

	if connected.Waiting {
		c.trade() // before anything is read, so that an ack which does not wait for the resend counts
	}
	c.resumeSources(connected.Mailboxes)
	c.answering.start()
	c.trading.start()
	c.settling.start()
	return nil
}

func reasonToRefuse(err error) packet.Reason {
	switch code := fault.CodeOf(err); {
	case code == fault.Unauthenticated:
		return packet.BadUserNameOrPassword
	case code == fault.InvalidConsumer:
		return packet.ClientIdentifierNotValid
	case code.Kind() == fault.KindUnavailable:
		return packet.ServerUnavailable
	default:
		return reasonFor(err, packet.TopicNameInvalid)
	}
}

// negotiate takes in the client's limits, and returns the server's.
func (c *conn) negotiate(p *packet.Connect) packet.Properties {
	asked, s := &p.Properties, c.service
	terms := packet.Properties{ReceiveMaximum: uint16(s.ReceiveMaximum), MaximumPacketSize: uint32(s.MaxPacket), TopicAliasMaximum: maxAliases}
	c.version, c.client, c.terse = p.Version, p.ClientID, asked.NoProblemInformation
	c.maxPacket, c.mayAlias = int(min(cmp.Or(asked.MaximumPacketSize, math.MaxInt32), math.MaxInt32)), min(int(asked.TopicAliasMaximum), maxAliases)
	c.keepAlive, c.outbox.window = seconds(uint32(p.KeepAlive)), oldWindow
	if c.version == packet.V5 {
		c.outbox.window = min(cmp.Or(int(asked.ReceiveMaximum), maxWindow), maxWindow)
		if c.keepAlive == 0 || c.keepAlive > s.KeepAlive {
			c.keepAlive, terms.ServerKeepAlive = s.KeepAlive, new(uint16(s.KeepAlive/time.Second))
		}
	}
	if c.client == "" && (c.version == packet.V5 || p.CleanStart) {
		c.client = "auto-" + rand.Text()
		terms.AssignedClientID = c.client
	}
	return terms
}

// signIn has the connection work for the key or token that it has come with.
func (c *conn) signIn(p *packet.Connect) (*access.Caller, error) {
	given := access.Credentials{Secret: string(p.Password), From: c.transport.RemoteAddr().String()}
	if p.UserName != nil {
		given.Key = *p.UserName
	}
	caller, err := c.service.broker.SignIn(given)
	if err == nil && caller != access.Anyone {
		c.open, c.working = access.NewContext(c.open, caller), access.NewContext(c.working, caller)
	}
	return caller, err
}

// tether counts the connection against its key, and lets that cut it. At the key's limit it may
// still replace the one that has its client id, which is how a device returns from a dead link.
func (c *conn) tether(caller *access.Caller) error {
	untether, err := caller.Watch(c.hangUp)
	if fault.CodeOf(err) == fault.RateLimited {
		displace(c.service.holder(c.name))
		untether, err = caller.Watch(c.hangUp)
	}
	if err == nil {
		c.untether = untether
	}
	return err
}

// displace ends a connection, if there is one, whose client id another is taking.
func displace(old *conn) {
	if old == nil {
		return
	}
	old.hangUp(refuse(packet.SessionTakenOver, "another connection has taken this client id"))
	select {
	case <-old.closed:
	case <-time.After(takeoverPatience):
	}
}

// attach takes the client's session.
func (c *conn) attach(p *packet.Connect) (none exchange.Connected, err error) {
	if p.Properties.AuthenticationMethod != "" {
		return none, refuse(packet.BadAuthenticationMethod, "this broker has no enhanced authentication")
	}
	caller, err := c.signIn(p)
	if err != nil {
		return none, err
	}
	req := exchange.Connect{Clean: p.CleanStart}
	if expiry := p.Properties.SessionExpiry; expiry != nil {
		req.Expiry = sessionExpiry(*expiry)
	} else if c.version == packet.V311 && !p.CleanStart {
		req.Expiry = exchange.Forever
	}
	if c.fleeting = req.Expiry == 0; p.Will != nil {
		req.WillDelay = seconds(p.Will.Properties.WillDelay)
		if req.Will, err = c.willOf(p.Will); err != nil {
			return none, err
		}
	}
	session, err := c.service.broker.NewSession(c.working, c.client)
	if err == nil { // before it costs another connection its session
		err = session.CheckWill(req.Will)
	}
	if err != nil {
		return none, err
	}

	c.name = session.Name()
	if err := c.tether(caller); err != nil {
		return none, err
	}
	displace(c.service.register(c))
	connected, err := session.Connect(c.working, req)
	if err == nil || fault.CodeOf(err) == fault.OutcomeUnknown || c.working.Err() != nil {
		c.session, c.farewell.Quietly = session, err != nil
	}
	return connected, err
}
