//go:build browser

package browser

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// A watch notes what no page may do.
type watch struct {
	tab      context.Context
	origins  []string
	dialogs  sync.WaitGroup
	statuses sync.Map // the latest of each URL

	mu     sync.Mutex
	faults []string
}

var parts = []network.ResourceType{network.ResourceTypeScript, network.ResourceTypeStylesheet, network.ResourceTypeImage, network.ResourceTypeFont}

func (w *watch) see(event any) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text := e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			text += " " + thrown.Description
		}
		w.note("a script threw: %s", text)
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" && len(e.Args) > 0 {
			w.note("a script logged an error: %s%s", e.Args[0].Value, e.Args[0].Description)
		}
	case *log.EventEntryAdded:
		// The status of a page or a fetch is for the test to judge.
		if e.Entry.Level == log.EntryLevelError && e.Entry.Source != log.EntrySourceNetwork {
			w.note("the browser logged an error: %s", e.Entry.Text)
		}
	case *network.EventResponseReceived:
		w.statuses.Store(e.Response.URL, int(e.Response.Status))
		if e.Response.Status >= http.StatusBadRequest && slices.Contains(parts, e.Type) {
			w.note("a file is missing: %s gave %d", e.Response.URL, e.Response.Status)
		}
	case *network.EventRequestWillBeSent:
		w.checkSite(e.Request.URL)
	case *network.EventWebSocketCreated:
		w.checkSite("http" + e.URL[len("ws"):])
	case *page.EventJavascriptDialogOpening:
		w.note("a dialog opened: %q", e.Message)
		w.dialogs.Go(func() { // it blocks the page, and a listener cannot give commands
			_, _ = chromedp.Call(w.tab, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{})
		})
	case *inspector.EventTargetCrashed:
		w.note("the page crashed")
	}
}

func (w *watch) checkSite(address string) {
	if u, err := url.Parse(address); err != nil || u.Host != "" && !slices.Contains(w.origins, u.Scheme+"://"+u.Host) {
		w.note("another site was called: %s", address)
	}
}

func (w *watch) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

func (w *watch) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	faults := w.faults
	w.faults = nil
	return faults
}
