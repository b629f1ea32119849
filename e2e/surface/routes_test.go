package surface

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/cubbytest"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       any    // a name, or a list of them
	Items      *schema
	Properties map[string]schema
	Required   []string
	Enum       []any
}

func (s schema) String() string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Items != nil:
		return fmt.Sprint(s.Type, " of ", s.Items)
	case s.Type == nil:
		return "any"
	default:
		return fmt.Sprint(s.Type)
	}
}

type body struct {
	Content map[string]struct{ Schema schema }
}

type operation struct {
	OperationID string
	Parameters  []struct{ Name, In string }
	RequestBody body
	Responses   map[string]body
}

// listRoutes reads the OpenAPI document of a running broker.
func listRoutes(t *testing.T, l *listing) {
	resp, err := http.Get(cubbytest.Start(t).HTTP + "/openapi.json")
	must(t, err)
	defer resp.Body.Close()
	var document struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]schema }
	}
	must(t, json.NewDecoder(resp.Body).Decode(&document))

	for address, operations := range document.Paths {
		for method, op := range operations {
			listOperation(l, "http "+address+" "+strings.ToUpper(method), op)
		}
	}
	for name, object := range document.Components.Schemas {
		for key, field := range object.Properties {
			presence := "optional"
			if slices.Contains(object.Required, key) {
				presence = "always"
			}
			l.add("json", name+"."+key, field.String(), presence)
			for _, value := range field.Enum {
				l.add("json", name+"."+key, "may be", fmt.Sprint(value))
			}
		}
	}
}

func listOperation(l *listing, route string, op operation) {
	l.add(route, "is", op.OperationID)
	for _, param := range op.Parameters {
		if param.In != "path" {
			l.add(route, param.In, param.Name)
		}
	}
	for _, content := range op.RequestBody.Content {
		l.add(route, "takes", content.Schema.String())
	}
	delete(op.Responses, "default") // a problem, on every route
	for status, reply := range op.Responses {
		if len(reply.Content) == 0 {
			l.add(route, "answers", status)
		}
		for kind, content := range reply.Content {
			l.add(route, "answers", status, kind, content.Schema.String())
		}
	}
}
