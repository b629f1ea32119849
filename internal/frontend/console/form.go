package console

import (
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/plaintext"
)

const (
	maxFormBytes       = 1 << 20
	maxPublicFormBytes = 32 << 10
	formType           = "application/x-www-form-urlencoded"
	// pageSize is the length of a list.
	pageSize = 50
)

// A form is a request's parameters, or its body if it has one, and what is wrong with them.
type form struct {
	url.Values
	errors map[string]string
}

func newForm(values url.Values) form { return form{values, map[string]string{}} }

func (c *call) readForm(limit int64) error {
	if kind, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind != formType && c.r.ContentLength != 0 {
		return fault.New(fault.InvalidArgument, "the console takes forms as %s", formType)
	}
	deadline, _ := c.ctx.Deadline()
	connection := http.NewResponseController(c.w)
	_ = connection.SetReadDeadline(deadline) // a writer that has none cannot stall
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, limit)
	err := c.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fault.New(fault.RequestTooLarge, "the form is larger than the console's limit of %s", size(limit))
	} else if err != nil {
		return fault.New(fault.InvalidArgument, "the form is incomplete or malformed")
	}
	_ = connection.SetReadDeadline(time.Time{})
	c.form = newForm(c.r.PostForm)
	return nil
}

// A field is what a template needs to draw one input.
type field struct{ Name, Label, Hint, Value, Error string }

// Field returns an input as it was submitted.
func (f form) Field(name, label, hint string) field {
	return field{name, label, hint, f.Get(name), f.errors[name]}
}

// Ticked reports whether a checkbox is.
func (f form) Ticked(name, value string) bool { return slices.Contains(f.Values[name], value) }

// fill gives a field the value that it starts with, unless it was submitted.
func (f form) fill(name, value string) {
	if !f.Has(name) {
		f.Set(name, value)
	}
}

// value is for a field of one line, without the spaces that a paste brings along.
func (f form) value(name string) string { return plaintext.Trim(f.Get(name)) }

// text undoes what a browser does to the line breaks of a text area.
func (f form) text(name string) string { return strings.ReplaceAll(f.Get(name), "\r\n", "\n") }

// duration reads a bare number as minutes.
func (f form) duration(name string) (time.Duration, error) {
	text := f.value(name)
	if text != "" && strings.Trim(text, "0123456789") == "" {
		text += "m"
	}
	span, err := duration.Parse(text)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument, "%v", err)
	}
	return span, nil
}

// count reads a blank as 0.
func (f form) count(name string) (int, error) {
	text := f.value(name)
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return 0, fault.New(fault.InvalidArgument, "%.40q is not a whole number", text)
	}
	return n, nil
}

func (f form) offset(name string) (uint64, error) {
	n, err := strconv.ParseUint(f.value(name), 10, 64)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument, "%.40q is not an offset", f.Get(name))
	}
	return n, nil
}

// blame returns the one of fields that a refusal is about, or "". The broker starts a
// refusal of a setting with its name.
func blame(err error, fields ...string) string {
	if name, _, _ := strings.Cut(err.Error(), " "); slices.Contains(fields, name) {
		return name
	}
	return ""
}

// page is the part of a list that the parameter asks for.
func (f form) page(param string) broker.Page {
	return broker.Page{After: f.Get(param), Limit: pageSize}
}

// A pager has the links under a list. Either may be "".
type pager struct{ First, Next string }

func (f form) pager(address, param, next string) (p pager) {
	if f.Get(param) != "" {
		p.First = with(address, param, "")
	}
	if next != "" {
		p.Next = with(address, param, next)
	}
	return p
}

// keep adds to an address those of the form's parameters that are named.
func (f form) keep(address string, names ...string) string {
	for _, name := range names {
		address = with(address, name, f.Get(name))
	}
	return address
}
