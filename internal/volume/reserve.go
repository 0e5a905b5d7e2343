package volume

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

const (
	// The reserve is several files, so that releasing it frees inodes too.
	reserveFileCount = 16
	reserveFileBytes = 256 << 10
	// reserveBufferBytes divides reserveFileBytes, and is small so that an idle daemon's heap does not grow.
	reserveBufferBytes = 32 << 10
	// minFreeBytesForReserve keeps the reserve from being what fills a volume.
	minFreeBytesForReserve = 4 * reserveFileCount * reserveFileBytes
)

// Reserve occupies 4 MiB and some inodes in a directory, so that its owner can
// free them for a final write when the volume is full. It is safe for concurrent use.
type Reserve struct {
	// Dir is created by Allocate and deleted by Release. If it is empty, both do nothing.
	Dir string

	mu          sync.Mutex
	isAllocated bool
}

// Allocate creates the missing files of the reserve, unless the volume has little free space.
func (r *Reserve) Allocate() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Dir == "" || r.isAllocated {
		return nil
	}
	var stat syscall.Statfs_t
	if err := syscall.Statfs(filepath.Dir(r.Dir), &stat); err != nil || getFreeBytes(&stat) < minFreeBytesForReserve {
		return err
	}
	err := os.MkdirAll(r.Dir, 0o700)
	buffer := make([]byte, reserveBufferBytes)
	for i := 0; i < reserveFileCount && err == nil; i++ {
		path := filepath.Join(r.Dir, strconv.Itoa(i))
		if info, statErr := os.Stat(path); statErr != nil || info.Size() != reserveFileBytes {
			err = writeReserveFile(path, buffer)
		}
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(r.Dir))
	}
	r.isAllocated = true
	return nil
}

// writeReserveFile fills the file at path with random bytes, because a file system may compress zeros.
func writeReserveFile(path string, buffer []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	for size := 0; size < reserveFileBytes && err == nil; size += len(buffer) {
		for word := range slices.Chunk(buffer, 8) {
			binary.NativeEndian.PutUint64(word, rand.Uint64())
		}
		_, err = file.Write(buffer)
	}
	return errors.Join(err, file.Close())
}

// Release deletes the reserve, including one that an earlier process allocated.
func (r *Reserve) Release() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isAllocated = false
	return os.RemoveAll(r.Dir)
}
