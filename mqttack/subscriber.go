// Package mqttack is an MQTT 5 subscriber whose application decides when each message is
// acknowledged. It can hold an ack back until its own commit, so that the broker is its
// only store. It works with any MQTT 5 broker, and with Cubby it also obeys a supersede.
//
// The application acks in any order. The packets leave in the order in which the messages
// arrived, as the standard requires, so one unacked message holds up all later acks.
package mqttack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
)

// closePatience bounds the wait for the broker while closing.
const closePatience = 5 * time.Second

// A Handler works on one delivery. Returning nil acks it, unless the config has ManualAck.
// MQTT cannot ask for a message again, so after an error the handler is called again, at
// growing intervals of up to five seconds, until the delivery is acked or ctx is cancelled.
// To give up on a message, refuse it with [Delivery.AckWith]. A panic is not recovered.
//
// The messages of one topic name are handled in order and one at a time, and different
// names concurrently. Cubby's control messages do not wait their turn. All QoS 0 messages
// form one line of their own.
//
// ctx has the values of the context given to [Subscribe]. It is cancelled when the work is
// no longer wanted, even after the handler has returned if the delivery is still unacked.
// [context.Cause] then matches [ErrStale], [ErrSuperseded], [ErrClosed] or a [*BlockedError].
// A superseded delivery needs no ack: it gets one when no handler is running for it.
type Handler func(ctx context.Context, d *Delivery) error

// A BatchHandler is a [Handler] for several deliveries, in the order of their arrival. It
// has one batch at a time. After an error it is called again with those that are still
// unacked and wanted. ctx is only for the length of the call. It is cancelled along with a
// [Delivery.Context] of the batch, unless another delivery is still wanted and needs an ack.
type BatchHandler func(ctx context.Context, batch []*Delivery) error

// A Subscriber is a session with a broker. It reconnects and subscribes again by itself,
// and is safe for concurrent use.
type Subscriber struct {
	config    Config
	batch     Batch
	handler   BatchHandler
	anonymous bool

	values      context.Context // the parent of handlers' contexts; it never ends
	life        context.Context // its end drops the connection
	end         context.CancelCauseFunc
	open        context.Context // ends when Close begins
	stopTaking  context.CancelFunc
	ready, done chan struct{}
	progress    signal // for Close
	closing     sync.Once
	closeErr    error
	newSession  bool // and OnConnect has yet to accept that; only run's goroutine uses it

	mu      sync.Mutex
	conn    *connection // the latest that the broker accepted
	lastErr error       // why the latest try ended
	lines   map[lineKey]*line
	// accepted has the PUBREC of each QoS 2 message, from its ack until its release.
	accepted   map[uint16][]byte
	qos0Bytes  int // in the lines
	overflowed bool
}

// Subscribe connects to the broker at address, a host:port, and has h handle the messages.
// For a cluster, give several addresses with commas between them.
//
// It returns once the filters are in force, and h may be called before that. It tries
// until ctx ends, unless the broker refuses with a [*BrokerError]. ctx bounds only that
// wait, and lends its values to h.
func Subscribe(ctx context.Context, address string, config Config, h Handler) (*Subscriber, error) {
	if h == nil {
		return nil, errNoHandler
	}
	return start(ctx, address, config, Batch{Size: 1}, func(ctx context.Context, one []*Delivery) error { return h(ctx, one[0]) })
}

// SubscribeBatches is [Subscribe] for an application that commits many messages at once.
func SubscribeBatches(ctx context.Context, address string, config Config, b Batch, h BatchHandler) (*Subscriber, error) {
	if h == nil {
		return nil, errNoHandler
	}
	return start(ctx, address, config, Batch{Size: cmp.Or(b.Size, 100), Wait: cmp.Or(b.Wait, 50*time.Millisecond)}, h)
}

var errNoHandler = errors.New("mqttack: a subscriber needs a handler")

