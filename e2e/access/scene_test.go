package access

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cubbymq/cubby/e2e/harness"
)

const (
	// patience is only ever used up by a test that fails.
	patience   = 60 * time.Second
	rootSecret = harness.RootSecret

	// mailbox is the one that every row aims at, and private is in the body of each of its messages.
	mailbox = "alice"
	private = "PRIVATE"
	// No request has these names, so an answer has one only if it was looked up.
	hidden        = "HIDDEN"
	hiddenTopic   = hidden + "-topic"
	hiddenMailbox = hidden + "-mailbox"
	hiddenGroup   = hidden + "-group"
	hiddenKey     = hidden + "-key"

	topicPath   = "/v1/topics/{topic}"
	mailboxPath = topicPath + "/mailboxes/{mailbox}"
	groupPath   = topicPath + "/groups/{group}"
	lanePath    = groupPath + "/lanes/{lane}"
	keyPath     = "/v1/keys/{id}"
)

// A caller has a key and its secret, or a token, or neither.
type caller struct{ key, secret, token string }

var root = caller{key: "root", secret: rootSecret}

// A world is the broker that all rows share, and the callers that they all try.
type world struct {
	broker *harness.Broker
	http   *http.Client
	grpc   *grpc.ClientConn
	// strangers could do anything, if only their credentials worked.
	strangers map[string]caller
	outsider  caller
	instance  string

	mu      sync.Mutex
	secrets []string
}

