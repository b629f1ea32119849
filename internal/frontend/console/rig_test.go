package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/net/html"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

const (
	rootSecret = "the root secret of the console's tests"
	chat       = "/console/topics/chat"
	agents     = chat + "/groups/agents"
)

// A rig is the console of a real broker in fake time, and one browser's cookies.
type rig struct {
	t       *testing.T
	broker  *broker.Broker
	root    context.Context
	handler http.Handler
	cookies map[string]*http.Cookie
}

// run starts a broker with the topic chat. It is open if secret is "".
func run(t *testing.T, secret string, test func(*rig)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := must(pebblestore.Open("data", pebblestore.Options{FS: storetest.NewDisk(), Shards: 2}))
		defer store.Close()
		b := must(broker.Open(t.Context(), store, broker.Options{AutoCreate: true, RootSecret: secret}))
		defer b.Close()
		r := &rig{t: t, broker: b, handler: New(b, Options{}), cookies: map[string]*http.Cookie{}}
		r.root = access.NewContext(t.Context(), must(b.SignIn(access.Credentials{Key: access.Root, Secret: secret})))
		r.topic("chat", broker.TopicPatch{})
		test(r)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) topic(name string, settings broker.TopicPatch) {
	must(r.broker.CreateTopic(r.root, name, settings))
}

func (r *rig) group(topic, name string) {
	r.t.Helper()
	_, _, err := r.broker.PutGroup(r.root, topic, name, broker.GroupPatch{Wildcard: patch.Set(true)})
	r.check(err)
}

func (r *rig) key(id string, grants ...access.Grant) (secret string) {
	r.t.Helper()
	_, secret, err := r.broker.CreateKey(r.root, id, broker.KeyPatch{Grants: patch.Set(access.Grants(grants))})
	r.check(err)
	return secret
}

func (r *rig) send(topic, name string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		m := broker.Outgoing{Mailbox: name}
		m.Body = []byte(body)
		r.check(must(r.broker.Send(r.root, topic, []broker.Outgoing{m}))[0].Err)
	}
}

// receive returns the receipt of the next message for the group agents.
func (r *rig) receive(topic string) string {
	who := broker.Member{Topic: topic, Group: "agents", Consumer: "worker"}
	return must(r.broker.Receive(r.root, broker.Receive{Member: who, Mailboxes: []string{"*"}, Max: 1})).Deliveries[0].Receipt
}

func (r *rig) settle(topic string, action broker.Action, receipt, reason string) {
	must(r.broker.Settle(r.root, broker.Settle{Topic: topic, Group: "agents", Action: action, Receipts: []string{receipt}, Reason: reason}))
}

func (r *rig) signIn(key, secret string) *reply {
	return r.post(signInPath, "key", key, "secret", secret)
}

func (r *rig) get(address string) *reply {
	return r.do(httptest.NewRequest(http.MethodGet, address, nil))
}

// post takes pairs of a name and a value.
func (r *rig) post(address string, pairs ...string) *reply { return r.do(newPost(address, pairs...)) }

func newPost(address string, pairs ...string) *http.Request {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		values.Add(pair[0], pair[1])
	}
	request := httptest.NewRequest(http.MethodPost, address, strings.NewReader(values.Encode()))
	request.Header.Set("Content-Type", formType)
	return request
}

func (r *rig) do(request *http.Request) *reply {
	for _, cookie := range r.cookies {
		request.AddCookie(cookie)
	}
	recorder := httptest.NewRecorder()
	r.handler.ServeHTTP(recorder, request)
	for _, line := range recorder.Header().Values("Set-Cookie") {
		cookie := must(http.ParseSetCookie(line))
		if r.cookies[cookie.Name] = cookie; cookie.MaxAge < 0 {
			delete(r.cookies, cookie.Name)
		}
	}
	return &reply{r, recorder, request.Method + " " + request.RequestURI, must(html.Parse(strings.NewReader(recorder.Body.String())))}
}

type reply struct {
	rig *rig
	*httptest.ResponseRecorder
	asked    string
	document *html.Node
}

func (p *reply) is(status int) *reply {
	p.rig.t.Helper()
	if p.Code != status {
		p.rig.t.Fatalf("%s answered %d %q, want %d", p.asked, p.Code, p.texts("#error"), status)
	}
	return p
}

// leadsTo checks a redirect, and follows it.
func (p *reply) leadsTo(address string) *reply {
	p.rig.t.Helper()
	if got := p.is(http.StatusSeeOther).Header().Get("Location"); got != address {
		p.rig.t.Fatalf("%s leads to %s, want %s", p.asked, got, address)
	}
	return p.rig.get(address)
}

func attribute(n *html.Node, name string) (string, bool) {
	i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
	if i < 0 {
		return "", false
	}
	return n.Attr[i].Val, true
}

// find takes a selector of #ids, .classes and tags, each inside the one before.
func (p *reply) find(selector string) []*html.Node {
	found := []*html.Node{p.document}
	for step := range strings.FieldsSeq(selector) {
		var inside []*html.Node
		for _, outer := range found {
			for n := range outer.Descendants() {
				id, _ := attribute(n, "id")
				classes, _ := attribute(n, "class")
				hasClass := step[0] == '.' && slices.Contains(strings.Fields(classes), step[1:])
				if n.Type == html.ElementNode && (step == n.Data || step == "#"+id || hasClass) {
					inside = append(inside, n)
				}
			}
		}
		found = inside
	}
	return found
}

func (p *reply) texts(selector string) (texts []string) {
	for _, element := range p.find(selector) {
		text := ""
		for n := range element.Descendants() {
			if n.Type == html.TextNode {
				text += n.Data
			}
		}
		texts = append(texts, text)
	}
	return texts
}

func (p *reply) values(selector, name string) (values []string) {
	for _, n := range p.find(selector) {
		if value, ok := attribute(n, name); ok {
			values = append(values, value)
		}
	}
	return values
}

// shows checks the text of every element that a selector finds. With none wanted, it finds none.
func (p *reply) shows(selector string, want ...string) *reply {
	p.rig.t.Helper()
	if got := p.texts(selector); !slices.Equal(got, want) {
		p.rig.t.Errorf("%s shows %q in %s, want %q", p.asked, got, selector, want)
	}
	return p
}

// has is shows for an attribute.
func (p *reply) has(selector, name string, want ...string) *reply {
	p.rig.t.Helper()
	if got := p.values(selector, name); !slices.Equal(got, want) {
		p.rig.t.Errorf("%s has %q as the %s of %s, want %q", p.asked, got, name, selector, want)
	}
	return p
}

// says checks for part of the text of one element.
func (p *reply) says(selector, part string) *reply {
	p.rig.t.Helper()
	if got := p.texts(selector); len(got) != 1 || !strings.Contains(got[0], part) {
		p.rig.t.Errorf("%s shows %q in %s, want one with %q", p.asked, got, selector, part)
	}
	return p
}

// click follows the first link that a selector finds.
func (p *reply) click(selector string) *reply {
	p.rig.t.Helper()
	links := p.values(selector, "href")
	if len(links) == 0 {
		p.rig.t.Fatalf("%s has no link %s", p.asked, selector)
	}
	return p.rig.get(links[0]).is(http.StatusOK)
}
