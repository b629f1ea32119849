package httpapi

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const jsonType = "application/json"

// A call is one request being served.
type call struct {
	api    *api
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values
	status int // of the reply; a handler may change it before that is written

	memory   *budget // what the body is charged to, once reading it has begun
	held     int64
	bodyDone bool
}

// An action is a handler together with what the OpenAPI document says of it.
type action struct {
	serve          func(*call) error
	request, reply reflect.Type // nil without a JSON body
	needsBody      bool
	contentType    string // of the reply; "" if there is none
}

// noContent is the reply of a handler that has nothing to say.
type noContent struct{}

// answer makes an action of a handler that reads no body.
func answer[Reply any](handle func(*call) (Reply, error)) action {
	act := action{serve: func(c *call) error {
		reply, err := handle(c)
		if err != nil {
			return err
		}
		return c.reply(&reply)
	}}
	if reply := reflect.TypeFor[Reply](); reply != reflect.TypeFor[noContent]() {
		act.reply, act.contentType = reply, jsonType
	}
	return act
}

// A bodyRule says how a route treats its request body.
type bodyRule uint8

const (
	optionalBody bodyRule = iota // none at all means {}
	requiredBody
	sendBody // required, and charged to the sends' memory until the reply
)

// accept makes an action of a handler that reads a JSON body.
func accept[Request, Reply any](rule bodyRule, handle func(*call, *Request) (Reply, error)) action {
	act := answer(func(c *call) (reply Reply, err error) {
		var request Request
		if err := c.decodeBody(rule, &request); err != nil {
			return reply, err
		}
		return handle(c, &request)
	})
	act.request, act.needsBody = reflect.TypeFor[Request](), rule != optionalBody
	return act
}

// raw makes an action of a handler that writes its own reply.
func raw(contentType string, handle func(*call) error) action {
	return action{serve: handle, contentType: contentType}
}

// noteCreated makes the reply of a PUT say whether it created something.
func (c *call) noteCreated(created bool) {
	if created {
		c.status = http.StatusCreated
	}
}

func (c *call) reply(value any) error {
	if _, empty := value.(*noContent); empty {
		c.status = http.StatusNoContent
		c.w.WriteHeader(c.status)
		return nil
	}
	return c.writeJSON(jsonType, value)
}

// encoding sorts properties by name. A property that another protocol stored
// with invalid UTF-8 is shown with U+FFFD rather than block its mailbox.
var encoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// writeJSON sends the whole reply. It fails only before anything is written.
func (c *call) writeJSON(contentType string, value any) error {
	buffer := takeBuffer()
	defer returnBuffer(buffer)
	if err := json.MarshalWrite(buffer, value, encoding); err != nil {
		return err
	}
	buffer.WriteByte('\n')
	c.writeWhole(contentType, buffer.Bytes())
	return nil
}

func (c *call) writeWhole(contentType string, body []byte) {
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(c.status)
	_ = c.write(body) // A client that has gone cannot be told.
}

const writeChunk = 64 << 10

// write renews the deadline for each chunk, which cuts off a client that has
// stalled and spares one that is merely slow.
func (c *call) write(data []byte) error {
	for chunk := range slices.Chunk(data, writeChunk) {
		c.setWriteDeadline(time.Now().Add(c.api.limits.writeTimeout))
		if _, err := c.w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// Setting a deadline fails only on a closed connection, which the next read or
// write reports, or on a writer that has no connection to wait for.

func (c *call) setWriteDeadline(at time.Time) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(at)
}

func (c *call) setReadDeadline(at time.Time) {
	_ = http.NewResponseController(c.w).SetReadDeadline(at)
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func takeBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func returnBuffer(buffer *bytes.Buffer) {
	const largestKept = 1 << 20
	if buffer.Cap() <= largestKept {
		buffer.Reset()
		buffers.Put(buffer)
	}
}
