package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/mqtt"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// maxRefusedBytes is how much is read from a connection that is refused.
const maxRefusedBytes = 16 << 10

type mqttFrontEnd struct {
	service   *mqtt.Service
	accepting context.Context
	end       context.CancelFunc
}

func newMQTT(b *broker.Broker, cfg Config) *mqttFrontEnd {
	cfg.MQTTLimits.Logger = cfg.Logger
	f := &mqttFrontEnd{service: mqtt.New(b, cfg.MQTTLimits)}
	f.accepting, f.end = context.WithCancel(context.Background())
	return f
}

func (f *mqttFrontEnd) serve(listener net.Listener) error {
	var refusing sync.WaitGroup
	defer refusing.Wait()
	defer context.AfterFunc(f.accepting, func() { _ = listener.Close() })()
	for slots := make(chan struct{}, maxGreeting); ; {
		conn, err := listener.Accept()
		switch {
		case err != nil && f.accepting.Err() != nil:
			return nil
		case err != nil:
			return err
		case refusalOf(conn) == nil:
			f.service.Serve(conn)
			continue
		}
		select {
		case slots <- struct{}{}:
			refusing.Go(func() {
				f.refuse(conn, refusalOf(conn))
				<-slots
			})
		default:
			_ = conn.Close()
		}
	}
}

// refuse answers a CONNECT without looking at whom it is from.
func (f *mqttFrontEnd) refuse(conn net.Conn, cause error) {
	defer conn.Close()
	defer context.AfterFunc(f.accepting, func() { _ = conn.Close() })()
	first, _ := packet.Read(bufio.NewReader(io.LimitReader(conn, maxRefusedBytes)), 0, maxRefusedBytes)
	connect, ok := first.(*packet.Connect)
	if !ok || connect.Version != packet.V5 && connect.Version != packet.V311 {
		return
	}
	answer := packet.Connack{Reason: packet.ServerBusy, Properties: packet.Properties{ReasonString: cause.Error()}}
	if errors.Is(cause, errPlaintext) {
		answer.Reason = packet.NotAuthorized
	}
	reply := answer.Append(nil, connect.Version)
	if most := connect.Properties.MaximumPacketSize; most != 0 && len(reply) > int(most) {
		reply = (&packet.Connack{Reason: answer.Reason}).Append(nil, connect.Version)
	}
	_, _ = conn.Write(reply) // it is closed either way
}

func (f *mqttFrontEnd) stop(ctx context.Context) {
	f.end()
	f.service.Stop(ctx)
}
