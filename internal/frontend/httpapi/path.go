package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// keepEscapes returns r with its path as the client spelled it, so that names are
// unescaped only after routing. A FIFO mailbox can have any name, and the router
// would take %2F for a separator when it stands alone or beside a bare | or ".
func keepEscapes(r *http.Request) *http.Request {
	if r.URL.RawPath == "" && !strings.Contains(r.URL.Path, "%") {
		return r
	}
	spelled, address := *r, *r.URL
	address.Path, address.RawPath = cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), ""
	spelled.URL = &address
	return &spelled
}

// checkPath refuses what the router would redirect. A client that followed
// DELETE /v1/topics/T/mailboxes/.. to its tidy form would delete the topic.
func checkPath(asked string) error {
	tidy := path.Clean(asked)
	if strings.HasPrefix(asked, "/") && (asked == tidy || (tidy != "/" && asked == tidy+"/")) {
		return nil
	}
	return fault.New(wire.InvalidPath, "the path %.200q has a name that is empty or only dots", asked)
}

func (c *call) pathValue(name string) string {
	value, _ := url.PathUnescape(c.r.PathValue(name)) // The server has refused bad escapes.
	return value
}

func (c *call) topic() string   { return c.pathValue("topic") }
func (c *call) mailbox() string { return c.pathValue("mailbox") }
func (c *call) group() string   { return c.pathValue("group") }
func (c *call) lane() string    { return c.pathValue("lane") }
