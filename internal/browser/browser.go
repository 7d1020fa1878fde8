// Package browser lets tests look at nestd's pages in headless Chromium.
package browser

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

//go:embed looks.js
var findDefects string

// Page is an open page. Its methods end the test if the browser fails.
type Page struct {
	t   *testing.T
	ctx context.Context
}

// Open shows a page on loopback, in a browser that can resolve no name. It skips the test if there is no Chromium.
func Open(t *testing.T, url string) *Page {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, endTimeout := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(endTimeout)
	ctx, endProcess := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(endProcess)
	ctx, endTab := chromedp.NewContext(ctx)
	t.Cleanup(endTab)
	p := &Page{t, ctx}
	p.check(chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url)))
	return p
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("chromium: %v", err)
	}
}

// Eval gives the value of a JavaScript expression, as text.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	p.check(err)
	return text
}

// Text gives the visible text of the first element that matches a selector, or "" if there is none.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	return p.Eval(fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

// Await waits until an element's text has want in it.
func (p *Page) Await(selector, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(p.Text(selector), want); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never had %q, and has:\n%s", selector, want, p.Text(selector))
		}
	}
}

// CheckLooks fails the test if any text is cut off, lies over other text or has low contrast, at desktop and phone width,
// light and dark. If NESTD_SCREENSHOTS names a directory, it saves a picture of each there.
func (p *Page) CheckLooks() {
	p.t.Helper()
	for _, width := range []int64{390, 1280} {
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			p.check(err)
			p.check(chromedp.Do(p.ctx, chromedp.EmulateViewport(width, 800)))
			if defects := p.Eval("(" + findDefects + ")()"); defects != "" {
				p.t.Errorf("at %d px, %s:\n%s", width, scheme, defects)
			}
			if dir := os.Getenv("NESTD_SCREENSHOTS"); dir != "" {
				picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
				p.check(err)
				p.check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", p.t.Name(), width, scheme)), picture, 0o600))
			}
		}
	}
}
