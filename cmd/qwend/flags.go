package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon"
)

// serveFlags is the command line of qwend serve.
type serveFlags struct {
	hostname        string
	port, adminPort uint16
	workspaceDir    string
	token           string
	tokenHashFile   string
	stopRequestFile string
	tlsCert, tlsKey string
	drainTimeout    time.Duration
	logFormat       string
	web             bool

	bridge    bridge.Options
	daemon    daemon.Options
	access    accessFlags
	agent     agentFlags
	workspace workspaceFlags
}

// flagVariables maps a flag to the environment variable that provides its default.
var flagVariables = map[string]string{
	"prompt-deadline-ms":     "QWEN_SERVE_PROMPT_DEADLINE_MS",
	"writer-idle-timeout-ms": "QWEN_SERVE_WRITER_IDLE_TIMEOUT_MS",
}

func (f *serveFlags) bindFlags(flags *pflag.FlagSet) {
	f.bridge, f.daemon = bridge.DefaultOptions(), daemon.DefaultOptions()
	b, d := &f.bridge, &f.daemon
	flags.SortFlags = false

	flags.StringVar(&f.hostname, "hostname", "127.0.0.1", "address to listen on")
	flags.Uint16Var(&f.port, "port", 4170, "port of the API; 0 selects a free port")
	flags.Uint16Var(&f.adminPort, "admin-port", 0, "port of /healthz, /readyz, /metrics and /activity, which need no token; disabled unless set, and 0 selects a free port")
	flags.StringVar(&f.workspaceDir, "workspace", ".", "the agent's working directory")
	flags.StringVar(&b.ClonedRef, "git-ref", "", "branch, tag or commit that --workspace was cloned at, which its changes are compared with (default: origin's default branch)")
	flags.StringVar(&b.StateDir, "state-dir", "", "directory that stores the sessions (default: a subdirectory of the user's state directory)")
	flags.StringVar(&f.token, "token", "", "token that clients present (default $QWEN_SERVER_TOKEN, otherwise generated and printed once)")
	flags.StringVar(&f.tokenHashFile, "token-hash-file", "", "file with the token's SHA-256 in hexadecimal, read again when it changes")
	f.access.bindFlags(flags)
	flags.StringVar(&f.tlsCert, "tls-cert", "", "certificate to serve HTTPS with, in PEM")
	flags.StringVar(&f.tlsKey, "tls-key", "", "key of --tls-cert")
	flags.StringSliceVar(&d.AllowedHosts, "allow-host", nil, "accepted Host header value (default: loopback names when listening on loopback, otherwise any)")
	flags.StringSliceVar(&d.AllowedOrigins, "allow-origin", nil, `additional origin allowed by CORS, or "*"`)
	flags.BoolVar(&b.AllowClientMCP, "allow-client-mcp", false, "run the MCP servers that clients configure")
	flags.BoolVar(&d.NoACP, "no-acp-http", os.Getenv("QWEN_SERVE_ACP_HTTP") == "0", "disable /acp (also QWEN_SERVE_ACP_HTTP=0)")
	flags.BoolVar(&d.NoWeb, "no-web", false, "disable the web console")

	flags.DurationVar(&b.SessionGrace, "session-grace", b.SessionGrace, "how long a turn from /acp continues with no subscriber; 0 means no timeout")
	flags.DurationVar(&b.TurnIdleTimeout, "turn-idle-timeout", b.TurnIdleTimeout, "how long a turn may have no output, no running tool and no pending request; 0 means no timeout")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 5*time.Minute, "how long turns may continue after SIGTERM")
	flags.StringVar(&f.stopRequestFile, "stop-request-file", "", "file that, when not empty, makes the daemon reject new turns once it is idle")
	flags.DurationVar(&d.Heartbeat, "heartbeat", d.Heartbeat, "maximum interval between writes on a stream")
	flags.DurationVar(&d.KeepAlive, "keep-alive", d.KeepAlive, "how long an idle connection stays open")
	flags.StringVar((*string)(&b.PermissionPolicy), "permission-policy", string(b.PermissionPolicy), "who decides a permission request: first-responder, designated, consensus or local-only")
	flags.BoolVar(&b.NoLocalClients, "no-local-clients", false, "count no client as local under local-only; for a pod, where a port-forward arrives on loopback")
	flags.IntVar(&b.ConsensusQuorum, "consensus-quorum", 0, "votes that decide under consensus; 0 means a majority")
	flags.DurationVar(&b.PermissionTimeout, "permission-timeout", b.PermissionTimeout, "how long a permission request waits; 0 means no timeout")

	flags.IntVar(&b.MaxSessions, "max-sessions", b.MaxSessions, "maximum number of sessions in use; 0 means no limit")
	flags.IntVar(&d.MaxConnections, "max-connections", d.MaxConnections, "maximum number of /acp connections in use; 0 means no limit")
	flags.IntVar(&b.MaxPendingPrompts, "max-pending-prompts-per-session", b.MaxPendingPrompts, "maximum number of running and queued prompts of a session; 0 means no limit")
	flags.Int64Var(&b.Log.MaxLogBytes, "max-session-log-bytes", b.Log.MaxLogBytes, "size above which the oldest segment of a session's log is deleted")
	flags.Int64Var(&b.Log.MaxTotalBytes, "max-log-bytes", b.Log.MaxTotalBytes, "total size of all logs above which the oldest segments are deleted")
	flags.Int64Var(&b.MaxCheckpointBytes, "max-checkpoint-bytes", b.MaxCheckpointBytes, "size above which the oldest checkpoints are deleted, at most a tenth of the volume; 0 disables checkpoints")
	flags.IntVar(&b.Log.TailEvents, "event-ring-size", b.Log.TailEvents, "maximum number of events of a session that are cached in memory; it does not limit replay")
	flags.IntVar(&b.MaxHistoryBytes, "compacted-replay-max-bytes", b.MaxHistoryBytes, "maximum size of the history in a REST load response; 0 means no limit")

	flags.Var((*milliseconds)(&b.PromptDeadline), "prompt-deadline-ms", "deadline of every turn; 0 means no deadline")
	flags.Var((*milliseconds)(&d.PeerTimeout), "writer-idle-timeout-ms", "how long a client may neither read nor answer; at least three heartbeats")
	flags.Var((*milliseconds)(&b.PermissionTimeout), "permission-response-timeout-ms", "--permission-timeout, in milliseconds")
	flags.Var((*milliseconds)(&b.InitializeTimeout), "initialize-timeout-ms", "how long the agent may take to start")
	flags.Var((*milliseconds)(&b.CallTimeout), "session-restore-timeout-ms", "how long the agent may take to start, restore or configure a session")
	flags.Var((*milliseconds)(&b.IdleTimeout), "session-idle-timeout-ms", "how long an unused session stays in memory; 0 means no timeout")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json; QWEN_SERVE_DEBUG=1 logs more")

	// These flags have no effect, and are accepted because scripts for qwen serve pass them.
	flags.BoolVar(&f.web, "web", true, "")
	flags.Bool("require-auth", true, "")
	flags.Bool("http-bridge", true, "")
	for _, name := range []string{"web", "require-auth", "http-bridge"} {
		flags.Lookup(name).Hidden = true
	}
	f.agent.bindFlags(flags)
	f.workspace.bindFlags(flags)
	bindSetupFlags(flags, &f.bridge.Setup)
}

