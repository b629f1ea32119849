//go:build clients

package clients

import (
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
	var request any // a nil map is not a nil request
	if body != nil {
		request = body
	}
	var reply object
	if err := c.Call(method, "/v1/topics/"+c.topic+path, request, &reply); err != nil {
		c.t.Fatalf("%s %s: %v", method, path, err)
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
