package mqtt

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	pumpName   = "$cubby/devices/pump"
	pumpFilter = "$share/workers/" + pumpName
	anyDevice  = "$share/workers/$cubby/devices/+"
)

// A site is a broker with the topic devices and its group workers, as an operator
// sees it over HTTP.
type site struct {
	*harness.Broker
	t *testing.T
}

// A stored is a message, a delivery or a dead letter in the HTTP API.
type stored struct {
	ID, Body, Control, Receipt, Reason string
	Offset                             uint64
	Properties                         map[string]string
	ContentType                        string `json:"content_type"`
	ResponseTopic                      string `json:"response_topic"`
	CorrelationData                    []byte `json:"correlation_data_base64"`
}

// newSite gives the group settings in JSON.
func newSite(t *testing.T, settings string) *site {
	t.Helper()
	s := &site{harness.Start(t), t}
	s.call("PUT", "", `{}`, nil)
	s.call("PUT", "/groups/workers", settings, nil)
	return s
}

// call makes a request under the topic's path, which must succeed.
func (s *site) call(method, path, body string, reply any) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.HTTP()+"/v1/topics/devices"+path, strings.NewReader(body))
	s.ok(err)
	req.Close = true // the broker may be killed under a kept connection
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	s.ok(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if s.ok(err); resp.StatusCode >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s: %s", method, path, text)
	}
	if reply != nil {
		s.ok(json.Unmarshal(text, reply))
	}
}

func (s *site) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// equal compares values as they print.
func (s *site) equal(what string, got, want any) {
	s.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// awaitEqual is equal for what takes a moment.
func (s *site) awaitEqual(what string, get func() any, want any) {
	s.t.Helper()
	for since := time.Now(); fmt.Sprint(get()) != fmt.Sprint(want) && time.Since(since) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
	s.equal(what, get(), want)
}

func (s *site) send(mailbox string, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.call("POST", "/mailboxes/"+mailbox+"/messages", fmt.Sprintf(`{"id":%q,"body":%q}`, body, body), nil)
	}
}

func (s *site) supersede(mailbox, body string) {
	s.t.Helper()
	s.call("POST", "/mailboxes/"+mailbox+"/supersede", fmt.Sprintf(`{"id":%q,"body":%q}`, body, body), nil)
}

func (s *site) messages(method, path, body string) []stored {
	s.t.Helper()
	var reply struct{ Messages []stored }
	s.call(method, path, body, &reply)
	return reply.Messages
}

func (s *site) read(mailbox string) []stored {
	s.t.Helper()
	return s.messages("GET", "/mailboxes/"+mailbox+"/messages?limit=1000", "")
}

func (s *site) bodies(mailbox string) (bodies []string) {
	s.t.Helper()
	for _, m := range s.read(mailbox) {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// awaitFigure waits for one of the group's, such as backlog.
func (s *site) awaitFigure(name string, want int) {
	s.t.Helper()
	s.awaitEqual("the group's "+name, func() any {
		var group map[string]any
		s.call("GET", "/groups/workers", "", &group)
		return group[name]
	}, want)
}

// deadLetter waits for the group's only one.
func (s *site) deadLetter() stored {
	s.t.Helper()
	s.awaitFigure("dead_letters", 1)
	return s.messages("GET", "/groups/workers/dead?mailbox=*", "")[0]
}

func (s *site) connect(hello *packet.Connect) *client {
	s.t.Helper()
	return connect(s.t, s.MQTT(), hello)
}

// consumer connects and subscribes at QoS 1.
func (s *site) consumer(hello *packet.Connect, filter string) *client {
	s.t.Helper()
	c := s.connect(hello)
	c.subscribe(filter, 1)
	return c
}

// resume connects to a session that must be there.
func (s *site) resume(hello *packet.Connect) *client {
	s.t.Helper()
	c := s.connect(hello)
	s.equal("session present for "+hello.ClientID, c.connack.SessionPresent, true)
	return c
}

// label returns the last user property of that name, or "".
func (*site) label(p *packet.Publish, key string) (value string) {
	for _, u := range p.Properties.User {
		if u.Key == key {
			value = u.Value
		}
	}
	return value
}

func (s *site) wantLabels(p *packet.Publish, keysAndValues ...string) *packet.Publish {
	s.t.Helper()
	for _, want := range labelled(keysAndValues...).User {
		s.equal(want.Key+" of "+describe(p), s.label(p, want.Key), want.Value)
	}
	return p
}

// wantRefusal publishes, and checks for the reason and its explanation in MQTT 5, and in
// 3.1.1 that the connection is closed without an ack.
func (s *site) wantRefusal(c *client, p packet.Publish, reason packet.Reason, mention string) {
	s.t.Helper()
	if c.version == packet.V311 {
		p.ID = c.newID()
		c.send(&p)
		s.equal("the answer to "+p.Topic, describe(c.awaitClose()...), describe())
	} else if a := c.tryPublish(p); a.Reason != reason || !strings.Contains(a.Properties.ReasonString, mention) {
		s.t.Fatalf("%s was answered with %s, want %v and a mention of %q", p.Topic, describe(a), reason, mention)
	}
}

func labelled(keysAndValues ...string) (p packet.Properties) {
	for i := 0; i < len(keysAndValues); i += 2 {
		p.User = append(p.User, packet.User{Key: keysAndValues[i], Value: keysAndValues[i+1]})
	}
	return p
}

// withRoom sets the Receive Maximum.
func withRoom(hello *packet.Connect, room uint16) *packet.Connect {
	hello.Properties.ReceiveMaximum = room
	return hello
}
