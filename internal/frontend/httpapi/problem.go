package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// statusAbandoned counts a request whose client left before the reply. It keeps
// cancelled long polls, which are routine, out of the 5xx figures.
const statusAbandoned = 499

// refuse answers with the problem that err describes.
func (c *call) refuse(err error) {
	c.releaseMemory()
	c.discardBody()
	abandoned := c.r.Context().Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
	var problem *wire.Problem
	if abandoned { // The client may only have closed its half of the connection.
		problem = wire.NewProblem(&fault.Error{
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
	return wire.NewProblem(refusal)
}
