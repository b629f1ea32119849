package mqttack

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

var (
	// ErrClosed says that the subscriber was closed.
	ErrClosed = errors.New("mqttack: closed")
	// ErrStale says that a delivery's connection ended before its ack was written. The
	// message comes again as a new delivery, if the broker still has it. The exception is
	// one that was accepted in time at QoS 2, whose ack is repeated instead.
	ErrStale = errors.New("mqttack: the delivery's connection has ended")
	// ErrUnknown says that a [Delivery] did not come from a subscriber.
	ErrUnknown = errors.New("mqttack: unknown delivery")
	// ErrSuperseded says that a Cubby supersede has cancelled the message.
	ErrSuperseded = errors.New("mqttack: superseded")
	// ErrOverflow says that QoS 0 messages are being dropped, because 64 MiB of them are
	// waiting for the handler.
	ErrOverflow = errors.New("mqttack: dropping QoS 0 messages, as the handler is too far behind")
)

// A BlockedError names the unacked message behind which later acks have to wait.
type BlockedError struct {
	Topic    string
	PacketID uint16
	// Behind is the number of messages that arrived after it.
	Behind int
}

func (e *BlockedError) Error() string {
	return fmt.Sprintf("mqttack: message %d on %q is not acked, and blocks %d behind it", e.PacketID, e.Topic, e.Behind)
}

// A BrokerError says that the broker refused the connection or a filter, or ended the
// connection.
type BrokerError struct {
	// Code is MQTT's reason code, and Text the reason string, if there was one.
	Code Code
	Text string

	what string
}

func (e *BrokerError) Error() string {
	s := fmt.Sprintf("mqttack: the broker %s (0x%02X)", e.what, e.Code)
	if e.Text != "" {
		s += ": " + e.Text
	}
	return s
}

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
)

// A pacer spaces out tries. Its zero value starts afresh.
type pacer struct{ pause time.Duration }

// wait returns after the next pause, or when ctx or stop ends.
func (p *pacer) wait(ctx context.Context, stop <-chan struct{}) {
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	select {
	case <-time.After(p.pause/2 + rand.N(p.pause/2)):
	case <-ctx.Done():
	case <-stop:
	}
}

// A signal wakes one goroutine. It has room for one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
