package mqtt

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestTransports(t *testing.T) {
	play(t, scenes{
		"TLS and plaintext share the port": func(s scene) {
			conn, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", s.broker.MQTT(),
				&tls.Config{InsecureSkipVerify: true}) // the certificate is self-signed
			if err != nil {
				s.Fatal(err)
			}
			secure, plain := over(s.T, conn, s.version).handshake(s.clean("secure")), s.listener(2)
			secure.subscribe(s.topic, 2)
			payload := strings.Repeat("several records ", 5000)
			secure.publish(s.topic, 2, payload)
			secure.ack(secure.expect(payload))
			plain.ack(plain.expect(payload))
			s.connect(s.clean("secure"))
			wantNone(s, secure.wantDisconnect(packet.SessionTakenOver))
		},
		"packets may arrive a byte at a time": func(s scene) {
			listener, c := s.listener(1), s.dial()
			p := &packet.Publish{Topic: s.topic, ID: 1, QoS: 1, Payload: []byte("slowly")}
			for _, b := range p.Append(s.clean("a").Append(nil, s.version), s.version) {
				wantEqual(s, "write", c.write([]byte{b}), nil)
			}
			listener.expect("slowly")
		},
	}, nil)
}
