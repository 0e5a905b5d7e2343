package plugin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

// portMapping forwards the port local, or a free port if that is 0, to the workspace's port remote.
type portMapping struct{ local, remote uint16 }

// forwarder serves the port mappings of one command.
type forwarder struct {
	env    *cli.Env
	remote *target.Target
	daemon *client.Client
}

func newForwardCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forward (NAME | --url URL) [[LOCAL:]PORT...]",
		Short: "Forward local ports to a workspace, or list its ports",
		Long: `Forward ports of this machine's loopback interface to those of a workspace, until
Ctrl-C. A connection wakes the workspace and keeps it awake; between connections
it may sleep. With no port, list the ports that are listening in the workspace.`,
		Example: `  kubectl qwen forward shop
  kubectl qwen forward shop 3000

  # Local port 8080 to 3000, and a free local port to 5432
  kubectl qwen forward shop 8080:3000 :5432`,
	}
	remote := target.AddFlags(cmd, env)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		portArgs, err := remote.ParseArgs(cmd, args, len(args))
		if err != nil {
			return err
		}
		mappings := make([]portMapping, len(portArgs))
		for index, arg := range portArgs {
			if mappings[index], err = parsePortMapping(arg); err != nil {
				return cli.NewUsageError(cmd, err)
			}
		}
		locate, err := remote.NewLocator()
		if err != nil {
			return err
		}
		// REST holds no connection, so only the forwarded connections keep the workspace awake.
		retry := client.Retry{OutageLimit: remote.OutageLimit, Transports: []string{wire.TransportREST}}
		f := &forwarder{env: env, remote: remote, daemon: client.New(client.NewReconnecting(client.Config{Resolver: locate.ResolveEndpoint}, retry))}
		defer f.daemon.Close()
		if len(mappings) == 0 {
			return remote.ExplainError(f.printPorts(cmd.Context()))
		}
		return f.serveMappings(cmd.Context(), mappings)
	}
	return cmd
}

func parsePortMapping(text string) (portMapping, error) {
	localText, remoteText, hasLocal := strings.Cut(text, ":")
	if !hasLocal {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint("0"+localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return portMapping{}, fmt.Errorf("%q must be PORT or LOCAL:PORT, with ports from 1 to 65535", text)
	}
	return portMapping{local: uint16(local), remote: uint16(remote)}, nil
}

func (f *forwarder) printPorts(ctx context.Context) error {
	list, err := f.daemon.ListPorts(ctx)
	if err != nil {
		return err
	}
	if len(list.Ports) == 0 {
		f.env.Logf("No port is listening in the workspace.")
		return nil
	}
	rows := [][]string{{"PORT", "PROCESS"}}
	for _, port := range list.Ports {
		rows = append(rows, []string{strconv.Itoa(port.Port), port.Process})
	}
	return output.WriteTable(f.env.Out, rows)
}

// serveMappings returns nil once ctx ends.
func (f *forwarder) serveMappings(ctx context.Context, mappings []portMapping) error {
	remotePorts := map[*net.TCPListener]int{}
	defer func() {
		for listener := range remotePorts {
			listener.Close()
		}
	}()
	var announcement strings.Builder
	for _, mapping := range mappings {
		if _, err := f.daemon.ForwardPort(ctx, wire.PortRef{Port: int(mapping.remote)}); err != nil {
			return f.remote.ExplainError(err)
		}
		listeners, err := listenOnLoopback(mapping.local)
		if err != nil {
			return fmt.Errorf("%w: choose another local port with LOCAL:%d", err, mapping.remote)
		}
		for _, listener := range listeners {
			remotePorts[listener] = int(mapping.remote)
		}
		fmt.Fprintf(&announcement, "Forwarding from %s -> %d\n", listeners[0].Addr(), mapping.remote)
	}
	fmt.Fprint(f.env.Out, announcement.String())

	group, groupCtx := errgroup.WithContext(ctx)
	for listener, port := range remotePorts {
		context.AfterFunc(groupCtx, func() { listener.Close() })
		group.Go(func() error {
			for {
				conn, err := listener.AcceptTCP()
				if err != nil {
					return err
				}
				group.Go(func() error { return f.forwardConnection(groupCtx, port, conn) })
			}
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// forwardConnection returns an error only if no later connection can succeed.
func (f *forwarder) forwardConnection(ctx context.Context, port int, conn *net.TCPConn) error {
	switch err := f.daemon.ForwardConnection(ctx, port, conn); {
	case wire.HasCode(err, wire.CodeUnauthorized), wire.HasCode(err, wire.CodeForbiddenRole):
		return f.remote.ExplainError(err)
	case err != nil && ctx.Err() == nil && !errors.Is(err, client.ErrConnectionReset): // Browsers abort connections routinely.
		f.env.Logf("warning: %v", f.remote.ExplainError(err))
	}
	return nil
}

// listenOnLoopback listens on 127.0.0.1 and, if this machine has it, on ::1. A port that
// another program holds on either is an error, because "localhost" could reach that program.
func listenOnLoopback(port uint16) ([]*net.TCPListener, error) {
	ipv4, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)))
	if err != nil {
		return nil, err
	}
	ipv6, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: ipv4.Addr().(*net.TCPAddr).Port})
	switch {
	case err == nil:
		return []*net.TCPListener{ipv4, ipv6}, nil
	case port != 0 && errors.Is(err, syscall.EADDRINUSE):
		return nil, errors.Join(err, ipv4.Close())
	}
	return []*net.TCPListener{ipv4}, nil
}
