package audit

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Outcome is how an action ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Denied    Outcome = "denied"
	// Started is the outcome in the line that precedes a long-lived action.
	Started Outcome = "started"
)

// Record is one action of a caller.
type Record struct {
	Caller  wire.Caller
	Action  string
	Outcome Outcome
	// Code is the error code of an action that has failed or was denied.
	Code string
	// Details are further members of the line, such as "session", "command" and "path".
	Details map[string]any
}

// WithResult returns r with the outcome and the code of an action that has returned err.
func (r Record) WithResult(err error) Record {
	if err == nil {
		r.Outcome = Succeeded
	} else if rejection := wire.AsError(err); rejection.Status == http.StatusForbidden {
		r.Outcome, r.Code = Denied, rejection.Code
	} else {
		r.Outcome, r.Code = Failed, rejection.Code
	}
	return r
}

// Details collects the details of one action while it runs.
type Details struct {
	mu     sync.Mutex
	byName map[string]any
}

type detailsKey struct{}

// WithDetails returns a context in which AddDetail adds to details.
func WithDetails(ctx context.Context, details *Details) context.Context {
	return context.WithValue(ctx, detailsKey{}, details)
}

// AddDetail adds a member to the audit line of the operation that ctx belongs to, if that is audited.
// value must be neither a secret nor the content of a prompt or a file.
func AddDetail(ctx context.Context, name string, value any) {
	if details, ok := ctx.Value(detailsKey{}).(*Details); ok {
		details.Add(name, value)
	}
}

// Add sets the detail name.
func (d *Details) Add(name string, value any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byName == nil {
		d.byName = map[string]any{}
	}
	d.byName[name] = value
}

// Snapshot returns a copy of the details.
func (d *Details) Snapshot() map[string]any {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.byName)
}
