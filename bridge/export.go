package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

var errExportTooLarge = wire.Errorf(wire.CodeContentTooLarge,
	"the changes exceed %d bytes, the limit of a JSON result: request them over REST with the header Accept: %s", wire.MaxExportBytes, wire.MediaTypeBytes)

// WriteChanges writes the stream that ExportChanges returns to out, whatever its size.
func (b *Bridge) WriteChanges(ctx context.Context, params *wire.ExportParams, out io.Writer) error {
	format := cmp.Or(snapshot.Format(params.Format), snapshot.FormatPatch)
	if !slices.Contains([]snapshot.Format{snapshot.FormatPatch, snapshot.FormatFullPatch, snapshot.FormatStat, snapshot.FormatPack}, format) {
		return wire.Errorf(wire.CodeInvalidParams, "format must be patch, full-patch, stat or pack, not %.40q", format)
	}
	err := snapshot.Write(ctx, snapshot.Options{Dir: b.Dir(), ClonedRef: b.options.ClonedRef, Base: params.Base, Format: format}, out)
	if err != nil {
		return wire.Errorf(wire.CodeExportFailed, "%s", strings.ToValidUTF8(err.Error(), "\uFFFD"))
	}
	return nil
}

// ExportChanges returns how the checkout differs from what was cloned.
func (b *Bridge) ExportChanges(ctx context.Context, params *wire.ExportParams) (*wire.Export, error) {
	var out exportBuffer
	err := b.WriteChanges(ctx, params, &out)
	if out.isFull {
		err = errExportTooLarge
	}
	return &wire.Export{Data: out.data.Bytes()}, err
}

// GetExportSource returns a random id, which the first call stores as the target of a symbolic link.
// Creating a link is atomic, and fails if it exists.
func (b *Bridge) GetExportSource(context.Context, *wire.None) (*wire.ExportSource, error) {
	path := filepath.Join(b.options.StateDir, "export-source")
	if err := os.Symlink(rand.Text(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	id, err := os.Readlink(path)
	return &wire.ExportSource{SourceID: id}, err
}

// exportBuffer rejects a write beyond wire.MaxExportBytes.
type exportBuffer struct {
	data   bytes.Buffer
	isFull bool
}

func (b *exportBuffer) Write(p []byte) (int, error) {
	if b.isFull = b.isFull || b.data.Len()+len(p) > wire.MaxExportBytes; b.isFull {
		return 0, errExportTooLarge
	}
	return b.data.Write(p)
}
