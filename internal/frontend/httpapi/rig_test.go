package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// The topic, mailbox and group that most tests use.
const (
	chat   = "/v1/topics/chat"
	alice  = chat + "/mailboxes/alice"
	agents = chat + "/groups/agents"
)

// patience bounds every wait. It is only ever used up by a failing test.
const patience = 30 * time.Second

// A rig is the API on a real broker and store, over a disk that can fail. Every
// reply that passes through it is held to the OpenAPI document.
type rig struct {
	t       *testing.T
	options Options
	limits  limits
	disk    *storetest.Disk
	// pebbleFS, if set, takes the place of disk.
	pebbleFS *vfs.MemFS
	// direct calls the API with no server, whose sockets would keep fake time from moving.
	direct     bool
	rootSecret string

	store  *pebblestore.Store
	broker *broker.Broker
	api    *api
	server *httptest.Server // nil if direct
}

func newRig(t *testing.T, adjust ...func(*rig)) *rig {
	t.Helper()
	r := &rig{t: t, options: Options{Version: "1.2.3"}, limits: defaultLimits, disk: storetest.NewDisk()}
	for _, change := range adjust {
		change(r)
	}
	r.start()
	t.Cleanup(r.stop)
	return r
}

// inFakeTime runs a test in which sleeping and waiting take no real time.
func inFakeTime(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, func(r *rig) { r.direct = true })) })
}

func (r *rig) start() {
	r.t.Helper()
	var err error
	var fs vfs.FS = r.disk
	if r.pebbleFS != nil {
		r.pebbleFS.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: storetest.Capacity, AvailBytes: storetest.Capacity})
		fs = r.pebbleFS
	}
	if r.store, err = pebblestore.Open("data", pebblestore.Options{FS: fs, Shards: 2}); err != nil {
		r.t.Fatal(err)
	}
	if r.broker, err = broker.Open(r.t.Context(), r.store, broker.Options{AutoCreate: true, RootSecret: r.rootSecret}); err != nil {
		r.t.Fatal(err)
	}
	r.api = newAPI(r.broker, r.options, r.limits)
	if !r.direct {
		r.server = httptest.NewServer(r.api)
		r.server.Client().Timeout = patience
	}
}

func (r *rig) stop() {
	r.broker.Drain()
	if !r.direct {
		r.server.Close()
	}
	// Closing may fail on a disk that a test has broken.
	_ = r.broker.Close()
	_ = r.store.Close()
}

// powerCut restarts the broker on what had been synced.
func (r *rig) powerCut() {
	r.t.Helper()
	if r.pebbleFS != nil {
		r.pebbleFS = r.pebbleFS.CrashClone(vfs.CrashCloneCfg{})
	} else {
		r.disk = r.disk.Crash()
	}
	r.stop() // it writes only to the disk that it had
	r.start()
}

// onPebbleFS starts the broker afresh on Pebble's own crashable file system.
func (r *rig) onPebbleFS() {
	r.stop()
	r.pebbleFS = vfs.NewCrashableMem()
	r.start()
}

