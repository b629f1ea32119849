package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/access"
)

//go:embed assets templates
var files embed.FS

// templates has each page, by the name of its file, with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is sound
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
})

// A page is what a handler gives its template.
type page struct {
	Title   string
	Section string // of the navigation
	Trail   []link // to the pages above it
	// Live is the address that the script fetches it from again, if it should.
	Live string
	Data any
}

type link struct{ Text, Address string }

// A view is a page and what all pages have.
type view struct {
	page
	Form                     form
	Notice, Problem, Trouble string
	Version                  string
	// Caller is nil until someone has signed in.
	Caller  *access.Caller
	IsAdmin bool // of the whole broker
}

func (c *call) show(name string, p page) error {
	v := view{page: p, Form: c.form, Problem: c.problem, Trouble: c.trouble, Version: c.options.Version, Caller: c.caller}
	if c.r.Method != http.MethodPost {
		if v.Notice = notices[c.form.Get("done")]; c.status != http.StatusOK {
			v.Live = "" // the same address would be refused again
		}
	}
	v.IsAdmin = c.caller != nil && c.caller.May(access.Admin, access.Everything)
	var html bytes.Buffer
	if err := templates()[name].ExecuteTemplate(&html, "layout", v); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.limitWriting()
	c.w.WriteHeader(c.status)
	_, _ = html.WriteTo(c.w) // if the browser has gone, there is nobody to tell
	return nil
}

// limitWriting keeps a browser that does not read from holding a reply for ever. The server
// lifts the deadline when the reply has left.
func (c *call) limitWriting() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.options.RequestTimeout))
}

var assetTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

func (c *call) asset() error {
	name := c.r.PathValue("file")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		return c.notFound()
	}
	header := c.w.Header()
	header.Set("Content-Type", assetTypes[path.Ext(name)])
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	c.limitWriting()
	http.ServeContent(c.w, c.r, name, time.Time{}, bytes.NewReader(content))
	return nil
}

func topicsTrail(below ...link) []link { return append([]link{{"Topics", "/"}}, below...) }

func (c *call) topicTrail(below ...link) []link {
	return append(topicsTrail(link{c.topic(), topicPath(c.topic())}), below...)
}
