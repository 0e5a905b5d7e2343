package plugin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/browser"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

func newOpenCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "open (NAME | --url URL)",
		Short: "Open a workspace's console in the browser",
		Long: `Open a workspace's console in the browser, signed in. A workspace with no host
is served on a local port until Ctrl-C. The variable BROWSER selects the browser.`,
		Example: `  kubectl qwen open shop

  # Print a URL for another device. It contains the token.
  kubectl qwen open shop --print`,
	}
	remote := target.AddFlags(cmd, env)
	printOnly := cmd.Flags().Bool("print", false, "Print the URL, including the token, instead of starting a browser")
	port := cmd.Flags().Uint16("port", 0, "Local port for a workspace with no host; 0 selects a free port")
	openConsole := func(ctx context.Context, baseURL, token string) error {
		signInURL := browser.BuildSignInURL(baseURL, token)
		if *printOnly {
			_, err := fmt.Fprintln(env.Out, signInURL)
			return err
		}
		if err := browser.OpenURL(ctx, signInURL); err != nil {
			return fmt.Errorf("cannot start a browser (%w): get the URL with --print", err)
		}
		env.Logf("Opened %s", baseURL)
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		locate, err := remote.NewLocator()
		if err != nil {
			return err
		}
		location, err := locate(ctx, true)
		if err != nil {
			return err
		}
		if !location.Forwarded {
			return openConsole(ctx, location.URL, location.Token)
		}

		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
		if err != nil {
			return fmt.Errorf("%w: choose another --port", err)
		}
		server := &http.Server{Handler: browser.NewRelay(locate.ResolveEndpoint, location.Endpoint), ReadHeaderTimeout: time.Minute}
		defer server.Close()
		serveErr := make(chan error, 1)
		go func() { serveErr <- server.Serve(listener) }()
		if err := openConsole(ctx, "http://"+listener.Addr().String(), location.Token); err != nil {
			return err
		}
		env.Logf("Serving the console until Ctrl-C.")
		select {
		case <-ctx.Done():
			return nil
		case err := <-serveErr:
			return err
		}
	}
	return cmd
}
