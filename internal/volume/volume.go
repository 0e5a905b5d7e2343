// Package volume detects a file system that has run out of bytes or inodes.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Writes fail before the free counts reach zero, because file systems allocate
// metadata with the data, and failed writes free what they had allocated.
const (
	minFreeBytes  = 1 << 20
	minFreeInodes = 16
)

// Exhaustion describes a file system that has run out of a resource.
type Exhaustion struct {
	// Dir is a directory on the file system.
	Dir      string
	Resource wire.VolumeResource
}

// String names the cause and the remedy, for users.
func (e *Exhaustion) String() string {
	lack := "space"
	if e.Resource == wire.VolumeInodes {
		lack = "inodes (too many files)"
	}
	return fmt.Sprintf("the volume is full: %s has no free %s; delete files or enlarge the volume (spec.storage.size)", e.Dir, lack)
}

// DeduplicateDirs returns the first of dirs on each file system, so that a caller checks each file system once.
func DeduplicateDirs(dirs ...string) (distinct []string) {
	isSeen := map[uint64]bool{}
	for _, dir := range dirs {
		if device := getDevice(dir); !isSeen[device] {
			isSeen[device], distinct = true, append(distinct, dir)
		}
	}
	return distinct
}

// getDevice returns the device of dir, or of its closest ancestor that exists.
func getDevice(dir string) uint64 {
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil && filepath.Dir(dir) != dir {
		return getDevice(filepath.Dir(dir))
	}
	return uint64(stat.Dev) //nolint:unconvert // It is an int32 on macOS.
}

// FindExhaustion returns the first of dirs whose file system is exhausted, or
// nil. It makes one statfs call for each directory.
func FindExhaustion(dirs ...string) *Exhaustion {
	for _, dir := range dirs {
		if resource := getExhaustedResource(dir); resource != "" {
			return &Exhaustion{Dir: dir, Resource: resource}
		}
	}
	return nil
}

func getExhaustedResource(dir string) wire.VolumeResource {
	var stat syscall.Statfs_t
	switch err := syscall.Statfs(dir, &stat); {
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir:
		return getExhaustedResource(filepath.Dir(dir)) // A full volume may have prevented the creation of dir.
	case err != nil:
		return ""
	// A total of zero means that the file system has no such limit, as with inodes on Btrfs.
	case stat.Blocks > 0 && getFreeBytes(&stat) < minFreeBytes:
		return wire.VolumeBytes
	case stat.Files > 0 && stat.Ffree < minFreeInodes:
		return wire.VolumeInodes
	}
	return ""
}

func getFreeBytes(stat *syscall.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Bsize) }

// IsFullError reports whether err is a write failure for lack of space, inodes or quota.
func IsFullError(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// GetTotalBytes returns the size of the file system of dir, or zero if it is unknown.
func GetTotalBytes(dir string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil {
		return 0
	}
	return int64(stat.Blocks * uint64(stat.Bsize))
}

// GetFreeBytes returns the free space of the file system of dir, or math.MaxInt64 if it is unknown.
func GetFreeBytes(dir string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(getFreeBytes(&stat))
}
