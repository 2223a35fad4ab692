//go:build servers

package query

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
)

var screenshots = flag.String("screenshots", "", "a `directory` to save screenshots of the page in")

// tab is a page in headless Chromium.
type tab struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

// openTab fails the test if a script throws, or if the page breaks its content security policy.
func openTab(t *testing.T, address string) *tab {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, closeBrowser := chromedp.NewContext(ctx, chromedp.WithAllocatorOptions(
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))) // no internet, wherever this runs
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeBrowser()
		listening.Wait()
	})
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 720)), "the page's tests need Chromium: apt-get install chromium")
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			assert.False(t, message.IsException() || message.Source == "security", message.String())
		}
	})
	b := &tab{t, ctx, t.TempDir()}
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads})
	require.NoError(t, err)
	b.do(chromedp.Navigate(address))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) click(selector string) { b.do(chromedp.Click(chromedp.CSS(selector))) }

// set fills in a field as typing or choosing would.
func (b *tab) set(selector, value string) { b.do(chromedp.SetValue(chromedp.CSS(selector), value)) }

func evaluate[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	require.NoError(b.t, err)
	return result
}

func (b *tab) count(selector string) int {
	return evaluate[int](b, "document.querySelectorAll(%q).length", selector)
}

// await waits until an element shows some text, and returns all of its text.
func (b *tab) await(selector, want string) (text string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 20*time.Second)
	defer cancel()
	require.NoError(b.t, rig.Eventually(ctx, func() error {
		if text = evaluate[string](b, "document.querySelector(%q)?.innerText ?? ''", selector); !strings.Contains(text, want) {
			return fmt.Errorf("%s shows %.300q, not %q; the page has %.600q", selector, text, want, evaluate[string](b, "document.body.innerText"))
		}
		return nil
	}))
	return text
}

// download clicks a button, and returns the file that it saves.
func (b *tab) download(selector, name string) string {
	b.t.Helper()
	b.click(selector)
	var saved []byte
	rig.MustEventually(b.t, func() (err error) {
		if saved, err = os.ReadFile(filepath.Join(b.downloads, name)); err == nil && len(saved) == 0 {
			return fmt.Errorf("%s is empty", name)
		}
		return err
	})
	return string(saved)
}

func (b *tab) screenshot(name string) {
	if *screenshots != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644))
	}
}
