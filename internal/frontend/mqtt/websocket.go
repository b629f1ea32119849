package mqtt

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// ServeHTTP takes MQTT over WebSocket. The caller has checked the request's origin.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	hijacker := &keepingHijacker{ResponseWriter: w}
	socket, err := websocket.Accept(hijacker, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}, InsecureSkipVerify: true})
	if err != nil {
		return // Accept has replied
	}
	s.Serve(&webSocket{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket, hijacker.conn})
}

// A keepingHijacker remembers the connection under a WebSocket.
type keepingHijacker struct {
	http.ResponseWriter
	conn net.Conn
}

func (h *keepingHijacker) Hijack() (conn net.Conn, buffered *bufio.ReadWriter, err error) {
	h.conn, buffered, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.conn, buffered, err
}

// A webSocket puts deadlines on the connection beneath. The library's own close the socket
// when they pass, which would leave no way to send DISCONNECT.
type webSocket struct {
	net.Conn
	socket  *websocket.Conn
	beneath net.Conn
}

func (w *webSocket) SetReadDeadline(t time.Time) error  { return w.beneath.SetReadDeadline(t) }
func (w *webSocket) SetWriteDeadline(t time.Time) error { return w.beneath.SetWriteDeadline(t) }

// Close does not wait long for the client's half of the closing handshake.
func (w *webSocket) Close() error {
	_ = w.beneath.SetDeadline(time.Now().Add(lastWords))
	_ = w.Conn.Close()
	return w.socket.CloseNow()
}
