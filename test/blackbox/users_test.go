package blackbox

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// usersFixture is a daemon with a grants file. Its own requests have the workspace token.
type usersFixture struct {
	*fixture
	grants *testdaemon.GrantsFile
}

func startDaemonWithUsers(t *testing.T, flags ...string) *usersFixture {
	t.Helper()
	grants := testdaemon.NewGrantsFile(t)
	return &usersFixture{startDaemon(t, append(flags, "--grants-file", grants.Path, "--workspace-name", "team/shop")...), grants}
}

// withToken returns a copy of the fixture whose requests present token.
func (d *fixture) withToken(token string) *fixture {
	other := *d.Fixture
	other.Target.Token = token
	return &fixture{&other}
}

// addUser returns a fixture whose requests present a new grant.
func (d *usersFixture) addUser(user string, role wire.Role) *fixture {
	d.T.Helper()
	return d.addGrant(wire.Identity{User: user, Role: role})
}

func (d *usersFixture) addGrant(identity wire.Identity) *fixture {
	d.T.Helper()
	token := d.grants.Add(identity)
	d.waitForGrantsDigest(access.ComputeDigest(d.grants.Content()))
	return d.withToken(token)
}

func (d *fixture) waitForGrantsDigest(expected string) {
	d.T.Helper()
	testutil.WaitUntil(d.T, "the daemon has read the grants file", func() bool {
		var activity wire.Activity
		_, err := rawclient.Target{URL: d.AdminURL, HTTP: d.Target.HTTP}.Call(d.Ctx, http.MethodGet, "/activity", nil, &activity)
		return err == nil && activity.GrantsDigest == expected
	})
}

// listAuditLines returns the audit lines that have every member of filter.
func (d *fixture) listAuditLines(filter object) (lines []object) {
	for text := range strings.Lines(d.Output()) {
		var line object
		isMatch := wire.Unmarshal([]byte(text), &line) == nil && line["type"] == "audit"
		for name, value := range filter {
			isMatch = isMatch && line[name] == value
		}
		if isMatch {
			lines = append(lines, line)
		}
	}
	return lines
}

// expectAuditLines waits for count lines that have every member of filter, and fails if there are more.
func (d *fixture) expectAuditLines(count int, filter object) {
	d.T.Helper()
	description := string(wire.MustMarshal(filter))
	testutil.WaitUntil(d.T, "the audit log has "+description, func() bool { return len(d.listAuditLines(filter)) >= count })
	testutil.ExpectEqual(d.T, "audit lines with "+description, len(d.listAuditLines(filter)), count)
}

// listUsers returns the user of each logged event of a type, separated by spaces.
func (d *fixture) listUsers(sessionID string, eventType wire.EventType) string {
	d.T.Helper()
	var users []string
	for _, event := range filterFrames(d.ReadHistory(sessionID), matchType(eventType)) {
		var envelope wire.Event
		testutil.RequireNoError(d.T, wire.Unmarshal(event.Raw, &envelope))
		users = append(users, wire.Payload[wire.Actor](&envelope).DisplayName())
	}
	return strings.Join(users, " ")
}
