package gitproxy_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestSubmoduleOutsideAllowedPrefixesGetsNoCredentials(t *testing.T) {
	handler := testutil.Must(gitproxy.NewHandler(gitproxy.Config{URL: "https://git.test/team/shop", AllowedURLPrefixes: []string{"https://git.test/team/"}}))
	for url, expected := range map[string]bool{
		"https://git.test/team/library": true, "git@git.test:team/library.git": true,
		"https://git.test/other/library": false, "git@git.test:other/library.git": false,
	} {
		testutil.ExpectEqual(t, "AdmitSubmodule of "+url, handler.AdmitSubmodule(url), expected)
	}
}
