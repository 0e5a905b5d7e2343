package operation_test

import (
	"context"
	"io"
	"log/slog"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// BenchmarkAuditedInvoke measures what authorization and the audit line add to a prompt.
func BenchmarkAuditedInvoke(b *testing.B) {
	const id = "0b0e7a52-6f0e-4d53-9d0c-5a7c3c1f2e11"
	log := audit.NewLog(audit.Options{Output: io.Discard, Logger: slog.New(slog.DiscardHandler)})
	ctx := wire.WithCaller(audit.WithLog(b.Context(), log), wire.Caller{User: "alice", Role: wire.RoleDeveloper})
	binding := operation.Bind(wire.Prompt, func(context.Context, *wire.PromptParams) (*wire.PromptAccepted, error) {
		return &wire.PromptAccepted{PromptID: id}, nil
	})
	for b.Loop() {
		if _, err := binding.Invoke(ctx, &wire.PromptParams{SessionID: id}); err != nil {
			b.Fatal(err)
		}
	}
}
