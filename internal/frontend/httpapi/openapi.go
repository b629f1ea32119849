package httpapi

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) serveOpenAPI(c *call) error {
	document, err := a.openAPI()
	if err == nil {
		c.writeWhole(jsonType, document)
	}
	return err
}

// describe returns the OpenAPI document of routes.
func describe(version string, routes []route) ([]byte, error) {
	schemas := newSchemas()
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title:   "Cubby",
			Version: version,
			Description: "Durable ordered mailboxes with supersede. A request body is a JSON object of at most 16 MiB, " +
				"whatever its content type. Every refusal is an RFC 9457 problem with a stable code.",
			License: &huma.License{Name: "Apache-2.0", Identifier: "Apache-2.0"},
		},
		Components: &huma.Components{Schemas: schemas.Registry, SecuritySchemes: map[string]*huma.SecurityScheme{
			"key":   {Type: "http", Scheme: "basic", Description: "A key's id and secret. An open broker needs none."},
			"token": {Type: "http", Scheme: "bearer", Description: "From POST /v1/tokens."},
			"query": {Type: "apiKey", In: "query", Name: tokenParam, Description: "A token, for an EventSource."},
		}},
	}
	for _, route := range routes {
		document.AddOperation(schemas.operation(route))
	}
	schemas.refine()
	return json.MarshalIndent(document, "", "  ")
}

var pathParams = []param{
	newParam[string]("topic", "A topic: 3 to 127 letters, digits, - and _. %DLQ% and a group's name is the topic of its dead letters."),
	newParam[string]("mailbox", "A mailbox: 1 to 128 letters, digits and _ - . : @ = ~, but not dots alone. On a FIFO topic, any text."),
	newParam[string]("group", "A group of the topic."),
	newParam[string]("lane", "A lane of the group: 1 to 64 letters, digits, - and _."),
	newParam[string]("name", "A consumer of the group."),
	newParam[string]("id", "A key."),
	newParam[uint64]("offset", "A message's place in the mailbox."),
}

type schemas struct{ huma.Registry }

func newSchemas() schemas {
	s := schemas{huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)}
	alias[wire.Duration, durationSchema](s)
	alias[wire.Position, positionSchema](s)
	alias[wire.Setting[bool], orNull[bool]](s)
	alias[wire.Setting[int], orNull[int]](s)
	alias[wire.Setting[int64], orNull[int64]](s)
	alias[wire.Setting[float64], orNull[float64]](s)
	alias[wire.Setting[string], orNull[string]](s)
	alias[wire.Setting[wire.Duration], orNull[wire.Duration]](s)
	alias[wire.Setting[[]wire.Duration], orNull[[]wire.Duration]](s)
	alias[wire.Setting[[]wire.Grant], orNull[[]wire.Grant]](s)
	alias[wire.Setting[[]wire.RulePatch], orNull[[]wire.RulePatch]](s)
	return s
}

func alias[Wire any, Described huma.SchemaProvider](s schemas) {
	s.RegisterTypeAlias(reflect.TypeFor[Wire](), reflect.TypeFor[Described]())
}

func (s schemas) of(t reflect.Type) *huma.Schema { return s.Schema(t, true, "") }

func (s schemas) operation(r route) *huma.Operation {
	op := &huma.Operation{
		Method:      r.method,
		Path:        r.path,
		OperationID: r.id,
		Tags:        []string{r.tag},
		Summary:     r.summary,
		Description: r.doc,
		Responses:   s.responses(r),
	}
	if !r.public {
		op.Security = []map[string][]string{{"key": {}}, {"token": {}}, {"query": {}}}
	}
	inPath := slices.DeleteFunc(slices.Clone(pathParams), func(p param) bool { return !strings.Contains(r.path, "{"+p.name+"}") })
	op.Parameters = slices.Concat(s.params("path", inPath), s.params("query", r.query), s.params("header", r.headers))
	if r.action.request != nil {
		op.RequestBody = &huma.RequestBody{Required: r.action.needsBody, Content: content(jsonType, s.of(r.action.request))}
	}
	return op
}

func (s schemas) params(in string, params []param) []*huma.Param {
	return convertAll(params, func(p param) *huma.Param {
		return &huma.Param{Name: p.name, In: in, Required: in == "path", Description: p.doc, Schema: s.of(p.kind)}
	})
}

func (s schemas) responses(r route) map[string]*huma.Response {
	responses := map[string]*huma.Response{"default": {
		Description: "Refused: 400 bad input, 401 no valid key, 403 no right, or a foreign page or host, 404 not found, 409 a conflict, " +
			"413 too large, 429 a quota or overload, 503 storage or a shard is unavailable.",
		Content: content(wire.ProblemType, s.of(reflect.TypeFor[wire.Problem]())),
	}}
	var body *huma.Schema
	switch {
	case r.action.contentType == "":
		responses["204"] = &huma.Response{Description: "Done."}
		return responses
	case r.action.reply != nil:
		body = s.of(r.action.reply)
	case r.action.contentType == jsonType:
		body = &huma.Schema{Type: huma.TypeObject}
	default:
		body = &huma.Schema{Type: huma.TypeString}
	}
	responses["200"] = &huma.Response{Description: "Done.", Content: content(r.action.contentType, body)}
	if r.id == "createKey" {
		responses = map[string]*huma.Response{"default": responses["default"], "201": responses["200"]}
	} else if r.method == http.MethodPut && r.path != keyPath {
		responses["201"] = &huma.Response{Description: "Created.", Content: responses["200"].Content}
	}
	return responses
}

func content(contentType string, schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: schema}}
}

// refine corrects what huma infers from Go types: here an empty list is never
// null, an absent field is left out, and so are all fields of a nil embedded struct.
func (s schemas) refine() {
	for name, schema := range s.Map() {
		for _, field := range reflect.VisibleFields(s.TypeFromRef("#/components/schemas/" + name)) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case field.Anonymous && field.Type.Kind() == reflect.Pointer:
				optional := jsonNames(field.Type.Elem())
				schema.Required = slices.DeleteFunc(schema.Required, func(key string) bool { return slices.Contains(optional, key) })
			case field.Type.Kind() == reflect.Slice, field.Type.Kind() == reflect.Pointer && options != "":
				schema.Properties[key].Nullable = false
			}
		}
	}
}

type durationSchema struct{}

// Schema describes a [wire.Duration].
func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Type:     huma.TypeString,
		Pattern:  `^(0|([0-9.]+(d|h|m|s|ms|us|µs|ns))+)$`,
		Examples: []any{"30s"},
	}
}

type positionSchema struct{}

// Schema describes a [wire.Position].
func (positionSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Description: "oldest, end, an offset, last:N or an RFC 3339 time."},
		{Type: huma.TypeInteger, Description: "An offset.", Minimum: new(0.0)},
	}}
}

type orNull[T any] struct{}

// Schema describes a [wire.Setting].
func (orNull[T]) Schema(registry huma.Registry) *huma.Schema {
	schema := registry.Schema(reflect.TypeFor[T](), true, "")
	schema.Nullable = true
	return schema
}
