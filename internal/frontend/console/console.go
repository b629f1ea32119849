// Package console serves the broker's web pages. It calls the broker as whoever has signed
// in, and leaves every rule to it.
//
// Pages are rendered here and work without a script. The one script fetches a live page again
// every second or two and patches it, so no request lingers, and each is signed in afresh.
package console

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// Options configure the console.
type Options struct {
	Version string
	Logger  *slog.Logger // nil discards
	// RequestTimeout bounds each request. Zero is a minute.
	RequestTimeout time.Duration
}

// policy lets a page load the console's own files and nothing else, and nobody frame it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type console struct {
	broker  *broker.Broker
	options Options
	mux     *http.ServeMux
	// origins trusts no other origin, not even those that may use the API.
	origins http.CrossOriginProtection
}

// New returns the console of b, which serves / and all under /console/.
func New(b *broker.Broker, options Options) http.Handler {
	options.Version = cmp.Or(options.Version, "dev")
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.RequestTimeout = cmp.Or(options.RequestTimeout, time.Minute)
	s := &console{broker: b, options: options, mux: http.NewServeMux()}
	for _, route := range Routes() {
		pattern := route.Pattern
		if pattern == "/" {
			pattern = "/{$}"
		}
		s.mux.Handle(route.Method+" "+pattern, s.handler(route))
	}
	s.mux.Handle("/", s.handler(Route{Public: true, run: (*call).notFound}))
	return s
}

func (s *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Del("Access-Control-Allow-Origin")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(w, r)
}

var (
	errForeign  = fault.New(fault.Forbidden, "the console takes changes only from its own pages")
	errTimedOut = fault.New(fault.OutcomeUnknown, "the request ran out of time, and may or may not have taken effect")
)

func (s *console) handler(route Route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeoutCause(r.Context(), s.options.RequestTimeout, errTimedOut)
		defer cancel()
		c := &call{console: s, ctx: ctx, w: w, r: r, status: http.StatusOK, form: newForm(r.URL.Query())}
		if err := c.serve(route); err != nil {
			c.refuse(err)
		}
	})
}

func (c *call) serve(route Route) error {
	if c.origins.Check(c.r) != nil {
		return errForeign
	}
	limit := int64(maxPublicFormBytes)
	if !route.Public {
		if err := c.signIn(); err != nil {
			return err
		}
		limit = maxFormBytes
	}
	if route.Method == http.MethodPost {
		if err := c.readForm(limit); err != nil {
			return err
		}
	}
	return route.run(c)
}
