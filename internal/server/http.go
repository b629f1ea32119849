package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/console"
	"github.com/cubbymq/cubby/internal/frontend/httpapi"
)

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
		Handler: httpapi.New(b, httpapi.Options{
			Version:      cfg.Version,
			Logger:       cfg.Logger,
			AnyHost:      cfg.isExposable(),
			AllowOrigins: cfg.AllowOrigins,
			MQTT:         mqtt,
			Console:      console.New(b, console.Options{Version: cfg.Version, Logger: cfg.Logger}),
		}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
		ConnState:         f.track,
	}
	return f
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
