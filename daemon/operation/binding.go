// Package operation binds the rows of the operation table to their
// implementations. Every transport and dialect decodes params with Decode and
// reaches an implementation through Binding.Invoke, which authorizes and audits the call.
package operation

import (
	"cmp"
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
)

// Binding is an operation with its implementation.
type Binding struct {
	*wire.Operation
	run func(ctx context.Context, params any) (any, error)
}

// Bind binds op to run, which has the same payload types.
func Bind[P, R any](op wire.Op[P, R], run func(context.Context, *P) (*R, error)) Binding {
	return Binding{Operation: op.Operation, run: func(ctx context.Context, params any) (any, error) {
		return run(ctx, params.(*P))
	}}
}

// BindStreaming binds op to run, whose result writes the JSON encoding of op's result type.
func BindStreaming[P, R any, S stream.JSONWriter](op wire.Op[P, R], run func(context.Context, *P) (S, error)) Binding {
	return Binding{Operation: op.Operation, run: func(ctx context.Context, params any) (any, error) {
		return run(ctx, params.(*P))
	}}
}

// WithPrecondition returns a binding that calls check after authorization, and
// runs the implementation only if check returns nil.
func (b Binding) WithPrecondition(check func(context.Context) error) Binding {
	return Binding{Operation: b.Operation, run: func(ctx context.Context, params any) (any, error) {
		if err := check(ctx); err != nil {
			return nil, err
		}
		return b.run(ctx, params)
	}}
}

// WithErrorMapper returns a binding that replaces each error of the implementation with the result of mapError.
func (b Binding) WithErrorMapper(mapError func(error) error) Binding {
	return Binding{Operation: b.Operation, run: func(ctx context.Context, params any) (any, error) {
		result, err := b.run(ctx, params)
		if err != nil {
			return nil, mapError(err)
		}
		return result, nil
	}}
}

// Invoke runs the operation if the caller in ctx has the role that it requires, and
// writes its audit lines. params must point to a value of the operation's Params type.
func (b Binding) Invoke(ctx context.Context, params any) (any, error) {
	if err := requireRole(ctx, b.Name, b.GetRequiredRole(params), getSessionID(params)); err != nil {
		return nil, err
	}
	if b.IsAudited(params) {
		return b.runAudited(ctx, params)
	}
	return b.run(ctx, params)
}

// DecodeAndInvoke invokes the operation with the params that Decode reads from body and source.
func (b Binding) DecodeAndInvoke(ctx context.Context, body []byte, source TextSource) (any, error) {
	params, err := Decode(b.Operation, body, source)
	if err != nil {
		return nil, cmp.Or(Authorize(ctx, b.Operation, ""), err)
	}
	return b.Invoke(ctx, params)
}

// Call is Invoke with the static types of the operation that b was bound to.
func (b Binding) Call[R any](ctx context.Context, params any) (*R, error) {
	result, err := b.Invoke(ctx, params)
	if err != nil {
		return nil, err
	}
	return result.(*R), nil
}
