package main

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/login"
)

// workspaceFlags configure the provider of the OAuth device flow.
type workspaceFlags struct {
	login login.Endpoints
}

func (f *workspaceFlags) bindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.login.DeviceURL, "login-device-url", "", "device authorization endpoint of the login provider; login is disabled unless this is set")
	flags.StringVar(&f.login.TokenURL, "login-token-url", "", "token endpoint of the login provider")
	flags.StringVar(&f.login.ClientID, "login-client-id", "f0304373b74a44d2b584a3fb70ca9e56", "OAuth client id at the login provider")
	flags.StringSliceVar(&f.login.Scopes, "login-scopes", []string{"openid", "profile", "email", "model.completion"}, "OAuth scopes to request")
}

// applyFlags validates the flags and, if they configure a provider, enables login in opts.
func (f *workspaceFlags) applyFlags(opts *workspace.Options) error {
	if (f.login.DeviceURL == "") != (f.login.TokenURL == "") {
		return errors.New("--login-device-url and --login-token-url must be given together")
	}
	if f.login.DeviceURL == "" {
		return nil
	}
	opts.Login = f.login
	return errors.Join(validateLoginURL("--login-device-url", f.login.DeviceURL), validateLoginURL("--login-token-url", f.login.TokenURL))
}

func validateLoginURL(flag, text string) error {
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		address, _ := netip.ParseAddr(parsed.Hostname())
		isLoopback := address.IsLoopback() || parsed.Hostname() == "localhost"
		if parsed.Scheme == "https" || parsed.Scheme == "http" && isLoopback {
			return nil
		}
	}
	return fmt.Errorf("%s must be an https URL, or an http URL on loopback", flag)
}
