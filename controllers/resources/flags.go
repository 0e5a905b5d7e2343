package resources

import (
	"fmt"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// buildServeFlags returns the flags that only `qwend serve` takes.
func buildServeFlags(w *Workspace) flagList {
	idleTimeout, sessions := getIdleTimeout(w), w.Spec.Sessions
	grace := sessions.Grace.Duration
	if grace != 0 {
		grace = max(grace, 2*idleTimeout)
	}
	var flags flagList
	flags.addValue("hostname", "0.0.0.0") // For this address Go listens on both IPv4 and IPv6.
	flags.addValue("port", v1alpha1.APIPort)
	flags.addValue("admin-port", v1alpha1.AdminPort)
	flags.addValue("workspace", workspaceDir)
	flags.addValue("git-ref", dereference(w.Spec.Git).Ref)
	flags.addValue("state-dir", stateDir)
	flags.addValue("token-hash-file", controlDir+"/"+tokenHashFile)
	flags.addValue("stop-request-file", controlDir+"/"+stopRequestFile)
	flags.addValue("oom-kill-file", controlDir+"/"+oomKillFile)
	if w.Spec.Model == nil {
		// The daemon itself is the proxy for a model that agent.env names.
		flags.addValue("budget-file", controlDir+"/"+budgetFile)
	}
	flags.addValue("system-settings", daemonDir+"/system-settings.json")
	flags.addValue("log-format", "json")
	// On a busy node the agent starts slowly, and a restart would not be faster.
	flags.addValue("initialize-timeout-ms", (2 * time.Minute).Milliseconds())
	flags.addValue("heartbeat", min(idleTimeout/3, 10*time.Second))
	// An ingress controller with a longer keep-alive reuses a closing connection, and responds with 502.
	flags.addValue("keep-alive", getIngressTimeout(w)+5*time.Minute)
	flags.addValue("session-grace", grace)
	if sessions.Max != 0 {
		flags.addValue("max-sessions", sessions.Max)
	}
	flags.addValue("permission-policy", sessions.PermissionPolicy)
	flags.addDuration("permission-timeout", sessions.PermissionTimeout)
	flags.addDuration("turn-idle-timeout", sessions.TurnIdleTimeout)
	// A port-forward arrives on loopback, but its client is not local.
	flags.addSwitch("no-local-clients", sessions.PermissionPolicy == string(wire.PolicyLocalOnly))
	flags.addValue("setup-on-create", w.Spec.Setup.OnCreate)
	flags.addValue("setup-on-start", w.Spec.Setup.OnStart)
	flags.addDuration("setup-timeout", w.Spec.Setup.Timeout)
	flags.addSwitch("allow-client-mcp", dereference(w.Spec.Agent.AllowClientMCP))
	if needsCredentialProxy(&w.Spec) {
		flags.addValue("credential-proxy-dir", daemonDir)
		flags.addValue("model-port", credentialProxyPort)
	}
	return flags
}

// buildAgentFlags returns the flags that must be equal for `qwend install` and `qwend serve`.
func buildAgentFlags(spec *v1alpha1.QwenWorkspaceSpec) flagList {
	var flags flagList
	if model := spec.Model; model != nil {
		flags.addValue("model", model.Name)
		flags.addValue("model-base-url", model.BaseURL)
		flags.addValue("model-protocol", model.Protocol)
		if model.ContextWindow != 0 {
			flags.addValue("model-context-window", model.ContextWindow)
		}
	}
	flags.addValue("approval-mode", spec.Agent.ApprovalMode)
	flags.addSwitch("trust-repository", dereference(spec.Agent.TrustRepository))
	flags.addValue("agent-settings", string(dereference(spec.Agent.Settings).Raw))
	return flags
}

// buildDrainFlag leaves the daemon part of graceSeconds to close its streams before the kubelet kills it.
func buildDrainFlag(graceSeconds int64) string {
	grace := time.Duration(graceSeconds) * time.Second
	return fmt.Sprintf("--drain-timeout=%s", max(grace-10*time.Second, grace/2, time.Second))
}

// flagList holds the arguments of a container.
type flagList []string

// addValue appends --name=value, unless value formats as the empty string.
func (f *flagList) addValue(name string, value any) {
	if text := fmt.Sprint(value); text != "" {
		*f = append(*f, "--"+name+"="+escapeExpansion(text))
	}
}

// addDuration appends --name=value, unless value is nil.
func (f *flagList) addDuration(name string, value *v1alpha1.Duration) {
	if value != nil {
		f.addValue(name, value.Duration)
	}
}

// addSwitch appends --name if enabled is true.
func (f *flagList) addSwitch(name string, enabled bool) {
	if enabled {
		*f = append(*f, "--"+name)
	}
}

// listUnescapedArgs returns the arguments for a lifecycle hook, in which the kubelet expands nothing.
func (f *flagList) listUnescapedArgs() (args []string) {
	for _, argument := range *f {
		args = append(args, strings.ReplaceAll(argument, "$$", "$"))
	}
	return args
}

// escapeExpansion prevents the kubelet from expanding $(VARIABLE) in text.
func escapeExpansion(text string) string { return strings.ReplaceAll(text, "$", "$$") }
