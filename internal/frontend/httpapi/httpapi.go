// Package httpapi serves the broker over HTTP: JSON calls, event streams, health
// checks and metrics. It translates, and leaves every rule to the broker.
//
// One table, in routes.go, yields both the router and the OpenAPI document. A
// handler's signature names its request and reply types, so the two cannot drift
// apart. Huma builds the document. Bodies are decoded here instead, in one strict
// pass, because a lenient decoder alters what it cannot represent.
package httpapi

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// Options configure the API. The zero value suits an open broker on loopback.
type Options struct {
	Version string
	Logger  *slog.Logger // nil discards
	// AnyHost serves every Host header rather than loopback names alone.
	AnyHost bool
	// AllowOrigins lists the origins whose pages may use the API from a browser.
	// One that fails [CheckOrigin] allows nothing.
	AllowOrigins []string
	// MQTT, if set, serves /mqtt to the hosts and origins that may use the API.
	MQTT http.Handler
	// Console, if set, serves / and all under /console/ to the hosts that may. It signs its own users in.
	Console http.Handler
	// RequestTimeout bounds a call that does not wait by design. Zero is [DefaultRequestTimeout].
	RequestTimeout time.Duration
}

// DefaultRequestTimeout is as long as the largest body may take to arrive.
const DefaultRequestTimeout = time.Minute

// consolePath starts the path of each of the console's pages but the first.
const consolePath = "/console/"

// limits bound what clients can tie up.
type limits struct {
	readTimeout  time.Duration // for a whole request body
	writeTimeout time.Duration // for each writeChunk of a reply
	keepAlive    time.Duration // the longest silence on an event stream
	sendMemory   int64         // for the bodies of all sends in progress
	otherMemory  int64         // for all other bodies, so that sends cannot crowd out acks
	streams      int64
	backups      int64
}

var defaultLimits = limits{
	readTimeout:  60 * time.Second,
	writeTimeout: 30 * time.Second,
	keepAlive:    15 * time.Second,
	sendMemory:   64 << 20,
	otherMemory:  32 << 20,
	streams:      100_000,
	backups:      2,
}

type api struct {
	broker  *broker.Broker
	version string
	logger  *slog.Logger
	limits  limits
	guard   guard
	metrics *metrics
	mux     *http.ServeMux
	openAPI func() ([]byte, error)
	console http.Handler

	requestTimeout time.Duration

	sendMemory, otherMemory budget
	streams, backups        atomic.Int64
}

// New returns the API of b. It sets its own deadlines for bodies and replies, so
// its server needs no ReadTimeout or WriteTimeout. Event streams and waiting
// receives end when b is drained.
func New(b *broker.Broker, opts Options) http.Handler {
	limits := defaultLimits
	limits.readTimeout = cmp.Or(opts.RequestTimeout, limits.readTimeout)
	return newAPI(b, opts, limits)
}

func newAPI(b *broker.Broker, opts Options, limits limits) *api {
	a := &api{
		broker:         b,
		version:        cmp.Or(opts.Version, "dev"),
		logger:         cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		limits:         limits,
		guard:          newGuard(opts),
		mux:            http.NewServeMux(),
		console:        opts.Console,
		requestTimeout: cmp.Or(opts.RequestTimeout, DefaultRequestTimeout),
		sendMemory:     budget{limit: limits.sendMemory},
		otherMemory:    budget{limit: limits.otherMemory},
	}
	a.metrics = newMetrics(a)
	routes := a.routes()
	a.openAPI = sync.OnceValues(func() ([]byte, error) { return describe(a.version, routes) })

	methods := map[string][]string{}
	for _, route := range routes {
		methods[route.path] = append(methods[route.path], route.method)
		a.mux.Handle(route.method+" "+exactly(route.path), a.handler(route.method+" "+route.path, route.run))
	}
	for path, allowed := range methods {
		a.mux.Handle(exactly(path), a.handler(unrouted, wrongMethod(allowed)))
	}
	if opts.MQTT != nil {
		a.mux.Handle("/mqtt", opts.MQTT)
	}
	if opts.Console != nil {
		a.mux.Handle(consolePath, opts.Console)
	}
	a.mux.Handle("/", a.handler(unrouted, noRoute))
	return a
}

// exactly returns the pattern that matches path and nothing below it.
func exactly(path string) string {
	if path == "/" {
		return "/{$}"
	}
	return path
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	err := a.guard.admit(w.Header(), r)
	if err == nil && !strings.HasPrefix(r.URL.Path, consolePath) {
		r = keepEscapes(r)
		err = checkPath(r.URL.Path)
	}
	switch {
	case err != nil:
		a.serve(w, r, unrouted, func(*call) error { return err })
	case isPreflight(r):
		a.serve(w, r, unrouted, preflight)
	default:
		a.mux.ServeHTTP(w, r)
	}
}

func (a *api) handler(route string, run func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, route, run) })
}

// serve is the way out for every request: run replies, or its error does.
func (a *api) serve(w http.ResponseWriter, r *http.Request, route string, run func(*call) error) {
	c := &call{api: a, ctx: r.Context(), w: w, r: r, status: http.StatusOK}
	defer c.releaseMemory()
	if err := run(c); err != nil {
		c.refuse(err)
	}
	a.metrics.countRequest(route, c.status)
}

func noRoute(c *call) error {
	return fault.New(wire.RouteNotFound, "there is no route %.200q; /openapi.json lists them", c.r.URL.Path)
}

func wrongMethod(allowed []string) func(*call) error {
	if slices.Contains(allowed, http.MethodGet) {
		allowed = append(allowed, http.MethodHead)
	}
	list := strings.Join(allowed, ", ")
	return func(c *call) error {
		c.w.Header().Set("Allow", list)
		return fault.New(wire.MethodNotAllowed, "this route takes %s, not %.20s", list, c.r.Method)
	}
}
