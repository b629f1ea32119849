//go:build clients

package clients

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"testing"
	"time"
)

// relay stands between a client and the broker, and returns the address to give
// the client. Routes name the address that a client used, so all calls pass it.
//
// It shows each response, except Telemetry's, to inspect. That may delay the
// response by blocking, or lose it by returning false.
func relay(t *testing.T, lang language, c cubby, inspect func(method string, response []byte) bool) string {
	broker := &url.URL{Scheme: "http", Host: c.GRPC()}
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &protocols}
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(broker) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ModifyResponse: func(res *http.Response) error {
			method := path.Base(res.Request.URL.Path)
			if method == "Telemetry" {
				return nil
			}
			body, err := io.ReadAll(res.Body)
			if err = errors.Join(err, res.Body.Close()); err != nil {
				return err
			}
			if !inspect(method, body) {
				return errors.New("lost on purpose") // the client sees UNAVAILABLE
			}
			res.Body = io.NopCloser(bytes.NewReader(body))
			return nil
		},
	})
	server.Config.ErrorLog = quiet
	if lang.tls {
		server.EnableHTTP2 = true
		server.StartTLS()
	} else {
		server.Config.Protocols = &protocols
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	return server.Listener.Addr().String()
}

// await waits for a signal from a relay.
func await(t *testing.T, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(patience):
		t.Fatalf("waited %v in vain until %s", patience, what)
	}
}
