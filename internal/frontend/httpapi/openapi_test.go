package httpapi

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// These types read the document as a stranger would, without huma.

type document struct {
	Info       struct{ Version string }
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Summary, Description string
	Parameters           []struct{ Name, In, Description string }
	Responses            map[string]struct {
		Content map[string]struct{ Schema *schema }
	}
}

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 any
	Description, Pattern string
	Enum                 []any
	Items                *schema
	Required             []string
	Properties           map[string]*schema
}

var published = sync.OnceValue(func() (doc document) {
	text, err := describe("dev", (&api{}).routes())
	if err == nil {
		err = json.Unmarshal(text, &doc)
	}
	if err != nil {
		panic(err)
	}
	return doc
})

func (s *schema) check(value any) error {
	if s.Ref != "" {
		return published().Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")].check(value)
	}
	kind := "null"
	switch value := value.(type) {
	case bool:
		kind = "boolean"
	case float64:
		if kind = "number"; s.Type != kind && value == math.Trunc(value) {
			kind = "integer"
		}
	case string:
		kind = "string"
		if s.Pattern != "" && !regexp.MustCompile(s.Pattern).MatchString(value) {
			return fmt.Errorf("%q does not match %s", value, s.Pattern)
		}
	case []any:
		kind = "array"
		for _, item := range value {
			if err := s.Items.check(item); err != nil {
				return err
			}
		}
	case map[string]any:
		kind = "object"
		if err := s.checkFields(value); err != nil {
			return err
		}
	}
	if !strings.Contains(fmt.Sprint(s.Type), kind) || (s.Enum != nil && !slices.Contains(s.Enum, value)) {
		return fmt.Errorf("%.50v is not of the type %v %v", value, s.Type, s.Enum)
	}
	return nil
}

func (s *schema) checkFields(object map[string]any) error {
	if s.Properties == nil {
		return nil
	}
	for _, key := range s.Required {
		if _, present := object[key]; !present {
			return fmt.Errorf("%s is missing", key)
		}
	}
	for key, value := range object {
		if s.Properties[key] == nil {
			return fmt.Errorf("%s is not described", key)
		}
		if err := s.Properties[key].check(value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// checkDocumented holds a reply to what the document says of its route.
func (r *response) checkDocumented(pattern string) {
	r.t.Helper()
	if r.header.Get("X-Content-Type-Options") != "nosniff" {
		r.failf("want nosniff")
	}
	method, path, routed := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
	if !routed || strings.HasPrefix(r.what, http.MethodHead) {
		return
	}
	status := "default"
	if r.status < 400 {
		status = strconv.Itoa(r.status)
	}
	described, ok := published().Paths[path][strings.ToLower(method)].Responses[status]
	contentType, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
	shape := described.Content[contentType].Schema
	if !ok || (shape == nil) != (len(r.body) == 0) {
		r.failf("the document has no such reply of type %q", contentType)
	}
	if strings.HasSuffix(contentType, "json") {
		var value any
		err := json.Unmarshal(r.body, &value)
		if err == nil {
			err = shape.check(value)
		}
		if err != nil {
			r.failf("the reply belies the document: %v", err)
		}
	}
}

func TestDocumentDescribesEverything(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	doc := parse[document](r.get("/openapi.json"))
	if doc.Info.Version != "1.2.3" {
		t.Errorf("version %q", doc.Info.Version)
	}
	for _, route := range r.api.routes() {
		op := doc.Paths[route.path][strings.ToLower(route.method)]
		if op.Summary == "" || op.Description == "" || len(op.Responses) < 2 {
			t.Errorf("%s %s is not described: %+v", route.method, route.path, op)
		}
		path := route.path
		for _, param := range op.Parameters {
			if param.In == "path" && param.Description != "" {
				path = strings.Replace(path, "{"+param.Name+"}", "", 1)
			}
		}
		if strings.Contains(path, "{") {
			t.Errorf("%s has a parameter that is not described", path)
		}
	}
	for name, shape := range doc.Components.Schemas {
		if len(shape.Properties) == 0 || strings.HasPrefix(name, "Setting") {
			t.Errorf("the schema %s shows a Go type rather than its JSON; it needs an alias", name)
		}
		for key, field := range shape.Properties {
			if field.Description == "" {
				t.Errorf("%s.%s has no description", name, key)
			}
		}
	}
}

func TestDocumentAllowsNullOnlyWhereItIsMeant(t *testing.T) {
	t.Parallel()
	for field, want := range map[string]string{
		"GroupPatch.backoff":  "[array null]",
		"TopicPatch.type":     "[string null]",
		"GroupPatch.lanes":    "[array null]",
		"RulePatch.percent":   "[number null]",
		"Send.priority":       "integer",
		"Topic.max_mailboxes": "[integer null]",
		"TopicList.next":      "[string null]",
		"TopicList.topics":    "array",
		"Message.boundary":    "integer",
	} {
		name, key, _ := strings.Cut(field, ".")
		if got := fmt.Sprint(published().Components.Schemas[name].Properties[key].Type); got != want {
			t.Errorf("%s has the type %s, want %s", field, got, want)
		}
	}
}
