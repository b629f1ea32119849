//go:build postgres

package faults

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A relay is a stretch of network that a test can break.
type relay struct {
	listener net.Listener
	target   func() string
	// tap, if set, returns what carries a connection's bytes to the target and back.
	tap func() (there, back carrier)

	mu      sync.Mutex
	changed sync.Cond
	state   state
	pipes   map[*pipe]bool
}

// A carrier copies until src ends. An error resets the connection.
type carrier func(dst io.Writer, src io.Reader) error

func carry(dst io.Writer, src io.Reader) error {
	_, _ = io.Copy(dst, src) // an end is passed on in the same way, whatever its cause
	return nil
}

type state int

const (
	flowing state = iota
	held          // bytes wait, and so does the news that an end has closed
	lost          // held for good
	broken
)

// A pipe is one connection. It has no far end if it was made while the relay was held.
type pipe struct {
	relay     *relay
	near, far net.Conn
	state     state
}

func newRelay(t *testing.T, target func() string, tap func() (there, back carrier)) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", freePort)
	must(t, err)
	r := &relay{listener: listener, target: target, tap: tap, pipes: map[*pipe]bool{}}
	r.changed.L = &r.mu
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { r.serve(near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.reset()
		serving.Wait()
	})
	return r
}

func (r *relay) addr() string { return r.listener.Addr().String() }

func (r *relay) connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pipes)
}

// reset breaks every connection, and each new one.
func (r *relay) reset() { r.set(broken, func(*pipe) state { return broken }) }

// hold makes the relay a black hole: nothing gets through, and nobody is told.
func (r *relay) hold() { r.set(held, func(p *pipe) state { return max(p.state, held) }) }

// mend lets new connections through, and delivers what the old ones hold, however late.
func (r *relay) mend() {
	r.set(flowing, func(p *pipe) state {
		switch {
		case p.state != held:
			return p.state
		case p.far == nil:
			return broken
		default:
			return flowing
		}
	})
}

// reroute lets new connections through. The held ones stay silent, as behind a firewall
// that has forgotten them.
func (r *relay) reroute() {
	r.set(flowing, func(p *pipe) state {
		if p.state == held {
			return lost
		}
		return p.state
	})
}

func (r *relay) set(to state, next func(*pipe) state) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = to
	for p := range r.pipes {
		p.set(next(p))
	}
}

// set is called with the relay's lock.
func (p *pipe) set(to state) {
	if p.state = to; to == broken {
		for _, conn := range []net.Conn{p.near, p.far} {
			if conn != nil {
				_ = conn.(*net.TCPConn).SetLinger(0)
				_ = conn.Close()
			}
		}
		delete(p.relay.pipes, p)
	}
	p.relay.changed.Broadcast()
}

func (r *relay) serve(near net.Conn) {
	p := &pipe{relay: r, near: near}
	r.mu.Lock()
	r.pipes[p] = true
	to := r.state
	if to == flowing {
		var err error
		if p.far, err = net.Dial("tcp", r.target()); err != nil {
			to = broken
		}
	}
	p.set(to)
	r.mu.Unlock()
	if to != flowing {
		return
	}

	there, back := carrier(carry), carrier(carry)
	if r.tap != nil {
		there, back = r.tap()
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(there, p.far, p.near) })
	p.pump(back, p.near, p.far)
	pumps.Wait()
	_, _ = p.near.Close(), p.far.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pipes, p)
}

func (p *pipe) pump(carry carrier, dst, src net.Conn) {
	if err := carry(valve{p, dst}, src); err != nil {
		p.relay.mu.Lock()
		defer p.relay.mu.Unlock()
		p.set(broken)
		return
	}
	p.awaitFlow()
	_ = dst.(*net.TCPConn).CloseWrite() // fails only if that end has gone
}

func (p *pipe) awaitFlow() {
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	for p.state == held || p.state == lost {
		p.relay.changed.Wait()
	}
}

// A valve writes when its pipe flows. It hides failures, so that what a dead client sent
// still arrives although the answers cannot.
type valve struct {
	pipe *pipe
	dst  net.Conn
}

func (v valve) Write(b []byte) (int, error) {
	v.pipe.awaitFlow()
	_, _ = v.dst.Write(b)
	return len(b), nil
}
