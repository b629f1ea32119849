package access

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/cubbymq/cubby/internal/frontend/console"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
	"github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// A row is one way to try one operation. Its texts may have the placeholders of [scene.fill].
type row struct {
	op    operation
	needs need
	// as tells apart the rows of one operation.
	as    string
	stage stage
	// shows is what a success has in its answer. A row without it must change the scene instead,
	// unless it is inert, and then it must not.
	shows string
	inert bool
	// redraws is the page that a refused form comes back with, for a caller that may see that.
	redraws string
}

// An operation is a request, and the name of the route or RPC that it covers.
type operation struct {
	name string
	try  func(*scene, caller) answer
}

type verdict string

const (
	served          verdict = "served"
	unauthenticated verdict = "unauthenticated"
	forbidden       verdict = "forbidden"
	failed          verdict = "failed"
)

// An answer has as its text all that the caller was told.
type answer struct {
	verdict verdict
	text    string
}

// after tries first and then op, whatever came of first. Its verdict is the first refusal.
func (op operation) after(first operation) operation {
	return operation{op.name, func(s *scene, c caller) answer {
		a, b := first.try(s, c), op.try(s, c)
		if a.text += b.text; a.verdict == served {
			a.verdict = b.verdict
		}
		return a
	}}
}

func TestEveryOperation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false)
	w.populate(t)
	rows := slices.Concat(httpRows, nativeRows, rocketMQRows, mqttRows(), consoleRows, turnRows)

	t.Run("has a row", func(t *testing.T) {
		for _, name := range w.operations(t) {
			if !slices.ContainsFunc(rows, func(r row) bool { return r.op.name == name }) {
				t.Errorf("%s is missing from the table", name)
			}
		}
	})

	t.Run("conditions", func(t *testing.T) { w.tryConditions(t, len(rows)) })

	// Rows mostly wait, for a sync or a transaction's check, so more run at once than t.Parallel allows.
	var running sync.WaitGroup
	slots := make(chan struct{}, 16)
	for i, r := range rows {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			name := strings.NewReplacer("/v1/topics/{topic}", "T", "/", "_").Replace(strings.TrimSpace(r.op.name + " " + r.as))
			t.Run(name, func(t *testing.T) { w.newScene(t, i, r).play() })
		})
	}
	running.Wait()

	log := w.broker.Log()
	for _, secret := range w.secrets {
		if strings.Contains(log, secret) {
			t.Fatalf("the log has the secret or token %s", secret)
		}
	}
}

// operations lists what the broker says that it serves.
func (w *world) operations(t *testing.T) (names []string) {
	var document struct{ Paths map[string]map[string]any }
	if err := json.Unmarshal([]byte(w.blank(t).must("GET /openapi.json", "")), &document); err != nil || len(document.Paths) == 0 {
		t.Fatal("the OpenAPI document has no paths:", err)
	}
	for path, methods := range document.Paths {
		for method := range methods {
			names = append(names, strings.ToUpper(method)+" "+path)
		}
	}
	for _, route := range console.Routes() {
		names = append(names, route.Method+" "+route.Pattern)
	}
	for _, service := range []grpc.ServiceDesc{cubbypb.Broker_ServiceDesc, rocketmqpb.MessagingService_ServiceDesc} {
		for _, method := range service.Methods {
			names = append(names, service.ServiceName+"/"+method.MethodName)
		}
		for _, stream := range service.Streams {
			names = append(names, service.ServiceName+"/"+stream.StreamName)
		}
	}
	return names
}

// An intruder is a caller that must get nothing out of a row.
type intruder struct {
	caller
	want verdict
	// isInsider says that it has a grant on the scene's topic, and so may know whether that exists.
	isInsider bool
}

func (s *scene) intruders() map[string]intruder {
	intruders, extent := map[string]intruder{}, s.row.needs.extent
	for who, c := range s.strangers {
		if intruders[who] = (intruder{c, unauthenticated, false}); extent == nothing {
			intruders[who] = intruder{c, served, false}
		}
	}
	if intruders["a key for another topic"] = (intruder{s.outsider, forbidden, false}); extent <= someKey {
		intruders["a key for another topic"] = intruder{s.outsider, served, false}
	}
	for wrong, grants := range s.nearMisses() {
		id := s.topic + "-" + strings.ReplaceAll(wrong, " ", "-")
		intruders["a key for "+wrong] = intruder{s.newKey(id, grants...), forbidden, true}
		intruders["root's token for "+wrong] = intruder{s.mint(root, "1h", grants...), forbidden, true}
	}
	return intruders
}

func (s *scene) play() {
	intruders, owner := s.intruders(), s.newKey(s.topic+"-least", s.least())
	before, told := s.snapshot(), map[string]answer{}
	for who, i := range intruders {
		if told[who] = s.row.op.try(s, i.caller); told[who].verdict != i.want {
			s.Errorf("%s: got %s, want %s: %.600s", who, told[who].verdict, i.want, told[who].text)
		}
		markers := []string{hiddenTopic, hiddenMailbox, hiddenGroup, hiddenKey, private}
		if s.row.redraws != "" {
			if own := page(s.row.redraws, "").try(s, i.caller); own.verdict == served {
				markers = slices.DeleteFunc(markers, func(marker string) bool { return strings.Contains(own.text, marker) })
				delete(intruders, who) // it may know what there is
			}
		}
		s.wantUnseen(who, told[who], append(markers, cmp.Or(i.secret, i.token, rootSecret))...)
	}
	s.wantUnchanged("the intruders", before)
	s.wantServed(owner, before)

	again := func(without string) {
		for who, i := range intruders {
			if got := s.row.op.try(s, i.caller); steady(got) != steady(told[who]) {
				s.Errorf("%s can tell that there is no %s:\n%.600v\n%.600v", who, without, told[who], got)
			}
		}
	}
	s.empty()
	again("mailbox, consumer, lane or key")
	s.asRoot("DELETE "+topicPath+"?force=true", "")
	maps.DeleteFunc(intruders, func(_ string, i intruder) bool { return i.isInsider })
	again("topic")
}

var fleeting = regexp.MustCompile(`"(token|expires_at)":"[^"]*"`)

// steady leaves out what differs each time.
func steady(a answer) answer { return answer{a.verdict, fleeting.ReplaceAllString(a.text, "")} }

func (s *scene) wantServed(owner caller, before []string) {
	got := s.row.op.try(s, owner)
	if got.verdict != served || !strings.Contains(got.text, s.fill(s.row.shows)) {
		s.Fatalf("the least grant, %+v: got %s, want it served with %q: %.600s", s.least(), got.verdict, s.fill(s.row.shows), got.text)
	}
	s.wantUnseen("the least grant", got, append(s.row.needs.unseen(), rootSecret, owner.secret, s.victim.secret)...)
	if s.row.inert {
		s.wantUnchanged("the least grant", before)
	}
	for deadline := time.Now().Add(patience); s.row.shows == "" && !s.row.inert && slices.Equal(s.snapshot(), before); {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
			s.Fatal("the snapshot misses what the operation changes, so it proves nothing of the refusals")
		}
	}
}

func (s *scene) wantUnseen(who string, a answer, markers ...string) {
	for _, marker := range markers {

		if at := strings.Index(a.text, marker); at >= 0 {
			s.Errorf("%s was shown %s: …%.300s", who, marker, a.text[max(0, at-100):])
		}
	}
}

func (s *scene) wantUnchanged(by string, before []string) {
	for i, now := range s.snapshot() {
		if now != before[i] {
			s.Errorf("%s made a change:\n%s\n%s", by, before[i], now)
		}
	}
}
