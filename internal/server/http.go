package server

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/console"
	"github.com/cubbymq/cubby/internal/frontend/httpapi"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// maxHeaderBytes is for a request's headers, in HTTP and in gRPC.
const maxHeaderBytes = 64 << 10

type httpFrontEnd struct {
	server *http.Server

	// unused holds the connections that have made no request, such as those a
	// browser opens in advance. Shutdown would wait five seconds for them.
	unused sync.Map
}

func newHTTP(b *broker.Broker, cfg Config, mqtt http.Handler) *httpFrontEnd {
	f := &httpFrontEnd{}
	// There is no limit on a whole request or reply: long polls and event
	// streams are meant to last.
	f.server = &http.Server{
		Handler: unlessRefused(httpapi.New(b, httpapi.Options{
			RequestTimeout: cfg.RequestTimeout,
			Version:        cfg.Version,
			Logger:         cfg.Logger,
			AnyHost:        cfg.isExposable(),
			AllowOrigins:   cfg.AllowOrigins,
			MQTT:           mqtt,
			Console:        console.New(b, console.Options{Version: cfg.Version, Logger: cfg.Logger, RequestTimeout: cfg.RequestTimeout}),
		})),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, refusalKey{}, refusalOf(conn))
		},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
		ConnState:         f.track,
	}
	return f
}

type refusalKey struct{}

// unlessRefused answers the one request of a connection that the door has refused. It lets
// /healthz through, so that a broker is not restarted for being full.
func unlessRefused(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cause, _ := r.Context().Value(refusalKey{}).(error)
		if cause != nil {
			w.Header().Set("Connection", "close")
		}
		if cause == nil || r.URL.Path == "/healthz" {
			api.ServeHTTP(w, r)
			return
		}
		problem := wire.NewProblem(fault.Flatten(cause))
		if problem.Code == fault.Overloaded {
			w.Header().Set("Retry-After", "1")
		}
		w.Header().Set("Content-Type", wire.ProblemType)
		w.WriteHeader(problem.Status)
		_ = json.NewEncoder(w).Encode(problem) // the connection is closed either way
	})
}

func (f *httpFrontEnd) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		f.unused.Store(conn, nil)
	case http.StateActive, http.StateClosed:
		f.unused.Delete(conn)
	}
}

func (f *httpFrontEnd) serve(listener net.Listener) error {
	err := f.server.Serve(listener)
	for conn := range f.unused.Range {
		_ = conn.(net.Conn).Close()
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (f *httpFrontEnd) stop(ctx context.Context) {
	if f.server.Shutdown(ctx) != nil {
		_ = f.server.Close()
	}
}
