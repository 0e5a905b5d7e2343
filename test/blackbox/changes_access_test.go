package blackbox

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestViewerReadsNeitherIgnoredNorUnchangedFilesThroughDiffs(t *testing.T) {
	grants := testdaemon.NewGrantsFile(t)
	token := grants.Add(wire.Identity{User: "bob", Role: wire.RoleViewer})
	f := newCheckoutFixture(t, "echo sesame > unchanged && git add . && git commit -qm second && git clone -q --bare . .git/origin && "+
		"git remote add origin $PWD/.git/origin && git fetch -q origin && git remote set-head origin -a", "--grants-file", grants.Path)
	f.runTurn("echo sesame > .env && echo visible > '*' && ln -s .env link")
	viewer := (&fixture{f.Fixture}).withToken(token)
	for _, route := range []string{wire.GetWorkspaceDiff.Path(), wire.GetTurnDiff.Path()} {
		for query, isVisible := range map[string]bool{"": true, "format=full-patch": true, "path=*": true, "path=.env": false, "path=unchanged": false, "path=link": false} {
			var diff wire.Diff
			testutil.RequireNoError(t, viewer.Call(http.MethodGet, route+"?"+query, nil, &diff))
			text := string(diff.Output) + string(wire.MustMarshal(diff.Files))
			if strings.Contains(text, "sesame") || strings.Contains(text, "visible") != isVisible {
				t.Errorf("%s?%s returned %s", route, query, text)
			}
		}
	}
}

func TestPushIsLoggedOnceInTheSessionThatChangedFilesLast(t *testing.T) {
	origin := t.TempDir()
	f := newCheckoutFixture(t, "git clone -q --bare . "+origin+" && git remote add origin "+origin+" && git fetch -q origin && "+
		"git config user.name Test && git config user.email test@example.test")
	f.runTurn("echo 1 > first")
	testutil.Must(f.client.Push(f.Ctx, wire.PushParams{Branch: "loaded"}))
	f.Stop()
	f.Start()
	d := &fixture{f.Fixture}
	d.Post(wire.Push.Path(), wire.PushParams{Branch: "unloaded"}, nil)
	testutil.ExpectEqual(t, "users", d.listUsers(f.sessionID, wire.EventPushed), "token token")
}
