//go:build conformance

package conformance

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func TestTransportsReturnEqualResultsWithQwenCode(t *testing.T) {
	t.Parallel()
	compareTransports(t, func(t *testing.T) target {
		s := startQwend(t)
		return target{
			url: s.url, workspace: s.workspace, home: s.home, qwen: true,
			permissionPrompt: "@shell touch asked", allowOptionID: "proceed_once", model: "$runtime|openai|demo(openai)",
		}
	})
}

func TestQwenSDKWorksAsItDoesWithQwenServe(t *testing.T) {
	t.Parallel()
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			qwendSteps := startQwend(t).runClientScript(t, "qwen-sdk.mjs", transport, "login")
			expectNoFailure(t, qwendSteps)
			if transport == wire.TransportREST {
				compareWithQwenServe(t, qwendSteps, startQwenServe(t).runClientScript(t, "qwen-sdk.mjs", transport))
			}
		})
	}
}

func TestOfficialClientWorks(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"http", "ws"} {
		t.Run(transport, func(t *testing.T) { expectNoFailure(t, startQwend(t).runClientScript(t, "acp-sdk.mjs", transport)) })
	}
}

func TestDisconnectUnderAutoReconnectRunsNoPromptTwice(t *testing.T) {
	t.Parallel()
	s := startQwend(t)
	for _, fallback := range []string{wire.TransportACPWS, wire.TransportREST} {
		expectNoFailure(t, s.runClientScript(t, "qwen-reconnect.mjs", fallback))
	}
}
