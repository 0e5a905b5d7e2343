package gitproxy

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestPublicRepositoryIsReadableWithAUserNameInItsURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || strings.HasPrefix(r.URL.Path, "/private.git") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	for name, expectedStatus := range map[string]int{"public": http.StatusOK, "private": http.StatusForbidden} {
		repositoryURL := strings.Replace(server.URL, "://", "://alice@", 1) + "/" + name + ".git"
		handler := testutil.Must(NewHandler(Config{URL: repositoryURL, OnError: func(string) {}}))
		for _, request := range []*http.Request{
			httptest.NewRequest(http.MethodGet, PathPrefix+"0/repository.git/info/refs?service="+uploadPack, nil),
			httptest.NewRequest(http.MethodPost, PathPrefix+"0/repository.git/"+uploadPack, strings.NewReader(flushPacket)),
		} {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, request)
			testutil.ExpectEqual(t, name+" "+request.Method, recorder.Code, expectedStatus)
			testutil.ExpectEqual(t, "advice to set a Secret", strings.Contains(recorder.Body.String(), "Set spec.git.secretRef"), name == "private")
		}
	}
}

func TestRedirectToHTTPSAdvisesTheHTTPSURL(t *testing.T) {
	client := httpClient{repository: &repository{remote: testutil.Must(gitremote.Parse("http://git.test/shop.git")), access: authenticatedWrite}}
	for deniedURL, expected := range map[string]bool{"https://git.test/shop.git/info/refs": true, "https://other.test/shop.git/info/refs": false} {
		advice := client.getAuthenticationAdvice(testutil.Must(url.Parse(deniedURL)))
		testutil.ExpectEqual(t, advice, strings.Contains(advice, "spec.git.url"), expected)
	}
}
