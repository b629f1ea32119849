package httpapi

import (
	"strings"

	"github.com/cubbymq/cubby/internal/access"
)

// A route is one method on one path.
type route struct {
	method, path string
	id, tag      string
	summary, doc string
	query        []param
	headers      []param
	action       action
	// A public route asks for no key. One that lingers may take longer than a request should.
	public, lingers bool
}

func (r route) run(c *call) error {
	if !r.public {
		release, err := c.signIn(r.lingers)
		if err != nil {
			return err
		}
		defer release()
	}
	// Probes and scrapers add parameters of their own, so only the API minds them.
	if c.r.URL.RawQuery != "" && strings.HasPrefix(r.path, "/v1/") {
		if err := c.parseQuery(r.query); err != nil {
			return err
		}
	}
	if r.action.request == nil {
		c.discardBody()
	}
	return access.Explain(c.ctx, r.action.serve(c))
}
