//go:build browser

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// A Page is a window with cookies and storage of its own. Its methods wait for what they
// need and fail the test, so they belong on the test's own goroutine. Selectors are CSS.
type Page struct {
	t testing.TB
	watch
}

// Open returns a page, closed with the test, that may call only the origins given, such as
// http://127.0.0.1:8080. Paths are relative to the first.
func Open(t testing.TB, origins ...string) *Page {
	t.Helper()
	if chromium == nil {
		t.Fatal("call browser.Main from TestMain")
	}
	p := &Page{t: t, watch: watch{origins: origins}}
	var closeTab func()
	p.tab, closeTab = chromedp.NewContext(chromium, chromedp.WithNewBrowserContext(), chromedp.WithListener(p.see))
	t.Cleanup(func() {
		for _, fault := range p.Faults() {
			t.Error(fault)
		}
		if t.Failed() {
			p.keepEvidence()
		}
		closeTab()
		p.dialogs.Wait()
	})
	p.must(chromedp.Do(p.tab))
	// Windows that run side by side all behave as the one in front.
	command(p, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	return p
}

func (p *Page) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func run[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.tab, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p *Page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	_, err := run(p, chromedp.Steps(steps...))
	p.must(err)
}

func command[P, R any](p *Page, cmd cdp.Command[P, R], params P) {
	p.t.Helper()
	p.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, cmd, params)
		return err
	}))
}

// Faults returns what the page has done wrong so far, which then no longer fails the test.
func (p *Page) Faults() []string {
	_, _ = try[bool](p, "() => true") // its answer follows the events before it
	return p.take()
}

func (p *Page) keepEvidence() {
	text, _ := try[string](p, "() => location.href + '\\n' + document.body.innerText")
	p.t.Logf("the page was %.3000s", text)
	if image, err := run(p, chromedp.FullScreenshot(100)); err == nil {
		path := filepath.Join(p.t.ArtifactDir(), "page.png") // kept with -artifacts
		if err := os.WriteFile(path, image, 0o600); err != nil {
			p.t.Log(err)
		}
	}
}

func try[T any](p *Page, function string, args ...any) (result T, err error) {
	list, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		return result, err
	}
	return run(p, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, list), chromedp.EvalAwaitPromise))
}

// Eval calls a JavaScript function in the page, and returns its result, or that of its promise.
func Eval[T any](p *Page, function string, args ...any) T {
	p.t.Helper()
	result, err := try[T](p, function, args...)
	p.must(err)
	return result
}

// await repeats a check until it finds nothing wrong. A check fails, too, while the page
// is being replaced.
func (p *Page) await(check func() error) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			p.t.Fatal(err)
		}
	}
}

// Await waits until a JavaScript function returns something true.
func (p *Page) Await(function string, args ...any) {
	p.t.Helper()
	p.await(func() error {
		holds, err := try[bool](p, "async (...args) => Boolean(await ("+function+")(...args))", args...)
		if err == nil && !holds {
			return fmt.Errorf("this never held: %s with %q", function, args)
		}
		return err
	})
}

// Go loads a path or a URL, and returns the status of the page that it ends at.
func (p *Page) Go(address string) int {
	p.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = p.origins[0] + address
	}
	return p.Leave(func() { p.do(chromedp.Navigate(address)) })
}

// Leave does something that leads to another page, and returns its status once it has loaded.
func (p *Page) Leave(act func()) int {
	p.t.Helper()
	Eval[bool](p, "() => window.leftByTest = true")
	act()
	p.Await("() => !window.leftByTest && document.readyState === 'complete'")
	return Eval[int](p, "() => performance.getEntriesByType('navigation')[0].responseStatus")
}

// Path returns the path of the page, without its query.
func (p *Page) Path() string {
	p.t.Helper()
	return Eval[string](p, "() => location.pathname")
}

// Status waits for an answer from a URL, even one that scripts may not read, and returns the
// status of the latest.
func (p *Page) Status(address string) int {
	p.t.Helper()
	var status any
	p.await(func() error {
		if status, _ = p.statuses.Load(address); status == nil {
			return fmt.Errorf("%s never answered", address)
		}
		return nil
	})
	return status.(int)
}

// Resize sets the size of the screen, in CSS pixels.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height))
}

// PreferScheme has the user's system ask for "light" or "dark".
func (p *Page) PreferScheme(scheme string) {
	p.t.Helper()
	command(p, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
}

// Clipboard returns the text on the clipboard, which all pages share.
func (p *Page) Clipboard() string {
	p.t.Helper()
	_, err := chromedp.CallBrowser(p.tab, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted",
		BrowserContextID: chromedp.FromContext(p.tab).BrowserContextID,
	})
	p.must(err)
	return Eval[string](p, "() => navigator.clipboard.readText()")
}
