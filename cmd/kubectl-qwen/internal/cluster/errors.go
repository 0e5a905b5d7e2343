package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/streaming/pkg/httpstream"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Error is an error with a message for the user.
type Error struct {
	message string
	// permanent is true if a retry cannot succeed without a user's intervention.
	permanent bool
	cause     error
}

func (e *Error) Error() string { return e.message }

// Unwrap returns the cause, or nil.
func (e *Error) Unwrap() error { return e.cause }

func newPermanentError(cause error, format string, args ...any) error {
	return &Error{message: fmt.Sprintf(format, args...), permanent: true, cause: cause}
}

// NewFinalError returns an error that ends a command, even one that could still use its cached location.
func NewFinalError(format string, args ...any) error { return newPermanentError(nil, format, args...) }

func isPermanent(err error) bool {
	clusterErr, ok := errors.AsType[*Error](err)
	return ok && clusterErr.permanent
}

// isFinal reports whether err describes the state of a workspace or of the user's access to it, not a failed request.
func isFinal(err error) bool {
	clusterErr, ok := errors.AsType[*Error](err)
	return ok && clusterErr.permanent && clusterErr.cause == nil
}

// NotReadyError reports a workspace that has failed or has timed out.
type NotReadyError struct {
	Workspace, Namespace, State string
}

func newNotReadyError(ws *v1alpha1.QwenWorkspace, state string) error {
	return &NotReadyError{Workspace: ws.Name, Namespace: ws.Namespace, State: state}
}

func (e *NotReadyError) Error() string {
	return fmt.Sprintf("workspace %q is %s: see `kubectl describe qwenworkspace %s -n %s`", e.Workspace, e.State, e.Workspace, e.Namespace)
}

// explainError converts the error of a request for verb on resource to an *Error, if it recognizes the cause.
func (c *Client) explainError(err error, verb, resource, name string) error {
	if upgradeErr, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
		err = upgradeErr.Cause
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return newPermanentError(err, "the certificate of the cluster at %s is not trusted (%v): check certificate-authority in your kubeconfig",
			c.config.Host, certErr.Err)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return &Error{cause: err, message: fmt.Sprintf("cannot reach the cluster at %s (%v): check your network and your kubeconfig's context",
			c.config.Host, urlErr.Err)}
	}
	switch isWorkspace := resource == workspaceResource; {
	case apierrors.IsUnauthorized(err):
		return newPermanentError(err, "the cluster at %s rejected your credentials: log in again", c.config.Host)
	case apierrors.IsForbidden(err) && resource == grantResource && strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		return newPermanentError(err, "%v", err) // The policy's message names the missing verb.
	case apierrors.IsForbidden(err):
		return newPermanentError(err, "%v: ask an administrator for permission to %s %s", err, verb, resource)
	case isWorkspace && apierrors.IsNotFound(err) && (name == "" || apierrors.IsUnexpectedServerError(err)):
		return newPermanentError(err, "the cluster at %s has no QwenWorkspace resource: install the operator, or select another --context", c.config.Host)
	case isWorkspace && apierrors.IsNotFound(err) && verb != "create":
		return c.newNotFoundError(name)
	case isWorkspace && apierrors.IsAlreadyExists(err):
		return newPermanentError(err, "workspace %q already exists in namespace %q: choose another name", name, c.namespace)
	}
	return err
}

func (c *Client) newNotFoundError(name string) error {
	return newPermanentError(nil, "there is no workspace %q in namespace %q: list the workspaces with `kubectl qwen list -A`", name, c.namespace)
}
