package agent

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestSessionIDIsAcceptedOnlyWhileItIsBoundOrMayBeStarting(t *testing.T) {
	var orphanIDs []string
	router := NewRouter(RouterOptions{OnOrphan: func(id string) { orphanIDs = append(orphanIDs, id) }})
	testutil.ExpectEqual(t, "accepted before any start", router.AcceptsSession("started"), false)

	endStart := router.BeginStart("")
	testutil.ExpectEqual(t, "accepted during a start", router.AcceptsSession("started") && router.AcceptsSession("timed-out"), true)
	receiver := new(struct{ Receiver })
	router.Bind("started", receiver)
	endStart()
	testutil.ExpectEqual(t, "orphans", strings.Join(orphanIDs, " "), "timed-out")
	testutil.ExpectEqual(t, "accepted while bound", router.AcceptsSession("started"), true)

	router.Unbind("started", receiver)
	testutil.ExpectEqual(t, "accepted after a close", router.AcceptsSession("started"), false)
}
