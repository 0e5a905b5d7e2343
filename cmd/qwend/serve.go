package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// softMemoryLimit is the heap size above which the garbage collector runs
// eagerly instead of letting the heap double. It is not the
// container's limit, most of which belongs to the agent and its commands.
const softMemoryLimit = 2 * memlimit.Bytes

func newServeCommand() *cobra.Command {
	var flags serveFlags
	command := &cobra.Command{
		Use:   "serve [flags] [-- AGENT COMMAND...]",
		Short: "Serve an agent's sessions over REST and /acp",
		Long: `Serve an agent's sessions over REST and /acp.

The agent is "qwen --acp" unless a command follows "--". On SIGTERM or Ctrl-C
the running turns may finish; a second signal stops the daemon at once.`,
		Example: `  # Serve Qwen Code in the current directory, with a new token
  qwend serve

  # Serve another ACP agent to the network
  QWEN_SERVER_TOKEN=... qwend serve --hostname 0.0.0.0 --workspace ~/shop -- my-agent --acp`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return fmt.Errorf(`unexpected argument %q: the agent's command must follow "--"`, args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, agentCommand []string) error {
			if err := flags.validateFlags(command.Flags()); err != nil {
				return err
			}
			return runServer(&flags, command.Flags().Changed("admin-port"), agentCommand, command.OutOrStdout())
		},
	}
	flags.bindFlags(command.Flags())
	return command
}

func runServer(f *serveFlags, withAdmin bool, agentCommand []string, out io.Writer) error {
	ctx, stop, release := watchSignals()
	defer release()
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	log := newLogger(f.logFormat)
	// The metrics library complains that a non-dumpable process cannot read its own /proc/self/io.
	slog.SetDefault(log)
	slog.SetLogLoggerLevel(slog.LevelDebug)
	f.bridge.Logger, f.daemon.Logger = log, log

	generated, err := f.setUpToken(ctx, log)
	if err != nil {
		return err
	}
	dir, err := resolvePath(f.workspaceDir)
	if err != nil {
		return fmt.Errorf("--workspace: %w", err)
	}
	f.daemon.Audit = f.access.newAuditLog(out, dir, log)
	f.bridge.Audit = f.daemon.Audit
	if f.daemon.Grants, err = f.access.watchGrants(ctx, dir, log); err != nil {
		return err
	}
	b, err := f.openBridge(ctx, dir, agentCommand)
	if err != nil {
		return err
	}
	f.daemon.Bridge = b
	server := daemon.New(f.daemon)

	run := daemon.RunOptions{Stop: stop, DrainTimeout: f.drainTimeout}
	err = f.openListeners(ctx, server, withAdmin, &run)
	if err == nil && f.stopRequestFile != "" {
		err = daemon.WatchFile(ctx, f.stopRequestFile, log, func(request string) error {
			b.Activity.RequestStop(request)
			return nil
		})
	}
	if err != nil {
		release() // The agent has nothing to finish.
		return errors.Join(err, b.Close(ctx))
	}
	printAddresses(out, run, generated)
	defer f.agent.credentials.budget.flushCounter(ctx)
	return server.Run(ctx, run)
}

// watchSignals returns a channel that the first signal closes, and a context that the second ends.
func watchSignals() (ctx context.Context, first <-chan struct{}, release func()) {
	signals, stop := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		close(stop)
		<-signals
		cancel()
	}()
	return ctx, stop, cancel
}

func newLogger(format string) *slog.Logger {
	// Output of the agent, the model or a library can contain a secret.
	options := &slog.HandlerOptions{Level: slog.LevelInfo, ReplaceAttr: redact.Attrs(redact.InEnv(os.Environ())...)}
	if os.Getenv("QWEN_SERVE_DEBUG") == "1" {
		options.Level = slog.LevelDebug
	}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// setUpToken returns the token if it had to generate one.
func (f *serveFlags) setUpToken(ctx context.Context, log *slog.Logger) (generated string, err error) {
	f.daemon.Token = new(daemon.Token)
	if f.tokenHashFile != "" {
		if _, err = os.Stat(f.tokenHashFile); err == nil {
			err = daemon.WatchFile(ctx, f.tokenHashFile, log, func(content string) error {
				if content == "" {
					log.Warn("The token's hash file is empty, so no token is valid", "path", f.tokenHashFile)
				}
				hash, _, _ := strings.Cut(content, " ") // sha256sum adds the name of its input.
				return f.daemon.Token.SetHash(hash)
			})
		}
		if err != nil {
			return "", fmt.Errorf("--token-hash-file: %w", err)
		}
		return "", nil
	}
	token := bearer.ParseToken(cmp.Or(process.HideArgument(f.token), os.Getenv("QWEN_SERVER_TOKEN")))
	if strings.ContainsFunc(token, unicode.IsControl) {
		return "", errors.New("the token must be one line, or no client could send it")
	}
	if token == "" {
		generated = rand.Text() + rand.Text()
	}
	return generated, f.daemon.Token.SetHash(bearer.HashToken(cmp.Or(token, generated)))
}

func (f *serveFlags) openBridge(ctx context.Context, dir string, agentCommand []string) (_ *bridge.Bridge, err error) {
	options := f.bridge
	if options.StateDir == "" {
		if options.StateDir, err = getDefaultStateDir(dir); err != nil {
			return nil, err
		}
	}
	// Preparing the agent cleans up the state directory, which requires its lock.
	unlock, err := bridge.LockState(options.StateDir)
	if err != nil {
		return nil, err
	}
	options.Workspace.Dir = dir
	launcher, err := f.agent.prepareAgent(ctx, &options, agentCommand)
	if err := errors.Join(err, unlock()); err != nil {
		return nil, err
	}
	// An idle daemon collects no garbage, and would keep what its last turn needed for minutes.
	options.OnIdle = debug.FreeOSMemory
	return f.agent.newBridge(ctx, options, launcher)
}

func getDefaultStateDir(workspace string) (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if base == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("set --state-dir: %w", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	sum := sha256.Sum256([]byte(workspace))
	return filepath.Join(base, "qwend", fmt.Sprintf("%s-%x", filepath.Base(workspace), sum[:6])), nil
}

func (f *serveFlags) openListeners(ctx context.Context, server *daemon.Server, withAdmin bool, run *daemon.RunOptions) (err error) {
	if f.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		run.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	address := func(port uint16) string { return net.JoinHostPort(f.hostname, strconv.Itoa(int(port))) }
	if run.API, err = server.Listen(ctx, address(f.port)); err == nil && withAdmin {
		run.Admin, err = server.Listen(ctx, address(f.adminPort))
	}
	return err
}

func printAddresses(out io.Writer, run daemon.RunOptions, generatedToken string) {
	if generatedToken != "" {
		fmt.Fprintf(out, "qwend token (shown only now): %s\n", generatedToken)
	}
	if run.Admin != nil {
		fmt.Fprintf(out, "qwend admin listening on http://%s\n", run.Admin.Addr())
	}
	scheme := "http"
	if run.TLS != nil {
		scheme = "https"
	}
	fmt.Fprintf(out, "qwend listening on %s://%s\n", scheme, run.API.Addr())
}
