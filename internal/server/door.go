package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cubbymq/cubby/internal/fault"
)

const (
	// tlsHandshake is the first byte of every TLS connection (RFC 8446, 5.1), and of no
	// HTTP request or MQTT CONNECT.
	tlsHandshake = 0x16

	// maxGreeting bounds a port's connections that have yet to send a byte or to finish
	// their handshake, and greetingPatience how long each may take.
	maxGreeting      = 16 << 10
	greetingPatience = 10 * time.Second
	// refusalPatience is how long a connection is kept in order to tell it why it is refused.
	refusalPatience = 5 * time.Second
)

var errPlaintext = fault.New(fault.Unsupported, "this broker has a certificate and takes no plaintext; connect with TLS")

// A policy says whom a door lets in.
type policy struct {
	protocol string
	// tls is nil on a port that has none.
	tls       *tls.Config
	plaintext bool
	limit     *connectionLimit
	// explains says that the front end tells a refused connection the cause, which it gets
	// from [refusalOf]. Otherwise the door closes it.
	explains bool
	log      *slog.Logger
}

// A door is a listener that counts connections, and tells TLS from plaintext by the first
// byte, because the stock clients differ in their default. Each connection is greeted on its
// own goroutine, so a silent one holds up no other.
type door struct {
	net.Listener
	policy

	arrivals chan net.Conn
	open     context.Context
	shut     context.CancelCauseFunc
	working  sync.WaitGroup

	// Whoever can reach the port must not be able to fill the log.
	full, plain, botched, failing rate.Sometimes
}

func openDoor(listener net.Listener, p policy) *door {
	d := &door{Listener: listener, policy: p, arrivals: make(chan net.Conn)}
	for _, warnings := range []*rate.Sometimes{&d.full, &d.plain, &d.botched, &d.failing} {
		warnings.Interval = time.Minute
	}
	d.open, d.shut = context.WithCancelCause(context.Background())
	d.working.Go(d.listen)
	return d
}

func (d *door) listen() {
	for slots := make(chan struct{}, maxGreeting); ; {
		slots <- struct{}{}
		socket, err := d.Listener.Accept()
		switch {
		case err == nil:
			c := d.limit.admit(socket)
			d.working.Go(func() {
				d.usher(c)
				<-slots
			})
		case errors.Is(err, net.ErrClosed):
			d.shut(err)
			return
		default: // such as too many open files, which passes
			d.failing.Do(func() { d.log.Warn("a connection could not be accepted", "port", d.protocol, "error", err) })
			time.Sleep(100 * time.Millisecond)
			<-slots
		}
	}
}

// usher hands a connection to the front end, or closes it.
func (d *door) usher(c *conn) {
	if c.refusal != nil {
		if d.warn(&d.full, "refused a connection", c, c.refusal); c.place == nil || !d.explains {
			_ = c.Close()
			return
		}
		c.expireIn(refusalPatience)
	}
	if whole := d.greet(c); whole != nil {
		select {
		case d.arrivals <- whole:
			return
		case <-d.open.Done():
		}
	}
	_ = c.Close()
}

// greet returns what to read the protocol from, or nil if there is nothing more to say.
func (d *door) greet(c *conn) net.Conn {
	if d.tls == nil {
		return c
	}
	defer context.AfterFunc(d.open, func() { _ = c.Close() })()
	_ = c.SetDeadline(time.Now().Add(greetingPatience))
	defer func() { _ = c.SetDeadline(time.Time{}) }()

	first := make([]byte, 1)
	if _, err := io.ReadFull(c.Conn, first); err != nil {
		return nil
	}
	switch c.unread = first; {
	case first[0] == tlsHandshake:
		secured := tls.Server(c, d.tls)
		if err := secured.Handshake(); err != nil {
			if d.open.Err() == nil && c.refusal == nil {
				d.warn(&d.botched, "a TLS handshake failed", c, err)
			}
			return nil
		}
		return secured
	case !d.plaintext && c.refusal == nil:
		if d.warn(&d.plain, "refused a connection", c, errPlaintext); !d.explains {
			return nil
		}
		c.refusal = errPlaintext
		c.expireIn(refusalPatience)
	}
	return c
}

func (d *door) warn(pace *rate.Sometimes, what string, c *conn, cause error) {
	pace.Do(func() { d.log.Warn(what, "port", d.protocol, "from", c.RemoteAddr().String(), "cause", cause) })
}

// Accept returns a [*tls.Conn] that has had its handshake, or a plaintext connection.
func (d *door) Accept() (net.Conn, error) {
	select {
	case c := <-d.arrivals:
		return c, nil
	case <-d.open.Done():
		return nil, context.Cause(d.open)
	}
}

// Close cuts the connections that have not been accepted.
func (d *door) Close() error {
	d.shut(net.ErrClosed)
	err := d.Listener.Close()
	d.working.Wait()
	return err
}
