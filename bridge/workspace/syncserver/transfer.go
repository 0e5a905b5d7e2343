package syncserver

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// transfer holds a request that spans several chunks, and the response. Their files start with the transfer's id.
type transfer struct {
	checkoutDir, id string
}

func (t transfer) getPath(extension string) string {
	return filepath.Join(t.checkoutDir, t.id+extension)
}

// prepareDir removes the files of the checkout's earlier transfers.
func (t transfer) prepareDir() error {
	entries, _ := os.ReadDir(t.checkoutDir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), t.id+".") {
			_ = os.Remove(filepath.Join(t.checkoutDir, entry.Name()))
		}
	}
	return os.MkdirAll(t.checkoutDir, 0o700)
}

// openRequest returns the uploaded part of the request, which has at least offset bytes.
func (t transfer) openRequest(offset int64) (*os.File, error) {
	if info, err := os.Stat(t.getPath(".request")); offset > 0 && (err != nil || info.Size() < offset) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "transfer %s lacks the chunks before offset %d", t.id, offset)
	}
	if err := t.prepareDir(); err != nil {
		return nil, err
	}
	return os.OpenFile(t.getPath(".request"), os.O_RDWR|os.O_CREATE, 0o600)
}

func (t transfer) writeRequest(chunk *wire.SyncChunk) error {
	if t.hasResponse() {
		return nil
	}
	file, err := t.openRequest(chunk.Offset)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(chunk.Data, chunk.Offset)
	return errors.Join(err, file.Close())
}

// readRequest passes the uploaded chunks and lastChunk to consume.
func (t transfer) readRequest(lastChunk *wire.SyncChunk, consume func(io.Reader) error) error {
	if lastChunk.Offset == 0 {
		return consume(bytes.NewReader(lastChunk.Data))
	}
	file, err := t.openRequest(lastChunk.Offset)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = consume(io.MultiReader(io.LimitReader(file, lastChunk.Offset), bytes.NewReader(lastChunk.Data))); err == nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (t transfer) hasResponse() bool {
	_, err := os.Stat(t.getPath(".response"))
	return err == nil
}

// writeResponse stores what write writes. With isDurable, a power loss leaves all of it or none.
func (t transfer) writeResponse(isDurable bool, write func(io.Writer) error) error {
	if err := t.prepareDir(); err != nil {
		return err
	}
	file, err := os.OpenFile(t.getPath(".partial"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil && isDurable {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	return os.Rename(file.Name(), t.getPath(".response"))
}

func (t transfer) readResponse(offset int64) (*wire.SyncResponse, error) {
	file, err := os.Open(t.getPath(".response"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "transfer %s has no response", t.id)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, offset, wire.MaxSyncDownloadBytes))
	return &wire.SyncResponse{Size: info.Size(), Data: data}, err
}
