package filesync

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

const (
	payloadVersion = 1
	// MaxPayloadBytes limits a payload, compressed or not.
	MaxPayloadBytes = 2 << 30
	maxHeaderBytes  = 64 << 20
)

// ErrMalformedPayload is wrapped by the errors of ReadPayload that are not errors of git.
var ErrMalformedPayload = errors.New("the sync payload is malformed, too large or of another version")

// Payload is the request or the response of a transfer. It is encoded with gzip as one
// line of JSON, followed by the output of `git cat-file --batch=%(objectsize)` for Blobs.
type Payload struct {
	Version int `json:"version"`
	// Cursor is the workspace's: as the local end has it in a request, and advanced in the response to a pull.
	// A push sends only its Tree.
	Cursor Cursor `json:"cursor"`
	// Changes are what a push merges.
	Changes []gitrepo.Change `json:"changes,omitzero"`
	Blobs   []string         `json:"blobs,omitzero"`

	// NormalizeLineEndings is true if the local checkout has CRLF where the workspace has LF.
	NormalizeLineEndings bool `json:"normalizeLineEndings,omitzero"`
	// BaseCommit replaces Cursor in the first pull.
	BaseCommit string `json:"baseCommit,omitzero"`
	// Submodules are the submodules that are synced. The response to the first pull removes those that the workspace lacks.
	Submodules []string `json:"submodules,omitzero"`
	// AfterTurn lets a pull use the checkpoint of the last turn instead of a new snapshot.
	AfterTurn bool `json:"afterTurn,omitzero"`

	// OmittedPaths are the deletions in Cursor of files that are ignored, too large or outside a sparse checkout.
	OmittedPaths []string `json:"omittedPaths,omitzero"`
	// Skipped holds the workspace's files that are too large or unreadable.
	Skipped map[string]snapshot.FileStamp `json:"skipped,omitzero"`
	// UnsharedDirs is the workspace's result of ListUnsharedDirs for Cursor.
	UnsharedDirs []string `json:"unsharedDirs,omitzero"`
	// Conflicts and DeferredPaths are the changes that a push did not merge. A running turn has changed the latter.
	Conflicts     []merge.Conflict `json:"conflicts,omitzero"`
	DeferredPaths []string         `json:"deferredPaths,omitzero"`
	Warnings      []string         `json:"warnings,omitzero"`
	// Failure is why a push changed no file.
	Failure string `json:"failure,omitzero"`
}

// JSONOptions percent-encodes each string, because a path need not be UTF-8.
var JSONOptions = json.JoinOptions(
	json.WithMarshalers(json.MarshalFunc(func(text string) ([]byte, error) {
		return []byte(`"` + url.PathEscape(text) + `"`), nil
	})),
	json.WithUnmarshalers(json.UnmarshalFunc(func(encoded []byte, text *string) error {
		return (*snapshot.Path)(text).UnmarshalText([]byte(strings.Trim(string(encoded), `"`)))
	})),
)

