// Package console serves the broker's web pages.
package console

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
)

// Options configure the console.
type Options struct {
	Version string
	Logger  *slog.Logger // nil discards
	// RequestTimeout bounds each request. Zero is a minute.
	RequestTimeout time.Duration
}

// New returns the console of b.
func New(*broker.Broker, Options) http.Handler { return http.NotFoundHandler() }
