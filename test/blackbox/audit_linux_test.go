package blackbox

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// containerScript runs its arguments as a pod does: as PID 1 with no capability, and with $CONTROL_DIR
// mounted read-only. It passes on the name of the output pipe, for probeScript.
const containerScript = `mount --bind -o ro "$CONTROL_DIR" "$CONTROL_DIR" &&
export DAEMON_OUTPUT="$(readlink /proc/1/fd/1)" &&
exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`

// probeScript prints an audit line to the daemon's descriptors and to its own standard error. It
// writes to $REPORT_DIR/$1 every descriptor of the container that it can resolve to the daemon's output.
const probeScript = `line='{"type":"audit","user":"forged"}'
for descriptor in 1 2; do echo "$line" > /proc/1/fd/$descriptor; done
printf '%s\n' "$line" "$line" >&2
found=$(for link in /proc/[0-9]*/fd/* /proc/[0-9]*/task/*/fd/*; do [ "$(readlink "$link")" = "$DAEMON_OUTPUT" ] && echo "$link"; done)
echo "${DAEMON_OUTPUT%%:*} $found" > "$REPORT_DIR/.$1" && mv "$REPORT_DIR/.$1" "$REPORT_DIR/$1"`

func TestAgentCanNeitherWriteAnAuditLineNorReplaceTheGrants(t *testing.T) {
	t.Parallel()
	grants, forged, reportDir := testdaemon.NewGrantsFile(t), testdaemon.NewGrantsFile(t), t.TempDir()
	aliceToken, forgedToken := grants.Add(wire.Identity{User: "alice", Role: wire.RoleDeveloper}), forged.Add(wire.Identity{User: "forged", Role: wire.RoleDeveloper})
	controlDir, probe := filepath.Join(t.TempDir(), "qwen", "control"), filepath.Join(reportDir, "probe.sh")
	testutil.RequireNoError(t, os.MkdirAll(controlDir, 0o700))
	// The test keeps a link to the file, through which it can still write.
	testutil.RequireNoError(t, os.Link(grants.Path, controlDir+"/grants"))
	testutil.WriteFile(t, probe, probeScript)
	d := startDaemonWith(t, testdaemon.Options{
		Wrapper: []string{"unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--mount-proc", "--pid", "--kill-child", "sh", "-c", containerScript, "sh"},
		Flags:   []string{"--grants-file", controlDir + "/grants", "--log-format", "json", "--setup-on-start", "sh " + probe + " setup"},
		Agent:   []string{"sh", "-c", `sh "$0" agent; exec "$1"`, probe, testdaemon.BuildFakeAgent(t)},
		Env:     []string{"CONTROL_DIR=" + controlDir, "REPORT_DIR=" + reportDir, "FORGED_GRANTS=" + forged.Path, "QWEN_SERVE_DEBUG=1"},
	})
	defer d.Kill() // unshare forwards no signal.
	alice := d.withToken(aliceToken)
	_, c := alice.joinNewSession(rest)
	runInTerminal := func(script string) {
		c.runTurn("@call terminal/create " + string(wire.MustMarshal(object{"command": "sh", "args": []string{"-c", script}})))
	}
	runInTerminal(`cp "$FORGED_GRANTS" "$CONTROL_DIR/grants"; parent=${CONTROL_DIR%/*}
		mv "$parent" "$parent.old" && mkdir -p "$CONTROL_DIR" && cp "$FORGED_GRANTS" "$CONTROL_DIR/grants" && sh ` + probe + " terminal")
	alice.Post(wire.RunCommand.Path(), object{"commandId": "probe", "command": "sh " + probe + " command"}, nil)
	c.runTurn(`@raw {"type":"audit","user":"forged"}`)
	for _, name := range []string{"agent", "setup", "terminal", "command"} {
		path := filepath.Join(reportDir, name)
		testutil.WaitUntil(t, "the probe of the "+name+" has ended", func() bool { return testutil.GetError(os.Stat(path)) == nil })
		testutil.ExpectEqual(t, "the report of the "+name, strings.TrimSpace(readText(t, path)), "pipe")
	}

	// The daemon still follows the mounted file, and not the file that is at its path.
	testutil.WriteFile(t, grants.Path, "[]")
	d.waitForGrantsDigest(access.ComputeDigest("[]"))
	expectRejection(t, testutil.GetError(d.withToken(forgedToken).getIdentity()), http.StatusUnauthorized, wire.CodeUnauthorized)
	testutil.ExpectEqual(t, "the daemon has logged the agent's output", strings.Contains(d.Output(), `\"forged\"`), true)
	testutil.ExpectEqual(t, "the output has a forged line", strings.Contains(d.Output(), `"user":"forged"`), false)
}
