package conformance

import (
	"net/url"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func callCommands(r *recorder) {
	check := object{"commandId": "check:1"}
	run := withMember(withMember(check, "waitMs", 30000), "command", "echo failed >&2; exit 3")
	r.expectSuccess(wire.RunCommand.Operation, run, `"exitCode":3`)
	r.expectRejection(wire.RunCommand.Operation, withMember(run, "command", "true"), wire.CodeIdempotencyKeyConflict)
	r.expectSuccess(wire.GetCommand.Operation, check, `"output":"failed\n"`)
	r.expectSuccess(wire.CancelCommand.Operation, check, `"state":"failed"`)
	r.expectRejection(wire.GetCommand.Operation, object{"commandId": "none"}, wire.CodeCommandNotFound)
}

// callGit makes the workspace a checkout. Its commit is the same on every transport.
func callGit(r *recorder) {
	branch := object{"branch": "qwen/a"}
	r.expectRejection(wire.Push.Operation, object{"branch": "a..b"}, wire.CodeInvalidBranch)
	r.expectSuccess(wire.RunCommand.Operation, object{"commandId": "init", "waitMs": 30000, "command": `set -e
		export GIT_AUTHOR_DATE=2026-01-01T00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00Z
		git init -q -b main; git init -q --bare ../origin.git; git remote add origin ../origin.git
		echo '*' >.git/info/exclude; git add -f image.bin; git -c user.name=A -c user.email=a@example.com commit -qm first`}, `"succeeded"`)
	r.expectSuccess(wire.GetPushStatus.Operation, nil, `"hasUnpushedWork":true`)
	r.expectSuccess(wire.Push.Operation, branch, `"outcome":"updated"`)
	r.expectSuccess(wire.Push.Operation, branch, `"outcome":"up_to_date"`)
	r.expectSuccess(wire.GetPushStatus.Operation, nil, `"hasUnpushedWork":false`)
	r.expectRejection(wire.ExportChanges.Operation, object{"base": "none"}, wire.CodeExportFailed)
	r.expectUncomparedSuccess(wire.ExportChanges.Operation, object{"format": "stat"}, `"data":"cXdlbmQtc25hcHNob3Qv`) // qwend-snapshot/
	r.expectUncomparedSuccess(wire.GetExportSource.Operation, nil, `"sourceId"`)
}

func callPorts(r *recorder) {
	daemonPort := testutil.Must(strconv.Atoi(testutil.Must(url.Parse(r.url)).Port()))
	r.expectUncomparedSuccess(wire.ListPorts.Operation, nil, `"ports":[`)
	r.expectSuccess(wire.ForwardPort.Operation, object{"port": 3000}, `"port":3000`)
	r.expectRejection(wire.ForwardPort.Operation, object{"port": 65536}, wire.CodeInvalidParams)
	r.expectRejection(wire.ForwardPort.Operation, object{"port": daemonPort}, wire.CodePortForbidden)
	r.records = r.records[:len(r.records)-1] // The message has the port.
}

// expectUncomparedSuccess is expectSuccess for a result that differs between daemons.
func (r *recorder) expectUncomparedSuccess(op *wire.Operation, params object, expected string) {
	r.t.Helper()
	r.expectSuccess(op, params, expected)
	r.records = r.records[:len(r.records)-1]
}
