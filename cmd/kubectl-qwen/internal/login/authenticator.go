// Package login obtains the bearer token with which a Kubernetes user calls a workspace's daemon.
//
// The token is that of a QwenAccessGrant. Only its hash is sent to the cluster,
// and no Kubernetes credential is sent to the workspace. A user who cannot get a
// developer's grant, but may read the workspace token, uses that token instead.
package login

import (
	"cmp"
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

const (
	// renewalTimeout bounds a renewal in the background, for which a new connection would wait.
	renewalTimeout = 15 * time.Second
	// Bounds of the delay after a failed renewal.
	minRenewalRetryDelay = time.Second
	maxRenewalRetryDelay = 5 * time.Minute
)

// Authenticator provides the credentials of one command. It is safe for concurrent use.
//
// The daemon binds client ids and connections to a user and a role, so all
// credentials of an Authenticator have the user and the role of the first.
type Authenticator struct {
	cluster *cluster.Client
	warnf   func(format string, args ...any)
	// lifetime ends the renewals.
	lifetime context.Context

	mu    sync.Mutex
	store store
	// role is that of the first grant, and usesSecret is true if the first credential was the workspace token.
	role         v1alpha1.GrantRole
	usesSecret   bool
	renewalTimer *time.Timer
}

// NewAuthenticator returns an Authenticator that stores tokens in directory, and renews them until ctx ends.
func NewAuthenticator(ctx context.Context, clusterClient *cluster.Client, directory string, warnf func(format string, args ...any)) *Authenticator {
	return &Authenticator{cluster: clusterClient, warnf: warnf, lifetime: ctx, store: store{directory: directory, warnf: warnf}}
}

// GetCredential returns the stored credential for ws. It logs in if there is
// none, if its grant has been deleted, or if half of its lifetime has passed.
func (a *Authenticator) GetCredential(ctx context.Context, ws *v1alpha1.QwenWorkspace) (Credential, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var loginErr error
	if !a.usesSecret {
		credential, err := a.getGrantCredential(ctx, ws)
		if err == nil {
			a.role = credential.Role
			a.scheduleRenewalLocked(ws, credential)
		}
		if err == nil || a.role != "" || ctx.Err() != nil {
			return credential, err
		}
		loginErr = err
	}
	token, err := a.cluster.GetToken(ctx, ws)
	switch {
	case apierrors.IsForbidden(err):
		return Credential{}, cmp.Or(loginErr, err)
	case err != nil:
		return Credential{}, err
	case loginErr != nil && isUnexpectedFailure(ws, loginErr):
		a.warnf("using the workspace token, which does not identify you: %v", loginErr)
	}
	a.usesSecret = true
	return Credential{Token: token}, nil
}

func (a *Authenticator) getGrantCredential(ctx context.Context, ws *v1alpha1.QwenWorkspace) (credential Credential, err error) {
	account, err := loadAccount(ctx, a.cluster, ws)
	if err != nil {
		return Credential{}, err
	}
	lockErr := a.store.updateRecord(ctx, account.getRecordKey(), func(stored *record) { credential, err = a.refreshRecord(ctx, account, stored) })
	return credential, cmp.Or(lockErr, err)
}

// refreshRecord returns the credential in stored that the command is to use, and renews it if necessary.
func (a *Authenticator) refreshRecord(ctx context.Context, account *account, stored *record) (Credential, error) {
	// Grants are listed under the lock, so that they include the one that a concurrent command has just stored.
	if err := account.loadGrants(ctx); err != nil {
		return Credential{}, err
	}
	role := cmp.Or(a.role, stored.Role, v1alpha1.GrantRoleDeveloper)
	// The operator deletes the grants of a user who has lost the role, so a valid one needs no access review.
	if account.isFresh(stored.Credentials[role]) {
		return stored.Credentials[role], nil
	}
	role, err := a.selectRole(ctx, account, role)
	if err != nil {
		return Credential{}, err
	}
	previous := stored.Credentials[role]
	if account.isFresh(previous) {
		return previous, nil
	}
	// The previous grant is left to expire, because open connections use it.
	renewed, err := account.issueCredential(ctx, Request{Role: role, TTL: time.Duration(stored.TTLSeconds) * time.Second}, true)
	switch {
	case err == nil:
		stored.Credentials[role] = renewed
	case account.isValid(previous):
		return previous, nil
	}
	return renewed, err
}

// selectRole returns preferred if the user has it. Only the first credential of a command can have a lower role instead.
func (a *Authenticator) selectRole(ctx context.Context, account *account, preferred v1alpha1.GrantRole) (v1alpha1.GrantRole, error) {
	if a.role != "" || preferred == v1alpha1.GrantRoleViewer {
		return account.selectRole(ctx, preferred)
	}
	role, err := account.resolveRole(ctx, "")
	if role != v1alpha1.GrantRoleViewer || err != nil {
		return role, err
	}
	if canReadToken, err := a.cluster.CanReadToken(ctx, account.workspace); canReadToken || err != nil {
		return "", cmp.Or(err, errSecretPreferred)
	}
	return role, nil
}

// scheduleRenewalLocked renews current in the background. When it expires, the
// daemon closes its connections, and they resume without waiting for the cluster.
func (a *Authenticator) scheduleRenewalLocked(ws *v1alpha1.QwenWorkspace, current Credential) {
	if a.renewalTimer != nil {
		a.renewalTimer.Stop()
	}
	delay := time.Until(current.getRenewalTime())
	if delay <= 0 {
		delay = min(max(time.Until(current.ExpiresAt)/4, minRenewalRetryDelay), maxRenewalRetryDelay)
	}
	a.renewalTimer = time.AfterFunc(delay, func() {
		if a.lifetime.Err() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(a.lifetime, renewalTimeout)
		defer cancel()
		// After the expiry, the next connection logs in, and reports the error.
		if _, err := a.GetCredential(ctx, ws); err != nil && time.Now().Before(current.ExpiresAt) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.scheduleRenewalLocked(ws, current)
		}
	})
}

// LogIn stores a new credential for ws. Later commands renew it with the role and the TTL of request.
func (a *Authenticator) LogIn(ctx context.Context, ws *v1alpha1.QwenWorkspace, request Request) (credential Credential, err error) {
	account, resolved, err := a.resolveRequest(ctx, ws, request)
	if err != nil {
		return Credential{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	lockErr := a.store.updateRecord(ctx, account.getRecordKey(), func(stored *record) {
		if credential, err = account.issueCredential(ctx, resolved, true); err == nil {
			stored.Role, stored.TTLSeconds, stored.Credentials[credential.Role] = request.Role, int64(request.TTL.Seconds()), credential
		}
	})
	return credential, cmp.Or(lockErr, err)
}

// IssueCredential returns a new credential for use outside the plugin, which neither stores nor renews it.
func (a *Authenticator) IssueCredential(ctx context.Context, ws *v1alpha1.QwenWorkspace, request Request) (Credential, error) {
	account, resolved, err := a.resolveRequest(ctx, ws, request)
	if err != nil {
		return Credential{}, err
	}
	return account.issueCredential(ctx, resolved, false)
}

// resolveRequest returns request with a role that the user has.
func (a *Authenticator) resolveRequest(ctx context.Context, ws *v1alpha1.QwenWorkspace, request Request) (*account, Request, error) {
	account, err := loadAccount(ctx, a.cluster, ws)
	if err == nil {
		err = account.loadGrants(ctx)
	}
	if err == nil {
		request.Role, err = account.resolveRole(ctx, request.Role)
	}
	return account, request, err
}
