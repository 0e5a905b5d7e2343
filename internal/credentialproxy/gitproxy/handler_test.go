package gitproxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// The tests with the real git, git-lfs and Gitea are in test/credentials.

func TestSubmoduleIsAdmittedOnlyOnServerOfRepository(t *testing.T) {
	const https, scp = "https://git.test/team/shop.git", "git@git.test:team/shop.git"
	for _, testCase := range []struct{ origin, submodule, expectedRemote string }{
		{https, "https://GIT.test:443/other/lib", "https://git.test/other/lib"},
		{https, "http://git.test/team/lib.git", "https://git.test/team/lib.git"},
		{https, "git@git.test:team/lib.git", "https://git.test/team/lib.git"},
		{https, "ssh://git@git.test:2222/team/lib.git", "https://git.test/team/lib.git"},
		{scp, "https://git.test/team/lib.git", "git@git.test:team/lib.git"},
		{scp, "root@git.test:/srv/lib.git", "git@git.test:/srv/lib.git"},
		{https, "https://git.test:8443/team/lib.git", ""},
		{https, "https://git.test.other.test/team/lib.git", ""},
		{https, "https://git.test@other.test/team/lib.git", ""},
		{https, "https://git.test/team/%2e%2e/lib.git", ""},
		{https, "git://git.test/team/lib.git", ""},
		{scp, "git@git.test:--help", ""},
		{scp, "/srv/lib.git", ""},
	} {
		handler, actualRemote := testutil.Must(NewHandler(Config{URL: testCase.origin})), ""
		if handler.AdmitSubmodule(testCase.submodule) {
			actualRemote = handler.repositories[1].remote.String()
			testutil.ExpectEqual(t, "access", handler.repositories[1].access, authenticatedRead)
		}
		testutil.ExpectEqual(t, testCase.submodule, actualRemote, testCase.expectedRemote)
	}
}

func TestClientConfigIncludesURLUserOnlyIfClientHasIt(t *testing.T) {
	secretDir := t.TempDir()
	testutil.WriteFile(t, path.Join(secretDir, "token"), "token-in-secret")
	for _, isUserKnown := range []bool{false, true} {
		handler := testutil.Must(NewHandler(Config{URL: "https://token-in-url@git.test/shop.git", IsUserKnown: isUserKnown, CredentialsDir: secretDir}))
		handler.AdmitSubmodule("https://git.test/lib.git")
		config := fmt.Sprint(handler.BuildClientConfig("127.0.0.1:4172", "placeholder"))
		for _, name := range []string{"shop", "lib"} {
			testutil.ExpectEqual(t, config, strings.Contains(config, "token-in-url@git.test/"+name), isUserKnown)
		}
	}
}

func TestSubmoduleListOfUnknownVersionIsRejected(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, path.Join(dir, submoduleListFile), `{"version":1,"urls":["https://git.test/lib"]}`)
	testutil.ExpectEqual(t, "URL", testutil.Must(ReadSubmoduleList(dir))[0], "https://git.test/lib")
	testutil.WriteFile(t, path.Join(dir, submoduleListFile), `{"version":2,"urls":[]}`)
	if _, err := ReadSubmoduleList(dir); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("error = %v", err)
	}
}

func FuzzRequestReachesOnlyReadEndpointsOfRepository(f *testing.F) {
	for _, suffix := range []string{"/info/refs", "/../other.git/info/refs", "/objects/../../other.git/HEAD", "/git-upload-pack", "/git-receive-pack", "/objects/info/packs"} {
		f.Add(suffix, "service=git-upload-pack&service=git-receive-pack", false)
		f.Add(suffix, "service=git-receive-pack", true)
	}
	forwardedURLs := make(chan *url.URL, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { forwardedURLs <- r.URL }))
	f.Cleanup(server.Close)
	handler := testutil.Must(NewHandler(Config{URL: server.URL + "/shop.git", OnError: func(string) {}}))
	f.Fuzz(func(t *testing.T, pathSuffix, query string, isPost bool) {
		request := httptest.NewRequest(http.MethodGet, "/", strings.NewReader(flushPacket))
		request.URL.Path, request.URL.RawQuery = PathPrefix+"0/repository.git"+pathSuffix, query
		if isPost {
			request.Method = http.MethodPost
		}
		handler.ServeHTTP(httptest.NewRecorder(), request)
		select {
		case forwarded := <-forwardedURLs:
			if !strings.HasPrefix(path.Clean(forwarded.Path), "/shop.git/") || strings.Contains(forwarded.String(), receivePack) {
				t.Errorf("%q was forwarded as %s", pathSuffix, forwarded)
			}
		default:
		}
	})
}
