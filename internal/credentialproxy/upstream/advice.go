package upstream

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"qwenworkspace.dev/qwen-workspaces/internal/privateip"
)

// Advice for failures that a caller can also recognize in the output of git.
const (
	AdviceCABundle      = "Add the certificate authority of the server to spec.network.caBundleRef."
	AdviceCheckProxy    = "Check spec.network.proxy."
	AdviceProxyPassword = "The proxy requires a valid user and password, which spec.network.proxy cannot hold: see \"A proxy that requires a password\" in docs/network.md."
	AdviceUseProxy      = "If this cluster reaches the host only through a proxy, set spec.network.proxy."
	AdviceAllowPrivate  = "A workspace reaches a private address only if spec.network.egress allows it."
)

// DescribeError returns the text of err, followed by a sentence that names the
// one workspace setting that would help, if there is such a setting.
func DescribeError(err error) string {
	if advice := findAdvice(err); advice != "" {
		return fmt.Sprintf("%v. %s", err, advice)
	}
	return err.Error()
}

func findAdvice(err error) string {
	if _, found := errors.AsType[x509.UnknownAuthorityError](err); found {
		return AdviceCABundle
	}
	if rejection, found := errors.AsType[*ProxyRejectedError](err); found {
		if rejection.StatusCode == http.StatusProxyAuthRequired {
			return AdviceProxyPassword
		}
		return AdviceCheckProxy
	}
	operation, found := errors.AsType[*net.OpError](err)
	switch {
	case found && operation.Op == opProxyConnect:
		return AdviceCheckProxy
	case !found || operation.Op != "dial":
		return ""
	}
	address, isResolved := operation.Addr.(*net.TCPAddr)
	if !isResolved {
		return AdviceUseProxy // Behind a proxy, the cluster's DNS often resolves no public name.
	}
	return GetAdviceForAddress(address.AddrPort().Addr())
}

// GetAdviceForAddress returns the advice for a failed direct connection to ip, or "" for loopback.
func GetAdviceForAddress(ip netip.Addr) string {
	switch {
	case ip.IsLoopback():
		return ""
	case privateip.Contains(ip):
		return AdviceAllowPrivate
	}
	return AdviceUseProxy
}
