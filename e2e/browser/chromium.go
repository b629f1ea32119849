//go:build browser

package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// patience bounds each step. Only a failing test waits so long.
const patience = 45 * time.Second

var chromium context.Context // set by Main

// Main is the body of TestMain. It runs the tests with one browser, and fails if there is none.
func Main(m *testing.M) {
	stop, err := launch()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer stop()
	m.Run()
}

func launch() (stop func(), err error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, fmt.Errorf("these tests need Chromium, which 'make chromium' installs: %w", err)
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.StartTimeout(2 * patience),
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), // root cannot have one
		// Whatever a page or the browser asks for, nothing leaves this machine.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("password-store", "basic"),
		// Each window would start processes for an address bar that nobody sees, and keep old pages.
		chromedp.Flag("disable-features", "WebUIOmniboxPopup,WebUIOmniboxAimPopup,BackForwardCache,SpareRendererForSitePerProcess"),
	}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server",
		"disable-background-networking", "disable-component-update", "disable-sync", "disable-extensions",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	chromium, _ = chromedp.NewContext(allocator) // ends with its parent
	if err := chromedp.Do(chromium); err != nil {
		release()
		return nil, fmt.Errorf("start %s: %w", path, err)
	}
	return release, nil
}
