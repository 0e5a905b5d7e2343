// Package console serves the web console's static files. The page uses only the public REST API, so
// the files contain no secret and require no token, and the activator can serve them while the
// workspace sleeps. README.md describes the page's modules and tests.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

//go:embed static
var files embed.FS

const pathPrefix = "/console/"

// contentSecurityPolicy allows only the page's own files and origin. With Trusted Types, only the
// policy named markdown can convert a string to markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types markdown"

// contentTypes replaces package mime, whose results depend on the host's files.
var contentTypes = map[string]string{
	".css":  "text/css; charset=utf-8",
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serves reports whether a request is for Handler.
func Serves(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) &&
		(r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, pathPrefix))
}

// Handler returns the handler of the page, at /, and of its files, under /console/.
func Handler() http.Handler { return http.HandlerFunc(serveFile) }

func serveFile(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")

	name := strings.TrimPrefix(r.URL.Path, pathPrefix)
	switch r.URL.Path {
	case "/":
		name = "index.html"
	case pathPrefix, pathPrefix + "index.html": // The page's relative links work only from the root.
		header.Set("Location", "../")
		w.WriteHeader(http.StatusFound)
		return
	}
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		httpapi.WriteError(w, wire.Errorf(wire.CodeRouteNotFound, "the console has no such file"))
		return
	}
	// File names are unversioned, so the browser must revalidate, or it could mix two releases.
	header.Set("Cache-Control", "no-cache")
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
