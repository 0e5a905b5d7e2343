package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// watchInterval is how often a file is read. Polling needs no inotify instance,
// of which all the workspaces of a node would share one user's 128.
const watchInterval = 200 * time.Millisecond

// WatchFile calls apply with the trimmed content of a small file, now and at each change
// until ctx ends. A missing or unreadable file counts as empty, so that it keeps no credential
// valid. WatchFile returns the error of the first read, and logs later errors.
func WatchFile(ctx context.Context, path string, log *slog.Logger, apply func(content string) error) error {
	readFile := newFileReader(ctx, path)
	var last []byte
	applyChange := func(isFirst bool) (isChanged bool, err error) {
		data, err := readFile()
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if !isFirst && bytes.Equal(data, last) {
			return false, err
		}
		last = data
		return true, cmp.Or(err, apply(bearer.ParseToken(string(data))))
	}
	if _, err := applyChange(true); err != nil {
		return err
	}
	go func() {
		ticker := time.NewTicker(watchInterval)
		defer ticker.Stop()
		for hasFailed := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			isChanged, err := applyChange(false)
			if err != nil && (isChanged || !hasFailed) {
				log.Error("Could not apply a watched file", "path", path, "error", err)
			}
			hasFailed = err != nil
		}
	}()
	return nil
}
