// Package browser opens a workspace's console in the user's browser.
package browser

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
)

// browserStartTimeout bounds the wait for the browser's first request.
const browserStartTimeout = time.Minute

// BuildSignInURL returns the URL that signs in to the console at base with token.
func BuildSignInURL(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/#token=" + strings.ReplaceAll(url.QueryEscape(token), "+", "%20")
}

// OpenURL opens targetURL, which contains a secret. Every user of the machine can read a command
// line, so the browser receives a single-use local redirect.
func OpenURL(ctx context.Context, targetURL string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	path, result := "/"+rand.Text(), make(chan error, 2)
	var used atomic.Bool
	server := &http.Server{ReadHeaderTimeout: browserStartTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path || used.Swap(true) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Location", targetURL)
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusSeeOther)
		result <- http.NewResponseController(w).Flush()
	})}
	go server.Serve(listener) //nolint:errcheck // Serve returns after Close.
	defer server.Close()

	// The browser outlives this program, so its command does not use ctx.
	browserCommand := newBrowserCommand("http://" + listener.Addr().String() + path)
	go func() {
		if err := browserCommand.Run(); err != nil {
			result <- fmt.Errorf("%s: %w", browserCommand.Args[0], err)
		}
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(browserStartTimeout):
		return fmt.Errorf("no browser sent a request within %v", browserStartTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newBrowserCommand(targetURL string) *exec.Cmd {
	browser := os.Getenv("BROWSER")
	switch {
	case browser == "" && runtime.GOOS == "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", targetURL)
	case runtime.GOOS == "darwin":
		return exec.Command(cmp.Or(browser, "open"), targetURL)
	}
	return exec.Command(cmp.Or(browser, "xdg-open"), targetURL)
}
