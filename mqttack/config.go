package mqttack

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"time"
)

// A Filter is one subscription.
type Filter struct {
	// Topic may have wildcards. "$share/GROUP/$cubby/TOPIC/+" takes Cubby's mailboxes.
	Topic string
	// QoS is the highest at which messages are wanted. At 0 nothing is acked.
	QoS byte
}

// A Config says what a subscriber takes, and how. Only Filters is needed.
type Config struct {
	// Filters are added to those that a resumed session has already.
	Filters []Filter

	// ClientID names the session, in which the broker keeps what is not acked yet. A
	// program that must lose nothing when it restarts gives the same one each time. If
	// it is empty one is made up, and the session ends with [Subscriber.Close].
	ClientID string
	// SessionExpiry is how long the session outlasts a connection. The default is a day,
	// or a minute without a ClientID.
	SessionExpiry      time.Duration
	Username, Password string
	// TLS, if set, encrypts the connection.
	TLS *tls.Config
	// Dial, if set, connects in place of TCP: over a WebSocket, say.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// KeepAlive is the silence after which the broker is pinged. The default is 30 seconds.
	KeepAlive time.Duration

	// MaxInFlight is MQTT's Receive Maximum: the most messages that the broker sends
	// ahead of their acks. The default is 64, or twice the size of a batch if that is
	// more. Cubby keeps one place for a control message, unless there is only one.
	MaxInFlight int
	// ManualAck leaves a delivery unacked when its handler returns nil, until
	// [Delivery.Ack] or [Delivery.AckWith] is called.
	ManualAck bool
	// AckTimeout, if set, is how long a delivery may stay unacked once the handler has
	// it. Then the connection is dropped with a [*BlockedError], and whatever is unacked
	// comes again. A message that waits for a stuck handler has as long from when it is
	// the next to be acked.
	AckTimeout time.Duration
	// TimeoutAck, if set, is sent for such a delivery instead, and the connection stays.
	// The message does not come again, although it may not have been handled.
	TimeoutAck *Reason

	// OnConnect, if set, hears of each connection before its first message is read. Unless
	// the session was resumed, earlier packet ids mean nothing any more. An error drops the
	// connection, and resumed then stays false until a call has succeeded.
	OnConnect func(ctx context.Context, resumed bool) error
	// OnRelease, if set, is the second phase of QoS 2. It is called for each PUBREL, in
	// order, and PUBCOMP is sent when it returns nil. An error drops the connection, and
	// the broker asks again. So it may be called twice for one id, or for an id that an
	// earlier run of the program acked.
	OnRelease func(ctx context.Context, packetID uint16) error
	// OnError, if set, hears of what the subscriber recovers from: a failed write, a lost
	// connection, a handler's error, an ack timeout. It may be called concurrently, and
	// must not wait for the subscriber.
	OnError func(error)
}

// A Batch says when the messages gathered so far go to a [BatchHandler].
type Batch struct {
	// Size is the most messages in one. The default is 100.
	Size int
	// Wait is the longest that a message waits for others, so that a broker which sends
	// fewer than Size at a time stalls nothing. The default is 50 milliseconds.
	Wait time.Duration
}

// complete checks c, and returns it with its defaults and no memory of the caller's.
func (c Config) complete(b Batch) (Config, error) {
	c.Filters = slices.Clone(c.Filters)
	c.KeepAlive = cmp.Or(c.KeepAlive, 30*time.Second)
	c.MaxInFlight = cmp.Or(c.MaxInFlight, max(64, min(2*b.Size, math.MaxUint16)))
	if c.ClientID == "" {
		c.ClientID, c.SessionExpiry = rand.Text()[:23], cmp.Or(c.SessionExpiry, time.Minute) // every broker takes 23
	}
	c.SessionExpiry = cmp.Or(c.SessionExpiry, 24*time.Hour)
	if c.Dial == nil {
		c.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if c.OnError == nil {
		c.OnError = func(error) {}
	}
	if c.TimeoutAck != nil {
		c.TimeoutAck = &Reason{c.TimeoutAck.Code, c.TimeoutAck.Text, slices.Clone(c.TimeoutAck.Properties)}
		if err := c.TimeoutAck.check(); err != nil {
			return c, fmt.Errorf("TimeoutAck: %w", err)
		}
	}

	switch {
	case b.Size < 1 || b.Size > math.MaxUint16:
		return c, fmt.Errorf("a batch's Size must be from 1 to 65535, not %d", b.Size)
	case c.MaxInFlight < 1 || c.MaxInFlight > math.MaxUint16:
		return c, fmt.Errorf("MaxInFlight must be from 1 to 65535, not %d", c.MaxInFlight)
	case min(c.SessionExpiry, c.KeepAlive, c.AckTimeout, b.Wait) < 0:
		return c, errors.New("SessionExpiry, KeepAlive, AckTimeout and a batch's Wait cannot be negative")
	case c.TimeoutAck != nil && c.AckTimeout == 0:
		return c, errors.New("TimeoutAck needs an AckTimeout")
	case c.AckTimeout > 0 && c.AckTimeout <= b.Wait:
		return c, fmt.Errorf("AckTimeout must be longer than a batch's Wait of %v", b.Wait)
	case len(c.Password) > math.MaxUint16:
		return c, errors.New("the Password is over 65535 bytes")
	}
	return c, cmp.Or(checkText("the ClientID", c.ClientID), checkText("the Username", c.Username), checkFilters(c.Filters))
}

func checkFilters(filters []Filter) error {
	if len(filters) == 0 {
		return errors.New("a subscriber needs Filters")
	}
	for _, f := range filters {
		if f.Topic == "" || f.QoS > 2 {
			return fmt.Errorf("a filter needs a Topic and a QoS from 0 to 2, not %.80q and %d", f.Topic, f.QoS)
		}
		if err := checkText("a filter", f.Topic); err != nil {
			return err
		}
	}
	return checkGroups(filters)
}

// splitAddresses parses one host:port, or several with commas between them.
func splitAddresses(list string) ([]string, error) {
	addresses := strings.Split(list, ",")
	for i, address := range addresses {
		addresses[i] = strings.TrimSpace(address)
		// The error leaves the address out, as a URL may have a password.
		if _, port, err := net.SplitHostPort(addresses[i]); err != nil || port == "" || strings.ContainsAny(address, "/@") {
			return nil, errors.New("an address must be a host:port, such as 127.0.0.1:1883")
		}
	}
	return addresses, nil
}

// seconds rounds d up, to at most limit.
func seconds[T uint16 | uint32](d time.Duration, limit T) T {
	return T(min(math.Ceil(d.Seconds()), float64(limit)))
}
