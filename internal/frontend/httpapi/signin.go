package httpapi

import (
	"context"
	"net/http"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
)

// tokenParam is for an EventSource, which can set no header. Every route takes it.
const tokenParam = "token"

// signIn puts the caller into the call's context, before its body is read. A call that lingers is
// tied to its key, and any other has a time limit. The caller of signIn calls release.
func (c *call) signIn(lingers bool) (release func(), err error) {
	given := access.FromHeader(c.r.Header.Get("Authorization"))
	if c.r.URL.RawQuery != "" && c.r.URL.Query().Has(tokenParam) { // a browser may add a header unasked
		given = access.Credentials{Secret: c.r.URL.Query().Get(tokenParam)}
	}
	given.From = c.r.RemoteAddr
	caller, err := c.api.broker.SignIn(given)
	if err != nil {
		return nil, err
	}
	ctx := access.NewContext(c.ctx, caller)
	if lingers {
		ctx, release, err = caller.Tether(ctx)
	} else {
		ctx, release = context.WithTimeoutCause(ctx, c.api.requestTimeout, errTimedOut)
	}
	if err == nil {
		c.ctx = ctx
	}
	return release, err
}

var errTimedOut = fault.New(fault.OutcomeUnknown, "the request ran out of time, and may or may not have taken effect")

// challenge offers Basic to all but browsers, which would show a dialog and then send the
// secret with every page's requests.
func challenge(reply http.Header, r *http.Request) {
	if reply.Set("WWW-Authenticate", `Bearer realm="cubby"`); r.Header.Get("Sec-Fetch-Site") == "" && r.Header.Get("Origin") == "" {
		reply.Add("WWW-Authenticate", `Basic realm="cubby", charset="UTF-8"`)
	}
}