// ListBlobs returns the distinct blobs of changes.
func ListBlobs(changes []gitrepo.Change) (ids []string) {
	for _, change := range changes {
		for _, entry := range []gitrepo.Entry{change.Old, change.New} {
			if entry.Exists() {
				ids = append(ids, entry.ID)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// WritePayload encodes payload with its blobs from repo.
func WritePayload(ctx context.Context, repo gitrepo.Repository, payload Payload, out io.Writer) error {
	payload.Version = payloadVersion
	compressor, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // It fails only for an invalid level.
	if err := json.MarshalWrite(compressor, payload, JSONOptions); err != nil {
		return err
	}
	_, err := io.WriteString(compressor, "\n")
	if err == nil && len(payload.Blobs) > 0 {
		err = repo.RunWithStreams(ctx, strings.NewReader(strings.Join(payload.Blobs, "\n")+"\n"), compressor, "cat-file", "--buffer", "--batch=%(objectsize)")
	}
	return errors.Join(err, compressor.Close())
}

// ReadPayload decodes the header of an untrusted payload. storeBlobs verifies its blobs, and adds them to a repository.
func ReadPayload(in io.Reader) (payload Payload, storeBlobs func(context.Context, gitrepo.Repository) error, err error) {
	decompressor, err := gzip.NewReader(in)
	if err != nil {
		return payload, nil, fmt.Errorf("%w: %w", ErrMalformedPayload, err)
	}
	limited := &io.LimitedReader{R: decompressor, N: maxHeaderBytes}
	reader := bufio.NewReader(limited)
	header, err := reader.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(header, &payload, JSONOptions)
	}
	if err == nil {
		err = payload.validateHeader()
	}
	if err != nil {
		return payload, nil, fmt.Errorf("%w: %w", ErrMalformedPayload, err)
	}
	limited.N = MaxPayloadBytes
	blobIDs := payload.Blobs
	return payload, func(ctx context.Context, repo gitrepo.Repository) error {
		return importBlobs(ctx, repo, blobIDs, reader)
	}, nil
}

func (p Payload) validateHeader() error {
	if p.Version != payloadVersion {
		return fmt.Errorf("it has version %d, not %d: use the kubectl-qwen release that matches the operator", p.Version, payloadVersion)
	}
	for _, id := range []string{p.Cursor.Tree, p.BaseCommit} {
		if id != "" && !IsObjectID(id) {
			return fmt.Errorf("%.80q is not an object ID", id)
		}
	}
	for _, changes := range [][]gitrepo.Change{p.Cursor.Pending, p.Changes} {
		if len(indexChanges(changes)) != len(changes) {
			return errors.New("a path is listed twice")
		}
		for _, change := range changes {
			if !isValidChange(change) {
				return fmt.Errorf("the change of %.200q is invalid", change.Path)
			}
		}
	}
	return nil
}

// isValidChange admits what a tree can hold. The merge rejects the paths that are unsafe on its system.
func isValidChange(change gitrepo.Change) bool {
	for _, entry := range []gitrepo.Entry{change.Old, change.New} {
		if !merge.IsValidEntry(entry) || len(entry.ID) != len(Absent.ID) {
			return false
		}
	}
	return !strings.ContainsRune(change.Path, 0) && !errors.Is(merge.ValidatePath(change.Path), merge.ErrOutsideCheckout)
}

// IsObjectID reports whether text is a full object ID.
func IsObjectID(text string) bool {
	return merge.IsValidEntry(gitrepo.Entry{Mode: gitrepo.ModeRegular, ID: text})
}

func importBlobs(ctx context.Context, repo gitrepo.Repository, ids []string, in *bufio.Reader) error {
	if len(ids) == 0 {
		return nil
	}
	reader, writer := io.Pipe()
	converted := make(chan error, 1)
	go func() {
		converted <- convertBlobs(ids, in, writer)
		writer.Close()
	}()
	err := repo.RunWithStreams(ctx, reader, nil, "fast-import", "--quiet")
	reader.Close()
	if convertErr := <-converted; convertErr != nil && !errors.Is(convertErr, io.ErrClosedPipe) {
		return fmt.Errorf("%w: %w", ErrMalformedPayload, convertErr)
	}
	return err
}

// convertBlobs writes the blobs of a payload as commands of `git fast-import`.
func convertBlobs(ids []string, in *bufio.Reader, out io.Writer) error {
	for _, id := range ids {
		var size int64
		if _, err := fmt.Fscanln(io.LimitReader(in, 20), &size); err != nil || size < 0 || size > 2*snapshot.DefaultMaxFileBytes {
			return fmt.Errorf("blob %.40s is missing or too large", id)
		}
		hash := sha1.New()
		fmt.Fprintf(hash, "blob %d\x00", size)
		fmt.Fprintf(out, "blob\ndata %d\n", size)
		if _, err := io.CopyN(io.MultiWriter(out, hash), in, size); err != nil {
			return err
		}
		if _, err := in.Discard(len("\n")); err != nil || hex.EncodeToString(hash.Sum(nil)) != id {
			return fmt.Errorf("the content of blob %.40s does not match its ID", id)
		}
	}
	return nil
}

// IsValidID reports whether text, a workspace's, checkout's or transfer's id, is a result of rand.Text.
func IsValidID(text string) bool {
	return len(text) >= 26 && len(text) <= 64 && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}
