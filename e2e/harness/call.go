package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// RootSecret is one for [Options] that is long enough to draw no warning.
const RootSecret = "root-secret-of-the-tests-0123456789"

// web keeps no connections, since a node may be killed under them.
func (n *Node) web() *http.Client {
	transport := &http.Transport{DisableKeepAlives: true}
	if n.options.Authority != nil {
		transport.TLSClientConfig = n.options.Authority.Trust()
	}
	return &http.Client{Transport: transport, Timeout: patience}
}

// A Key is what a caller presents. One with no ID has a token for its Secret, and the
// zero one is a caller with nothing.
type Key struct{ ID, Secret string }

// Header returns the value of an Authorization header, or "" for the zero key.
func (k Key) Header() string {
	switch {
	case k == Key{}:
		return ""
	case k.ID == "":
		return "Bearer " + k.Secret
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(k.ID+":"+k.Secret))
}

func (k Key) environment() []string {
	if k.ID == "" {
		return []string{"CUBBY_TOKEN=" + k.Secret}
	}
	return []string{"CUBBY_KEY=" + k.ID, "CUBBY_SECRET=" + k.Secret}
}

func (n *Node) root() Key {
	if n.options.RootSecret == "" {
		return Key{}
	}
	return Key{"root", n.options.RootSecret}
}

// As returns the same broker, with its calls and client commands made with key.
func (b *Broker) As(key Key) *Broker {
	view := *b
	view.as = &key
	return &view
}

// Key returns the key given to [Broker.As], or else root's, which is zero on an open broker.
func (b *Broker) Key() Key {
	if b.as != nil {
		return *b.as
	}
	return b.nodes[0].root()
}

// A Grant is one of a key's or a token's, as the HTTP API has it.
type Grant = map[string]any

// CreateKey makes a key, and returns once every node takes it.
func (b *Broker) CreateKey(id string, grants ...Grant) (key Key) {
	b.t.Helper()
	if err := b.Call(http.MethodPost, "/v1/keys", map[string]any{"id": id, "grants": grants}, &key); err != nil {
		b.t.Fatalf("create key %q: %v", id, err)
	}
	await(b.t, "every node takes key "+id, func() error {
		for _, n := range b.nodes {
			if err := n.call(key, http.MethodGet, "/v1/caller", nil, nil); err != nil {
				return err
			}
		}
		return nil
	})
	return key
}

// A Refusal is an answer other than success.
type Refusal struct {
	Status int
	Body   string
}

func (r *Refusal) Error() string { return fmt.Sprintf("status %d: %s", r.Status, r.Body) }

// Call makes one HTTP request of the next node, in JSON. A nil request has no body, and a
// nil reply is dropped. Any goroutine may call it.
func (b *Broker) Call(method, path string, request, reply any) error {
	return b.next(&b.httpTurn).call(b.Key(), method, path, request, reply)
}

func (n *Node) call(as Key, method, path string, request, reply any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequest(method, n.HTTP+path, &body)
	if err != nil {
		return err
	}
	if header := as.Header(); header != "" {
		req.Header.Set("Authorization", header)
	}
	resp, err := n.web().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return &Refusal{resp.StatusCode, string(text)}
	case reply == nil:
		return nil
	}
	return json.Unmarshal(text, reply)
}