// request builds a request as curl -d would. Headers alternate name and value.
func (r *rig) request(method, path string, body io.Reader, headers ...string) *http.Request {
	r.t.Helper()
	base := "http://localhost"
	if !r.direct {
		base = r.server.URL
	}
	req, err := http.NewRequestWithContext(r.t.Context(), method, base+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	return req
}

func (r *rig) exchange(req *http.Request) (*http.Response, error) {
	if !r.direct {
		return r.server.Client().Do(req)
	}
	recorder := httptest.NewRecorder()
	r.api.ServeHTTP(recorder, req)
	return recorder.Result(), nil
}

func (r *rig) roundTrip(req *http.Request) *response {
	r.t.Helper()
	res, err := r.exchange(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	got := &response{t: r.t, what: fmt.Sprintf("%s %.100s", req.Method, req.URL.RequestURI()), status: res.StatusCode, header: res.Header, body: body}
	_, pattern := r.api.mux.Handler(keepEscapes(req))
	got.checkDocumented(pattern)
	return got
}

func (r *rig) do(method, path, body string, headers ...string) *response {
	r.t.Helper()
	return r.roundTrip(r.request(method, path, strings.NewReader(body), headers...))
}

func (r *rig) get(path string, headers ...string) *response {
	r.t.Helper()
	return r.do(http.MethodGet, path, "", headers...)
}

func (r *rig) post(path, body string, headers ...string) *response {
	r.t.Helper()
	return r.do(http.MethodPost, path, body, headers...)
}

func (r *rig) put(path, body string) *response {
	r.t.Helper()
	return r.do(http.MethodPut, path, body)
}

func (r *rig) delete(path string) *response {
	r.t.Helper()
	return r.do(http.MethodDelete, path, "")
}

// send sends each body to a mailbox of chat, with the body as its id.
func (r *rig) send(name string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.post(chat+"/mailboxes/"+name+"/messages", fmt.Sprintf(`{"id":%q,"body":%[1]q}`, body)).has(`{"duplicate":false}`)
	}
}

// receive asks the group agents for messages, and demands these bodies.
func (r *rig) receive(request string, bodies ...string) []wire.Delivery {
	r.t.Helper()
	res := r.post(agents+"/receive", request)
	deliveries := parse[wire.Received](res).Messages
	got := convertAll(deliveries, func(d wire.Delivery) string { return string(d.Bytes()) })
	if fmt.Sprint(got) != fmt.Sprint(bodies) {
		r.t.Fatalf("receive %s: got %.300s, want the bodies %q", request, res.body, bodies)
	}
	return deliveries
}

// settle posts a delivery's receipt to a verb, together with any other fields.
func (r *rig) settle(verb string, delivery wire.Delivery, fields ...string) *response {
	r.t.Helper()
	fields = append(fields, fmt.Sprintf(`"receipts":[%q]`, delivery.Receipt))
	return r.post(agents+"/"+verb, "{"+strings.Join(fields, ",")+"}")
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type response struct {
	t      *testing.T
	what   string
	status int
	header http.Header
	body   []byte
}

func (r *response) failf(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s: %s; got %d %.1000s", r.what, fmt.Sprintf(format, args...), r.status, r.body)
}

func (r *response) is(status int) *response {
	r.t.Helper()
	if r.status != status {
		r.failf("want status %d", status)
	}
	return r
}

// has demands a success whose JSON includes want.
func (r *response) has(want string) *response {
	r.t.Helper()
	var wanted any
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		r.t.Fatal(err)
	}
	if !includes(parse[any](r), wanted) {
		r.failf("want %s", want)
	}
	return r
}

// lacks demands a success with none of these fields, at any depth.
func (r *response) lacks(fields ...string) *response {
	r.t.Helper()
	for _, field := range fields {
		if strings.Contains(string(r.is(200).body), `"`+field+`":`) {
			r.failf("want no %s", field)
		}
	}
	return r
}

// equals demands exactly this text.
func (r *response) equals(want string) {
	r.t.Helper()
	if strings.TrimSpace(string(r.body)) != want {
		r.failf("want exactly %s", want)
	}
}

// refused demands a short problem whose detail has each of the phrases.
func (r *response) refused(status int, code fault.Code, phrases ...string) wire.Problem {
	r.t.Helper()
	var problem wire.Problem
	err := json.Unmarshal(r.body, &problem)
	if err != nil || r.status != status || problem.Status != status || problem.Code != code || problem.Detail == "" ||
		r.header.Get("Content-Type") != wire.ProblemType || len(r.body) > 2048 {
		r.failf("want a short problem with %d %s", status, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(problem.Detail, phrase) {
			r.failf("want the detail to say %s", phrase)
		}
	}
	return problem
}

func parse[T any](r *response) (value T) {
	r.t.Helper()
	if err := json.Unmarshal(r.body, &value); err != nil || r.status/100 != 2 {
		r.failf("want success with a %T (%v)", value, err)
	}
	return value
}

// includes lets an object have more fields than wanted, but not a list more items.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, value := range want {
			if field, present := object[key]; !present || !includes(field, value) {
				return false
			}
		}
		return ok
	case []any:
		list, ok := got.([]any)
		if !ok || len(list) != len(want) {
			return false
		}
		for i := range want {
			if !includes(list[i], want[i]) {
				return false
			}
		}
		return true
	default:
		return reflect.DeepEqual(got, want)
	}
}
