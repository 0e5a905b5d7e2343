//go:build !linux

package checkout

import "golang.org/x/sys/unix"

func syncFilesystem(string) error { return unix.Sync() }