func start(ctx context.Context, address string, given Config, b Batch, h BatchHandler) (*Subscriber, error) {
	addresses, addressErr := splitAddresses(address)
	config, configErr := given.complete(b)
	if err := cmp.Or(addressErr, configErr); err != nil {
		return nil, fmt.Errorf("mqttack: %w", err)
	}
	b.Size = min(b.Size, config.MaxInFlight)
	s := &Subscriber{
		config: config, batch: b, handler: h, anonymous: given.ClientID == "", values: context.WithoutCancel(ctx),
		ready: make(chan struct{}), done: make(chan struct{}), progress: make(signal, 1),
		lines: map[lineKey]*line{}, accepted: map[uint16][]byte{},
	}
	s.life, s.end = context.WithCancelCause(s.values)
	s.open, s.stopTaking = context.WithCancel(s.life)
	go func() {
		defer close(s.done)
		s.end(s.run(addresses))
		s.revoke(context.Cause(s.life))
	}()

	select {
	case <-s.ready:
		return s, nil
	case <-s.done:
		return nil, s.Err()
	case <-ctx.Done():
		s.mu.Lock()
		err := fmt.Errorf("mqttack: the subscriber did not start: %w", context.Cause(ctx))
		if s.lastErr != nil {
			err = fmt.Errorf("%w; the last try gave: %w", err, s.lastErr)
		}
		s.mu.Unlock()
		s.end(ErrClosed)
		<-s.done
		return nil, err
	}
}

// run keeps a connection up, and returns why it no longer does.
func (s *Subscriber) run(addresses []string) error {
	var pause pacer
	started := false
	for try := 0; s.open.Err() == nil; try++ {
		began := time.Now()
		c, err := s.dial(addresses[try%len(addresses)])
		if err == nil {
			err = c.serve(func() {
				if !started {
					started = true
					close(s.ready)
				}
			})
		}
		if s.open.Err() != nil {
			break
		}
		if isFinal(err, started) {
			return err
		}
		s.mu.Lock()
		s.lastErr = err
		s.mu.Unlock()
		s.config.OnError(err)
		if time.Since(began) > longestPause {
			pause = pacer{}
		}
		pause.wait(s.open, nil)
	}
	<-s.life.Done() // Close is still waiting for handlers
	return ErrClosed
}

// isFinal reports whether to stop connecting. A subscriber that has worked outlasts any
// refusal, but does not fight another client for its session.
func isFinal(err error, started bool) bool {
	refusal, ok := errors.AsType[*BrokerError](err)
	if !ok {
		return !started && errors.Is(err, paho.ErrInvalidArguments)
	}
	switch refusal.Code {
	case packets.DisconnectSessionTakenOver:
		return true
	case packets.ConnackServerUnavailable, packets.ConnackServerBusy, packets.DisconnectServerShuttingDown, packets.ConnackConnectionRateExceeded:
		return false
	default:
		return !started
	}
}

// revoke cancels every delivery that is with the handler or waits for it.
func (s *Subscriber) revoke(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lines {
		for _, h := range l.running {
			h.cancel(cause)
		}
		l.waiting = nil
	}
}

// Done is closed when the subscriber has ended for good.
func (s *Subscriber) Done() <-chan struct{} { return s.done }

// Err returns nil while the subscriber lives. Then it returns [ErrClosed], or a
// [*BrokerError] that says that another client took over its session. With a broker that
// hangs up without saying so, the subscriber reconnects and takes the session back.
func (s *Subscriber) Err() error { return context.Cause(s.life) }

// Close takes no more messages, and lets the handler finish those that have arrived until
// ctx ends, when it cancels their contexts and stops waiting. A handler that fails is not
// called again. Close then takes a few seconds at most to write the pending acks and
// disconnect. It reports acks that did not leave: with a [*BlockedError] if they were
// behind an unacked message. Whatever is unacked stays with the broker.
//
// Called from a handler, Close waits for that handler too, and so until ctx ends. Call it
// in a new goroutine there.
func (s *Subscriber) Close(ctx context.Context) error {
	s.closing.Do(func() {
		s.mu.Lock()
		s.stopTaking()
		c := s.conn
		connected, lost := c.stale == nil, c.lostAcks
		s.mu.Unlock()

		if !s.await(ctx, func() bool { return len(s.lines) == 0 }) {
			s.closeErr = fmt.Errorf("mqttack: handlers were still running: %w", context.Cause(ctx))
			s.revoke(ErrClosed)
		}
		patience, cancel := context.WithTimeout(s.values, closePatience)
		defer cancel()
		if connected {
			lost = c.disconnect(patience)
		}
		s.closeErr = errors.Join(s.closeErr, lost)
		s.end(ErrClosed)
		select {
		case <-s.done:
		case <-time.After(closePatience): // a callback is stuck
		}
	})
	return s.closeErr
}

// await reports whether a condition, which is tested under the mutex, held before ctx ended.
func (s *Subscriber) await(ctx context.Context, holds func() bool) bool {
	for {
		s.mu.Lock()
		ok := holds()
		s.mu.Unlock()
		if ok || ctx.Err() != nil {
			return ok
		}
		select {
		case <-s.progress:
		case <-ctx.Done():
		}
	}
}
