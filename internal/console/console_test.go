package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func sendGet(path, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileIsServedUnderThePolicyAndRevalidated(t *testing.T) {
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := pathPrefix + strings.TrimPrefix(name, "static/")
		if entry.Name() == "index.html" {
			path = "/"
		}
		response := sendGet(path, `"old"`)
		header := response.Header()
		if response.Code != http.StatusOK || response.Body.Len() == 0 || header.Get("Content-Type") == "" {
			t.Errorf("%s: status %d, %d bytes of type %q", path, response.Code, response.Body.Len(), header.Get("Content-Type"))
		}
		if actual := header.Get("Content-Security-Policy"); !strings.Contains(actual, "frame-ancestors 'none'") || strings.Contains(actual, "unsafe") {
			t.Errorf("%s: policy %q", path, actual)
		}
		if revalidated := sendGet(path, header.Get("ETag")); revalidated.Code != http.StatusNotModified {
			t.Errorf("%s: status %d for its own ETag", path, revalidated.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOtherPathsServeNoFile(t *testing.T) {
	for path, expected := range map[string]int{
		"/console/":              http.StatusFound,
		"/console/index.html":    http.StatusFound,
		"/console/ui":            http.StatusNotFound,
		"/console/missing.js":    http.StatusNotFound,
		"/console/../console.go": http.StatusNotFound,
	} {
		if actual := sendGet(path, "").Code; actual != expected {
			t.Errorf("%s: status %d, expected %d", path, actual, expected)
		}
	}
}

func TestServesOnlyReadsOfItsOwnPaths(t *testing.T) {
	for request, expected := range map[string]bool{
		"GET /": true, "HEAD /console/main.js": true, "POST /": false, "GET /consoles": false, "GET /capabilities": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		if actual := Serves(httptest.NewRequest(method, path, nil)); actual != expected {
			t.Errorf("Serves(%s) = %v, expected %v", request, actual, expected)
		}
	}
}
