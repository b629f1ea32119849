//go:build clients

package clients

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

// The examples use these names too.
const (
	topic     = "chat"
	group     = "agents"
	groupPath = "/groups/" + group
)

type object = map[string]any

// A cubby is a broker process, looked into over HTTP.
type cubby struct {
	*harness.Broker
	t     *testing.T
	topic string
}

// serve starts a broker. Without settings, the topic and the group are left to
// be created on first use.
func serve(t *testing.T, groupSettings object) cubby {
	t.Helper()
	c := cubby{Broker: harness.Start(t), t: t, topic: topic}
	if groupSettings != nil {
		c.call(http.MethodPut, "", object{})
		c.call(http.MethodPut, groupPath, groupSettings)
	}
	return c
}

// on returns the same broker, with another topic to look into.
func (c cubby) on(topic string) cubby {
	c.topic = topic
	return c
}

// create makes a topic that is named after its type, and the group on it.
func (c cubby) create(kind string, groupSettings object) cubby {
	c.t.Helper()
	c = c.on(kind)
	c.call(http.MethodPut, "", object{"type": kind})
	c.call(http.MethodPut, groupPath, groupSettings)
	return c
}

// call makes a request below the topic's path, which must succeed.
func (c cubby) call(method, path string, body object) object {
	c.t.Helper()
	var text []byte
	if body != nil {
		var err error
		text, err = json.Marshal(body)
		must(c.t, err)
	}
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.HTTP()+"/v1/topics/"+c.topic+path, bytes.NewReader(text))
	must(c.t, err)
	req.Close = true // the broker may be restarted before the next one
	res, err := http.DefaultClient.Do(req)
	must(c.t, err)
	defer res.Body.Close()
	text, err = io.ReadAll(res.Body)
	must(c.t, err)
	var reply object
	if res.StatusCode >= http.StatusMultipleChoices || json.Unmarshal(text, &reply) != nil {
		c.t.Fatalf("%s %s: %s %s", method, path, res.Status, text)
	}
	return reply
}

// send returns the message's offset.
func (c cubby) send(mailbox, body string) int {
	c.t.Helper()
	return c.offset(c.call(http.MethodPost, "/mailboxes/"+mailbox+"/messages", object{"body": body}))
}

// sendStop supersedes, and returns the boundary.
func (c cubby) sendStop(mailbox string) int {
	c.t.Helper()
	return c.offset(c.call(http.MethodPost, "/mailboxes/"+mailbox+"/supersede", object{"body": "stop", "group": group}))
}

func (c cubby) offset(sent object) int {
	c.t.Helper()
	offset, ok := sent["offset"].(float64)
	if !ok {
		c.t.Fatalf("no offset in %v", sent)
	}
	return int(offset)
}

// list returns the array that a GET holds under key.
func (c cubby) list(path, key string) []any {
	c.t.Helper()
	reply := c.call(http.MethodGet, path, nil)
	items, ok := reply[key].([]any)
	if !ok {
		c.t.Fatalf("no %q in %v", key, reply)
	}
	return items
}

func (c cubby) awaitBacklog(want int) {
	c.t.Helper()
	eventually(c.t, "the group has the right backlog", func() bool {
		return c.call(http.MethodGet, groupPath, nil)["backlog"] == float64(want)
	})
}
