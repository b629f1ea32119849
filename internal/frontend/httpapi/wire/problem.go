package wire

import (
	"net/http"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/httpstatus"
)

// ProblemType is the content type of a [Problem].
const ProblemType = "application/problem+json"

// The causes that only HTTP has. Every other code is in package fault.
const (
	MalformedJSON    fault.Code = "malformed_json"
	UnknownField     fault.Code = "unknown_field"
	UnknownParameter fault.Code = "unknown_parameter"
	InvalidPath      fault.Code = "invalid_path"
	IncompleteBody   fault.Code = "incomplete_body"
	ForbiddenHost    fault.Code = "forbidden_host"
	ForbiddenOrigin  fault.Code = "forbidden_origin"
	RouteNotFound    fault.Code = "route_not_found"
	MethodNotAllowed fault.Code = "method_not_allowed"
)

// A Problem is the body of every refusal (RFC 9457).
type Problem struct {
	Type     string     `json:"type" doc:"Always about:blank; code tells problems apart."`
	Title    string     `json:"title" doc:"The name of the HTTP status."`
	Status   int        `json:"status" doc:"The HTTP status."`
	Code     fault.Code `json:"code" doc:"The cause, for programs. A code never changes."`
	Detail   string     `json:"detail" doc:"The cause and the remedy, for people."`
	Groups   []string   `json:"groups,omitempty" doc:"With topic_has_groups, the groups in the way."`
	Position int        `json:"position,omitzero" doc:"With invalid_filter, where the filter or match goes wrong, in characters from 1."`
}

func (p *Problem) Error() string { return p.Detail }

// NewProblem returns the reply that tells of a refusal.
func NewProblem(refusal *fault.Error) *Problem {
	status := statusOf(refusal.Code)
	return &Problem{
		Type:     "about:blank",
		Title:    http.StatusText(status),
		Status:   status,
		Code:     refusal.Code,
		Detail:   shorten(refusal.Message),
		Groups:   refusal.Groups,
		Position: refusal.Position,
	}
}

func statusOf(code fault.Code) int {
	switch code {
	case MalformedJSON, UnknownField, UnknownParameter, InvalidPath, IncompleteBody:
		return http.StatusBadRequest
	case ForbiddenHost, ForbiddenOrigin:
		return http.StatusForbidden
	case RouteNotFound:
		return http.StatusNotFound
	case MethodNotAllowed:
		return http.StatusMethodNotAllowed
	default:
		return httpstatus.Of(code)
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
