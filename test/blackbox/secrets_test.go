package blackbox

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestSecretsInAgentOutputAreRedacted(t *testing.T) {
	t.Parallel()
	d := startDaemonWith(t, testdaemon.Options{
		Agent: []string{"sh", "-c", `echo "$OPENAI_API_KEY"; printf 'refused: %s\n%390s%s\n' "$DATABASE_URL" . "$OPENAI_API_KEY" >&2; exit 1`},
		Env:   []string{"QWEN_SERVE_DEBUG=1", "OPENAI_BASE_URL=", "OPENAI_API_KEY=sesame-0123456789", "DATABASE_URL=postgres://me:sesame-of-mine@db.test"},
	})
	_, err := d.Target.CreateSession(d.Ctx)
	expectRejection(t, err, http.StatusBadGateway, wire.CodeAgentUnavailable)
	response, adminErr := rawclient.Target{URL: d.AdminURL, HTTP: d.Target.HTTP}.Do(d.Ctx, http.MethodGet, "/activity", nil)
	testutil.RequireNoError(t, adminErr)
	defer response.Body.Close()
	activity, adminErr := io.ReadAll(response.Body)
	testutil.RequireNoError(t, adminErr)
	d.Stop()
	for where, text := range map[string]string{"the error": wire.AsError(err).Message, "the admin port": string(activity), "the log": d.Output()} {
		if strings.Contains(text, "sesame") || !strings.Contains(text, "refused: postgres://me:***@db.test") {
			t.Errorf("%s has %s", where, text)
		}
	}
}

func TestHashFileAcceptsBOMUppercaseAndSha256sumOutput(t *testing.T) {
	t.Parallel()
	hash, path := bearer.HashToken(testdaemon.Token), filepath.Join(t.TempDir(), "hash")
	startWithHash := func(content string) *fixture {
		testutil.RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
		return startDaemon(t, "--token-hash-file", path)
	}
	for _, content := range []string{hash + "  -\n", "\uFEFF" + strings.ToUpper(hash) + "\r\n"} {
		d := startWithHash(content)
		d.CreateSession()
		d.Stop()
	}
	d := startWithHash("\n")
	_, err := d.Target.CreateSession(d.Ctx)
	expectRejection(t, err, http.StatusUnauthorized, wire.CodeUnauthorized)
	testutil.ExpectEqual(t, "the daemon names the cause", strings.Contains(d.Output(), "hash file is empty"), true)
}
