package httpapi

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// A guard keeps other sites' pages away from the broker, which may trust whoever can
// reach it. It reads the same headers as [http.CrossOriginProtection], but covers
// GET as well, because reading a mailbox is not harmless.
type guard struct {
	anyHost bool
	origins map[string]bool
}

func newGuard(opts Options) guard {
	g := guard{anyHost: opts.AnyHost, origins: map[string]bool{}}
	for _, text := range opts.AllowOrigins {
		if origin, err := parseOrigin(text); err == nil {
			g.origins[origin] = true
		}
	}
	return g
}

// CheckOrigin refuses a text that cannot be one of [Options.AllowOrigins].
func CheckOrigin(text string) error {
	_, err := parseOrigin(text)
	return err
}

// parseOrigin returns an origin as browsers spell it.
func parseOrigin(text string) (string, error) {
	origin := strings.ToLower(strings.TrimSuffix(text, "/"))
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Hostname() == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
		return "", fmt.Errorf("%.100q is not an origin; give a scheme, a host and any port, such as http://localhost:3000", text)
	}
	switch parsed.Scheme {
	case "http":
		origin = strings.TrimSuffix(origin, ":80")
	case "https":
		origin = strings.TrimSuffix(origin, ":443")
	}
	return origin, nil
}

// admit refuses a request that a foreign page made, and gives one from an
// allowed origin its CORS headers.
func (g guard) admit(reply http.Header, r *http.Request) error {
	if !g.anyHost && !isLoopback(r.Host) {
		return fault.New(wire.ForbiddenHost,
			"this broker does not answer to the host %.100q; use localhost or 127.0.0.1, or start it with --insecure", r.Host)
	}
	origin := r.Header.Get("Origin")
	if g.origins[origin] {
		reply.Set("Access-Control-Allow-Origin", origin)
		reply.Set("Access-Control-Expose-Headers", "Retry-After")
		reply.Set("Vary", "Origin")
		return nil
	}
	if !isCrossOrigin(r, origin) || isLinkToConsole(r) {
		return nil
	}
	if origin == "" {
		return fault.New(wire.ForbiddenOrigin, "another site's page may not load or link to this address; open it directly")
	}
	return fault.New(wire.ForbiddenOrigin,
		"pages from %.100q may not use this broker; to let them, start it with --allow-origin", origin)
}

// isLoopback reports whether a Host header is one that no site's DNS can claim.
// Browsers always send the header, so its absence is safe too.
func isLoopback(host string) bool {
	name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
	if host == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return true
	}
	address, err := netip.ParseAddr(name)
	return err == nil && address.IsLoopback()
}

func isCrossOrigin(r *http.Request, origin string) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // an old browser, or no browser
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && (host == "" || host != r.Host)
	default:
		return true
	}
}

func isLinkToConsole(r *http.Request) bool {
	isPage := r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, consolePath)
	return r.Method == http.MethodGet && isPage && r.Header.Get("Sec-Fetch-Dest") == "document"
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

// preflight answers a browser that the guard has admitted.
func preflight(c *call) error {
	header := c.w.Header()
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Cache-Control, Last-Event-ID")
	header.Set("Access-Control-Allow-Private-Network", "true")
	header.Set("Access-Control-Max-Age", "600")
	return c.reply(&noContent{})
}
