// Package httpstatus gives a refusal its HTTP status, for the API and the console alike.
package httpstatus

import (
	"net/http"

	"github.com/cubbymq/cubby/internal/fault"
)

var byKind = map[fault.Kind]int{
	fault.KindInvalid:     http.StatusBadRequest,
	fault.KindDenied:      http.StatusForbidden,
	fault.KindNotFound:    http.StatusNotFound,
	fault.KindConflict:    http.StatusConflict,
	fault.KindTooLarge:    http.StatusRequestEntityTooLarge,
	fault.KindExhausted:   http.StatusTooManyRequests,
	fault.KindUnavailable: http.StatusServiceUnavailable,
	fault.KindInternal:    http.StatusInternalServerError,
}

// Of returns the status of a cause.
func Of(code fault.Code) int {
	if code == fault.Unauthenticated {
		return http.StatusUnauthorized
	}
	return byKind[code.Kind()]
}
