package ui_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// browser is a headless Chromium that can reach nothing but loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	at := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if at < 0 {
		t.Skip("needs Chromium on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[at]), chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	return (&browser{t, allocator}).openTab(url)
}

// openTab opens another tab of the same browser.
func (b *browser) openTab(url string) *browser {
	t := b.t
	ctx, closeTab := chromedp.NewContext(b.ctx)
	console, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range console {
			if err != nil {
				return
			} else if message.IsException() || message.Source == "security" {
				t.Errorf("the page says: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-ended })
	tab := &browser{t, ctx}
	tab.do(chromedp.EmulateViewport(1440, 600), chromedp.Navigate(url))
	return tab
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// value evaluates a JavaScript expression once, as text.
func (b *browser) value(expression string) string {
	b.t.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return got
}

// await waits until a JavaScript expression, as text, contains each of the given things.
func (b *browser) await(expression string, want ...string) {
	b.t.Helper()
	sandboxtest.Eventually(b.t, func() error {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		for _, text := range want {
			if err == nil && !strings.Contains(got, text) {
				err = fmt.Errorf("%s is %q, without %q", expression, got, text)
			}
		}
		return err
	})
}

func (b *browser) awaitText(selector string, want ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map((node) => node.textContent).join('|')", selector), want...)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(document.querySelector(%q).click(), 'clicked')", selector), "clicked")
}

// clickDuring holds the mouse button down on an element for as long as work takes.
func (b *browser) clickDuring(selector string, work func()) {
	b.t.Helper()
	var x, y float64
	centre := b.value(fmt.Sprintf("((r) => `${r.x + r.width / 2} ${r.y + r.height / 2}`)(document.querySelector(%q).getBoundingClientRect())", selector))
	if _, err := fmt.Sscan(centre, &x, &y); err != nil {
		b.t.Fatal(err)
	}
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	work()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// photograph saves a screenshot, if KEELSON_TEST_SCREENSHOTS names a folder for it.
func (b *browser) photograph(name string) {
	b.t.Helper()
	dir := os.Getenv("KEELSON_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
