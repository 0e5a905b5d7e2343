// Package changes shows a workspace's changes, and merges them into a local
// checkout. Package snapshot defines the changes, and records them in the workspace.
package changes

import (
	"context"
	"io"

	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// Workspace is a remote checkout.
type Workspace struct {
	// WriteSnapshot runs snapshot.Write on the checkout. options.Dir is not set.
	WriteSnapshot func(ctx context.Context, options snapshot.Options, out io.Writer) error
	// ClonedRef is the branch, tag or commit that was cloned, or "" for the default branch.
	ClonedRef string
	// Base, if not empty, is the revision to compare with.
	Base string
	// OnWarning is called for each change that is left out or needs the user's attention.
	OnWarning func(string)
}

// WriteDiff writes the workspace's changes to out in format.
func (w Workspace) WriteDiff(ctx context.Context, format snapshot.Format, out io.Writer) error {
	return w.readSnapshot(ctx, format, func(part snapshot.Part) error {
		_, err := io.Copy(out, part.Body)
		return err
	})
}

// maxWarningBytes truncates a warning from the workspace.
const maxWarningBytes = 16 << 10

// readSnapshot calls handle for each part of a snapshot other than its warnings.
func (w Workspace) readSnapshot(ctx context.Context, format snapshot.Format, handle func(snapshot.Part) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	go func() {
		writer.CloseWithError(w.WriteSnapshot(ctx, snapshot.Options{ClonedRef: w.ClonedRef, Base: w.Base, Format: format}, silentWriter{writer}))
	}()
	err := snapshot.Read(reader, func(part snapshot.Part) error {
		if part.Kind != snapshot.PartWarning {
			return handle(part)
		}
		warning, err := io.ReadAll(io.LimitReader(part.Body, maxWarningBytes))
		w.OnWarning(string(warning))
		return err
	})
	if err != nil {
		cancel()
	}
	_, _ = io.Copy(io.Discard, reader) // Waits for WriteSnapshot. A complete stream is valid whatever the exit code.
	return err
}

// BuildSnapshotArgs returns the arguments with which qwend runs snapshot.Write in its current directory.
func BuildSnapshotArgs(options snapshot.Options) []string {
	return []string{"snapshot", "--format=" + string(options.Format), "--ref=" + options.ClonedRef, "--base=" + options.Base}
}

// silentWriter ignores the errors of writes after a cancellation, which client-go would log.
type silentWriter struct{ io.Writer }

func (w silentWriter) Write(p []byte) (int, error) {
	_, _ = w.Writer.Write(p)
	return len(p), nil
}
