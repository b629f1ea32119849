package server

import (
	"crypto/tls"
	"math"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cubbymq/cubby/internal/fault"
)

// maxRefusals bounds the connections that are kept beyond the limit to be told so.
// Further ones are closed without a word.
const maxRefusals = 128

// A connectionLimit is shared by all the ports for clients.
type connectionLimit struct {
	served, refused *semaphore.Weighted
	refusal         *fault.Error
}

// newConnectionLimit takes 0 for no limit.
func newConnectionLimit(most int) *connectionLimit {
	if most == 0 {
		most = math.MaxInt
	}
	return &connectionLimit{
		served:  semaphore.NewWeighted(int64(most)),
		refused: semaphore.NewWeighted(maxRefusals),
		refusal: &fault.Error{Code: fault.Overloaded, Message: "the broker is at its --max-connections; retry shortly"},
	}
}

func (l *connectionLimit) admit(socket net.Conn) *conn {
	switch {
	case l.served.TryAcquire(1):
		return &conn{Conn: socket, place: l.served}
	case l.refused.TryAcquire(1):
		return &conn{Conn: socket, place: l.refused, refusal: l.refusal}
	default:
		return &conn{Conn: socket, refusal: l.refusal}
	}
}

// A conn is a client's connection. It is counted until it is closed, by whichever protocol
// has it by then.
type conn struct {
	net.Conn
	unread  []byte // was read to choose the transport
	refusal error
	place   *semaphore.Weighted
	closed  atomic.Bool
	expiry  atomic.Pointer[time.Timer]
}

// refusalOf returns why a connection from a [door] must not be served, or nil.
func refusalOf(accepted net.Conn) error {
	if secured, ok := accepted.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	return accepted.(*conn).refusal
}

// expireIn is a deadline that no front end can move.
func (c *conn) expireIn(d time.Duration) {
	c.expiry.Store(time.AfterFunc(d, func() { _ = c.Close() }))
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// CloseWrite lets net/http get a refusal across to a client that is still sending.
func (c *conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// Close frees the place first, so that a client which has seen the end can have it again.
func (c *conn) Close() error {
	if timer := c.expiry.Load(); timer != nil {
		timer.Stop()
	}
	if !c.closed.Swap(true) && c.place != nil {
		c.place.Release(1)
	}
	return c.Conn.Close()
}
