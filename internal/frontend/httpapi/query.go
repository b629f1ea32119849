package httpapi

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// A param is a named input outside the body.
type param struct {
	name string
	kind reflect.Type
	doc  string
}

func newParam[T any](name, doc string) param { return param{name, reflect.TypeFor[T](), doc} }

var (
	limitParam = newParam[int]("limit", "The most items in a page: 1 to 1,000. The default is 100.")
	afterParam = newParam[string]("after", "The previous page's next.")
	fromParam  = newParam[string]("from", "Where to start: oldest (the default), end, an offset, last:N or an RFC 3339 time.")
)

// paged returns the parameters of a list.
func paged(filters ...param) []param { return append(filters, limitParam, afterParam) }

// parseQuery refuses a parameter that is unknown or repeated: ignoring it would
// answer another question than the one asked.
func (c *call) parseQuery(known []param) (err error) {
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return fault.New(fault.InvalidArgument, "malformed query: %v", err)
	}
	for name, values := range c.query {
		if name != tokenParam && !slices.ContainsFunc(known, func(p param) bool { return p.name == name }) {
			names := "none"
			if len(known) > 0 {
				names = strings.Join(convertAll(known, func(p param) string { return p.name }), ", ")
			}
			return fault.New(wire.UnknownParameter, "unknown query parameter %.100q; this route takes %s", name, names)
		}
		if len(values) > 1 {
			return fault.New(fault.InvalidArgument, "the query parameter %q is given twice", name)
		}
	}
	return nil
}

// queryValue parses a parameter. One that is absent or empty is the zero value.
func queryValue[T any](c *call, name string, parse func(string) (T, error)) (value T, err error) {
	text := plaintext.Trim(c.query.Get(name))
	if text == "" {
		return value, nil
	}
	if value, err = parse(text); err != nil {
		return value, fault.New(fault.InvalidArgument, "%s: %v", name, err)
	}
	return value, nil
}

func (c *call) limit() (int, error) {
	return queryValue(c, "limit", func(text string) (int, error) {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 1 {
			return 0, fmt.Errorf("%.40q is not a whole number from 1 up", text)
		}
		return limit, nil
	})
}

func (c *call) page() (broker.Page, error) {
	limit, err := c.limit()
	return broker.Page{After: c.query.Get("after"), Limit: limit}, err
}

func (c *call) from() (mailbox.Position, error) {
	return queryValue(c, "from", func(text string) (mailbox.Position, error) {
		position, err := wire.ParsePosition(text)
		if err != nil { // The + of a time zone arrives as a space unless it was escaped.
			if zoned, err := wire.ParsePosition(strings.Replace(text, " ", "+", 1)); err == nil && zoned.Kind == mailbox.AtTime {
				return zoned, nil
			}
		}
		return position, err
	})
}

func (c *call) olderThan() (time.Duration, error) {
	return queryValue(c, "older_than", duration.Parse)
}

func (c *call) force() (bool, error) {
	return queryValue(c, "force", func(text string) (bool, error) {
		force, err := strconv.ParseBool(text)
		if err != nil {
			return false, fmt.Errorf("%.40q is neither true nor false", text)
		}
		return force, nil
	})
}

func pageReply(next string) wire.Page {
	if next == "" {
		return wire.Page{}
	}
	return wire.Page{Next: &next}
}
