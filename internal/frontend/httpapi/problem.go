package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// statusAbandoned counts a request whose client left before the reply. It keeps
// cancelled long polls, which are routine, out of the 5xx figures.
const statusAbandoned = 499

func statusOf(code fault.Code) int {
	switch code {
	case wire.MalformedJSON, wire.UnknownField, wire.UnknownParameter, wire.InvalidPath, wire.IncompleteBody:
		return http.StatusBadRequest
	case fault.Unauthenticated:
		return http.StatusUnauthorized
	case fault.Forbidden, wire.ForbiddenHost, wire.ForbiddenOrigin:
		return http.StatusForbidden
	case wire.RouteNotFound:
		return http.StatusNotFound
	case wire.MethodNotAllowed:
		return http.StatusMethodNotAllowed
	}
	switch code.Kind() {
	case fault.KindInvalid:
		return http.StatusBadRequest
	case fault.KindNotFound:
		return http.StatusNotFound
	case fault.KindConflict:
		return http.StatusConflict
	case fault.KindTooLarge:
		return http.StatusRequestEntityTooLarge
	case fault.KindExhausted:
		return http.StatusTooManyRequests
	case fault.KindUnavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// refuse answers with the problem that err describes.
func (c *call) refuse(err error) {
	c.releaseMemory()
	c.discardBody()
	abandoned := c.r.Context().Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
	var problem *wire.Problem
	if abandoned { // The client may only have closed its half of the connection.
		problem = newProblem(&fault.Error{
			Code:    fault.OutcomeUnknown,
			Message: "the request was cancelled and may or may not have taken effect",
		})
	} else {
		problem = c.problem(err)
	}
	if problem.Status == http.StatusServiceUnavailable || problem.Code == fault.Overloaded || problem.Code == fault.RateLimited {
		c.w.Header().Set("Retry-After", "1")
	}
	if problem.Status == http.StatusUnauthorized {
		challenge(c.w.Header(), c.r)
	}
	c.status = problem.Status
	_ = c.writeJSON(wire.ProblemType, problem) // A Problem always encodes.
	if abandoned {
		c.status = statusAbandoned
	}
}

// problem translates and counts a refusal. Any other error is logged, not shown.
func (c *call) problem(err error) *wire.Problem {
	refusal, ok := errors.AsType[*fault.Error](err)
	if !ok {
		c.api.logger.Error("HTTP request failed", "route", c.r.Pattern, "error", err)
		refusal = &fault.Error{Code: fault.Internal, Message: "internal error; the broker's log has the cause"}
	}
	c.api.metrics.countRefusal(refusal.Code)
	return newProblem(refusal)
}

func newProblem(refusal *fault.Error) *wire.Problem {
	status := statusOf(refusal.Code)
	return &wire.Problem{
		Type:     "about:blank",
		Title:    http.StatusText(status),
		Status:   status,
		Code:     refusal.Code,
		Detail:   shorten(refusal.Message),
		Groups:   refusal.Groups,
		Position: refusal.Position,
	}
}

// shorten cuts the middle out of a long text, which is where quoted input sits.
func shorten(text string) string {
	const keep = 400
	if len(text) <= 2*keep {
		return text
	}
	return strings.ToValidUTF8(text[:keep]+"…"+text[len(text)-keep:], "")
}
