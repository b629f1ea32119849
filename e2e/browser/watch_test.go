//go:build browser

package browser_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
)

func TestMain(m *testing.M) { browser.Main(m) }

// Other tests take a page without faults for a sound one.
func TestEveryKindOfFaultIsSeen(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	pages := map[string]struct{ html, fault string }{
		"/sound":   {`<script>console.log("fine")</script>`, ""},
		"/throws":  {`<script>missing()</script>`, "a script threw"},
		"/logs":    {`<script>console.error("oh")</script>`, "a script logged an error"},
		"/policy":  {`<meta http-equiv="Content-Security-Policy" content="script-src 'none'"><script>1</script>`, "Content Security Policy"},
		"/dialog":  {`<script>alert(1)</script>`, "a dialog opened"},
		"/lacks":   {`<img src="/gone.png">`, "a file is missing"},
		"/foreign": {`<img src="` + other.URL + `/pixel.png">`, "another site was called"},
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page, ok := pages[r.URL.Path]; ok {
			_, _ = io.WriteString(w, "<!doctype html>"+page.html)
		} else {
			http.NotFound(w, r)
		}
	}))
	defer site.Close()

	p := browser.Open(t, site.URL)
	for path, page := range pages {
		p.Go(path)
		if got := strings.Join(p.Faults(), "\n"); !strings.Contains(got, page.fault) || page.fault == "" && got != "" {
			t.Errorf("%s has the faults %q, want %q", path, got, page.fault)
		}
	}
}