// validateFlags applies environment variables and dependent defaults, and checks the result.
func (f *serveFlags) validateFlags(flags *pflag.FlagSet) (err error) {
	for name, variable := range flagVariables {
		if value := os.Getenv(variable); value != "" && !flags.Changed(name) {
			if setErr := flags.Set(name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, setErr))
			}
		}
	}
	flags.Visit(func(flag *pflag.Flag) {
		if kind := flag.Value.Type(); slices.Contains([]string{"int", "int64", "duration"}, kind) && flag.Value.String()[0] == '-' {
			err = errors.Join(err, fmt.Errorf("--%s must not be negative", flag.Name))
		}
	})
	require := func(holds bool, message string) {
		if !holds {
			err = errors.Join(err, errors.New(message))
		}
	}
	policies := []wire.PermissionPolicy{wire.PolicyFirstResponder, wire.PolicyDesignated, wire.PolicyConsensus, wire.PolicyLocalOnly}
	require(slices.Contains(policies, f.bridge.PermissionPolicy), "--permission-policy must be first-responder, designated, consensus or local-only")
	require(f.daemon.Heartbeat != 0, "--heartbeat must not be zero")
	require(f.bridge.InitializeTimeout != 0, "--initialize-timeout-ms must not be zero")
	require((f.tlsCert == "") == (f.tlsKey == ""), "--tls-cert and --tls-key must be set together")
	require(f.token == "" || f.tokenHashFile == "", "set --token or --token-hash-file, not both")
	require(f.logFormat == "text" || f.logFormat == "json", "--log-format must be text or json")

	f.daemon.NoWeb = f.daemon.NoWeb || !f.web
	if daemon.IsLoopback(f.hostname) {
		f.daemon.AllowedHosts = append(f.daemon.AllowedHosts, "localhost")
	}
	return errors.Join(err, f.workspace.applyFlags(&f.bridge.Workspace))
}

// milliseconds is a duration in the format of the flags of qwen serve.
type milliseconds time.Duration

func (m *milliseconds) Type() string { return "ms" }
func (m *milliseconds) String() string {
	return strconv.FormatInt(time.Duration(*m).Milliseconds(), 10)
}

func (m *milliseconds) Set(text string) error {
	count, err := strconv.ParseUint(text, 10, 40)
	if err != nil {
		return errors.New("expected an integer number of milliseconds")
	}
	*m = milliseconds(time.Duration(count) * time.Millisecond)
	return nil
}