// newWorld starts a broker. With oneNode, all calls go to the same node of a cluster.
func newWorld(t *testing.T, oneNode bool) *world {
	w := &world{broker: harness.StartWith(t, harness.Options{RootSecret: rootSecret, Flags: []string{"--shards=2"}}), secrets: []string{rootSecret}}
	if oneNode {
		w.broker = harness.Of(w.broker.Node())
	}
	w.http = &http.Client{
		Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 32},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var err error
	w.grpc, err = grpc.NewClient(w.broker.GRPC(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	w.blank(t).ok(err)
	t.Cleanup(func() { w.grpc.Close() })
	return w
}

// populate makes the callers that all rows try, and what none of them may see.
func (w *world) populate(t *testing.T) {
	s := w.blank(t)
	mighty, revoked, rotated := s.newKey("mighty", everything...), s.newKey("revoked", everything...), s.newKey("rotated", everything...)
	expired := s.mint(mighty, "1s", everything...)
	// One token's claims, and another's signature.
	strong, weak := s.mint(mighty, "1h", everything...).token, s.mint(mighty, "1h", elsewhere...).token
	forged := strong[:strings.LastIndex(strong, ".")] + weak[strings.LastIndex(weak, "."):]
	w.outsider = s.newKey("outsider", elsewhere...)
	w.strangers = map[string]caller{
		"no key": {}, "a wrong secret": {key: mighty.key, secret: w.outsider.secret}, "a revoked key": revoked, "a replaced secret": rotated,
		"an expired token": expired, "a forged token": {token: forged}, "a revoked key's token": s.mint(revoked, "1h", everything...),
	}
	s.must("DELETE /v1/keys/revoked", "")
	s.must("POST /v1/keys/rotated/rotate", `{"overlap":"0s"}`)
	w.instance = field(s.must("GET /v1/cluster", ""), "instance")
	s.newKey(hiddenKey, everything...)
	s.must("POST /v1/topics/"+hiddenTopic+"/mailboxes/{mailbox}/messages", `{"body":"`+hiddenTopic+`"}`)
	time.Sleep(time.Second) // the expired token's whole life
}

// A stage is how a scene is set. Any but these is the type of a topic that has one message.
type stage string

const (
	// leased has a lite topic whose consumer holds a message of the mailbox, after rejecting one.
	leased stage = ""
	// queued is the same, but the message waits.
	queued stage = "queued"
	// absent has no topic.
	absent stage = "absent"
	// ordinary has a retained MQTT message, and the victim's connection.
	ordinary stage = "ordinary"
)

// A scene is one row's own topic, group and keys.
type scene struct {
	*testing.T
	*world
	row          row
	topic, group string
	// offset is that of the dead letter.
	receipt, handle, offset string
	clientID                string // for MQTT
	// victim is the key that rows manage, and device its MQTT connection.
	victim caller
	device *mqttClient
}

// blank returns a scene with nothing in it.
func (w *world) blank(t *testing.T) *scene { return &scene{T: t, world: w} }

func (w *world) newScene(t *testing.T, number int, r row) *scene {
	s := &scene{T: t, world: w, row: r, topic: fmt.Sprintf("row%03d", number), group: fmt.Sprintf("agents%03d", number)}
	s.clientID, s.victim.secret = s.topic, rootSecret
	if r.needs.extent == everyTopic || r.stage == ordinary {
		s.victim = s.newKey(s.fill("{id}"), grant{MQTT: s.topic + "/#", Rights: admin})
	}
	switch r.stage {
	case absent:
	case ordinary:
		s.setOrdinary()
	case leased, queued:
		s.setLite()
	default:
		s.must("PUT "+topicPath, `{"type":"`+string(r.stage)+`"}`)
		s.must("PUT "+groupPath, "")
		option := map[stage]string{"delay": `,"delay":"1h"`, "transaction": `,"transaction":true`}[r.stage]
		s.handle = field(s.must("POST "+topicPath+"/messages", `{"body":"`+private+`"`+option+`}`), "handle")
	}
	return s
}

func (s *scene) setLite() {
	s.offset = field(s.must("POST "+topicPath+"/messages", `{"messages":[
		{"mailbox":"{mailbox}","body":"`+private+` and dead"}, {"mailbox":"{mailbox}","body":"`+private+`"},
		{"mailbox":"`+hiddenMailbox+`","body":"`+hiddenMailbox+`"}]}`), "offset")
	s.must("PUT "+groupPath, `{"lease":"1h","lanes":[{"name":"{lane}","match":"never = 1"}]}`)
	receive := func(group, consumer, name string) string {
		return field(s.must("POST "+topicPath+"/groups/"+group+"/receive", `{"consumer":"`+consumer+`","mailboxes":["`+name+`"],"lease":"1h","wait":"30s"}`), "receipt")
	}
	receive(hiddenGroup, hiddenGroup, mailbox)
	s.must("POST "+groupPath+"/reject", `{"receipts":["`+receive(s.group, "", hiddenMailbox)+`","`+receive(s.group, "", mailbox)+`"]}`)
	if s.row.stage == leased {
		s.receipt = receive(s.group, "{name}", mailbox)
	}
}

// empty removes all that rows aim at. It leaves the topic, if the stage has one, and a new group.
func (s *scene) empty() {
	for _, path := range []string{groupPath, mailboxPath, keyPath} {
		s.asRoot("DELETE "+path, "")
	}
	if s.row.stage == absent {
		s.asRoot("DELETE "+topicPath+"?force=true", "")
	}
	s.asRoot("PUT "+groupPath, "")
	if s.handle != "" {
		s.asRoot("POST "+topicPath+map[stage]string{"delay": "/recall", "transaction": "/rollback"}[s.row.stage], `{"handle":"{handle}"}`)
	}
	if s.row.stage == ordinary {
		s.retain("")
	}
}

// fill replaces the placeholders, which include those of the routes.
func (s *scene) fill(text string) string {
	return strings.NewReplacer(
		"{topic}", s.topic, "{mailbox}", mailbox, "{group}", s.group, "{lane}", "canary", "{name}", "worker", "{offset}", s.offset,
		"{id}", s.topic+"-victim", "{key}", s.topic+"-victim", "{receipt}", s.receipt, "{receipt size}", strconv.Itoa(len(s.receipt)), "{handle}", s.handle,
		"{next}", s.next(), "{instance}", s.instance, "{file}", "icon.svg",
	).Replace(text)
}

// restless matches the figures that move by themselves, or when an intruder joins a group within its grants.
var restless = regexp.MustCompile(`"(oldest_ready_age|ready_mailboxes|waiting|unsorted|vacant|consumers|lane)":("[^"]*"|\w+),?` +
	`|\{"name":"[^"]*/[^}]*"wildcard":false,"subscriptions":0,"in_flight":0[^}]*\},?`)

// snapshot returns all that root can see of the scene.
func (s *scene) snapshot() (state []string) {
	for _, path := range []string{
		topicPath, topicPath + "/mailboxes", topicPath + "/held", topicPath + "/groups", mailboxPath, mailboxPath + "/messages",
		groupPath + "/consumers", groupPath + "/dead", keyPath, keyPath + "-new",
	} {
		state = append(state, path+" "+restless.ReplaceAllString(s.asRoot("GET "+path, "").text, ""))
	}
	if s.row.stage == ordinary {
		state = append(state, s.ordinaryState())
	}
	return state
}

func (s *scene) asRoot(request, body string) answer { return s.call(root, request, body) }

// must makes a request as root, which has to work.
func (s *scene) must(request, body string) string {
	s.Helper()
	return s.mustAs(root, request, body)
}

func (s *scene) mustAs(c caller, request, body string) string {
	s.Helper()
	got := s.call(c, request, body)
	if got.verdict != served {
		s.Fatalf("%s: %s", request, got.text)
	}
	return got.text
}

func (s *scene) newKey(id string, grants ...grant) caller {
	s.Helper()
	return caller{key: id, secret: s.keep(field(s.must("POST /v1/keys", `{"id":"`+id+`","grants":`+s.encode(grants)+`}`), "secret"))}
}

func (s *scene) mint(by caller, ttl string, grants ...grant) caller {
	s.Helper()
	return caller{token: s.keep(field(s.mustAs(by, "POST /v1/tokens", `{"ttl":"`+ttl+`","grants":`+s.encode(grants)+`}`), "token"))}
}

// keep notes a secret, which must never be logged.
func (w *world) keep(secret string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.secrets = append(w.secrets, secret)
	return secret
}

func (s *scene) encode(grants []grant) string {
	text, err := json.Marshal(grants)
	s.ok(err)
	return string(text)
}

func (s *scene) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// field returns the first value of that name in some JSON, or "".
func field(text, name string) string {
	_, rest, _ := strings.Cut(text, `"`+name+`":`)
	rest = strings.TrimPrefix(rest, `"`)
	return rest[:max(strings.IndexAny(rest, `",}`), 0)]
}
