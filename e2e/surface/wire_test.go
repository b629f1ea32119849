package surface

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/cubbymq/cubby/cubbytest"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// listCalls reads the native schema, which is compiled into every program that has the Go client.
func listCalls(l *listing) {
	file := cubbypb.File_cubby_v1_cubby_proto
	for i := range file.Services().Len() {
		calls := file.Services().Get(i).Methods()
		for j := range calls.Len() {
			call := calls.Get(j)
			l.add("rpc", string(call.FullName()), fmt.Sprintf("takes %s (stream %t), returns %s (stream %t)",
				call.Input().Name(), call.IsStreamingClient(), call.Output().Name(), call.IsStreamingServer()))
		}
	}
	listTypes(l, file.Messages(), file.Enums())
}

func listTypes(l *listing, messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for i := range enums.Len() {
		values := enums.Get(i).Values()
		for j := range values.Len() {
			l.add("rpc", string(values.Get(j).FullName()), fmt.Sprint("= ", values.Get(j).Number()))
		}
	}
	for i := range messages.Len() {
		message := messages.Get(i)
		for j := range message.Fields().Len() {
			field := message.Fields().Get(j)
			kind := field.Kind().String()
			if field.Message() != nil {
				kind = string(field.Message().Name())
			}
			l.add("rpc", string(field.FullName()), fmt.Sprint("= ", field.Number()), field.Cardinality().String(), kind)
		}
		listTypes(l, message.Messages(), message.Enums())
	}
}

// listMetrics scrapes a broker that has one of everything that gets a series.
func listMetrics(t *testing.T, l *listing) {
	base := cubbytest.Start(t).HTTP
	call := func(method, path, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), method, base+path, strings.NewReader(body))
		must(t, err)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		must(t, err)
		return string(text)
	}
	call(http.MethodGet, "/v1/topics/missing", "")
	call(http.MethodPut, "/v1/topics/chat", "{}")
	call(http.MethodPut, "/v1/topics/chat/groups/agents", `{"lanes":[{"name":"canary","percent":5}]}`)
	for line := range strings.Lines(call(http.MethodGet, "/metrics", "")) {
		if strings.HasPrefix(line, "# TYPE cubby_") {
			l.add("metric", strings.TrimPrefix(line, "# TYPE"))
		}
	}
}
