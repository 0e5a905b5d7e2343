package target

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

// ExplainError converts an error of the client to a message with the cause and the remedy.
func (t *Target) ExplainError(err error) error {
	if clusterErr, ok := errors.AsType[*cluster.Error](err); ok {
		return clusterErr
	}
	if notReadyErr, ok := errors.AsType[*cluster.NotReadyError](err); ok {
		return notReadyErr
	}
	subject, portForwardHint := t.URL, ""
	if t.URL == "" {
		subject = fmt.Sprintf("workspace %q", t.Name)
		if !t.portForward {
			portForwardHint = ", or use --port-forward"
		}
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w): pass its authority with --ca-file%s", subject, certErr.Err, portForwardHint)
	}
	if proxyErr, ok := errors.AsType[*client.ProxyError](err); ok {
		return fmt.Errorf("cannot reach %s (%w): check the URL and its Ingress%s", subject, proxyErr, portForwardHint)
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach %s (%w): check the URL and your network%s", subject, opErr, portForwardHint)
	}
	switch {
	case wire.HasCode(err, wire.CodeUnauthorized) && (t.URL != "" || t.TokenFile != ""):
		return fmt.Errorf("%s rejected the token in %s: get a new token with `kubectl qwen login NAME --print`", subject, cmp.Or(t.TokenFile, TokenVariable))
	case wire.HasCode(err, wire.CodeUnauthorized) && t.login.usesGrant():
		return fmt.Errorf("your grant for %s has expired or been revoked: run `%s`", subject, t.FormatCommand("login"))
	case wire.HasCode(err, wire.CodeForbiddenRole) && t.login.usesGrant():
		return fmt.Errorf("%w: run `%s`, which needs the ClusterRole qwenworkspace-developer", err, t.FormatCommand("login --role developer"))
	case wire.HasCode(err, wire.CodeUnauthorized):
		return fmt.Errorf("%s rejected the token in its Secret: check that the operator, which propagates a new token, is running", subject)
	case wire.HasCode(err, wire.CodeSessionNotFound):
		return fmt.Errorf("%w: see `%s`", err, t.FormatCommand("sessions"))
	}
	return err
}
