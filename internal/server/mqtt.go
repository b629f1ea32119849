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

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/mqtt"
)

const (
	// maxGreeting bounds the connections that have yet to send a byte, and greetingPatience
	// how long each may take.
	maxGreeting      = 16 << 10
	greetingPatience = 10 * time.Second
)

type mqttFrontEnd struct {
	service   *mqtt.Service
	tls       *tls.Config
	log       *slog.Logger
	accepting context.Context
	end       context.CancelFunc
}

func newMQTT(b *broker.Broker, cfg Config) (*mqttFrontEnd, error) {
	certificate, err := selfSigned()
	if err != nil {
		return nil, err
	}
	cfg.MQTTLimits.Logger = cfg.Logger
	f := &mqttFrontEnd{service: mqtt.New(b, cfg.MQTTLimits), tls: &tls.Config{Certificates: []tls.Certificate{certificate}}, log: cfg.Logger}
	f.accepting, f.end = context.WithCancel(context.Background())
	return f, nil
}

func (f *mqttFrontEnd) serve(listener net.Listener) error {
	var greeting sync.WaitGroup
	defer greeting.Wait()
	defer context.AfterFunc(f.accepting, func() { _ = listener.Close() })()
	for slots := make(chan struct{}, maxGreeting); ; {
		slots <- struct{}{}
		conn, err := listener.Accept()
		switch {
		case err == nil:
			greeting.Go(func() {
				f.greet(conn)
				<-slots
			})
		case f.accepting.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files, which passes
			f.log.Warn("an MQTT connection could not be accepted", "error", err)
			time.Sleep(100 * time.Millisecond)
			<-slots
		}
	}
}

// greet tells TLS from plaintext by the first byte, as on the gRPC port.
func (f *mqttFrontEnd) greet(conn net.Conn) {
	defer context.AfterFunc(f.accepting, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingPatience))
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		_ = conn.Close()
		return
	}
	var whole net.Conn = &sniffedConn{Conn: conn, unread: first}
	if first[0] == tlsHandshake {
		whole = tls.Server(whole, f.tls)
	}
	f.service.Serve(whole)
}

func (f *mqttFrontEnd) stop(ctx context.Context) {
	f.end()
	f.service.Stop(ctx)
}
