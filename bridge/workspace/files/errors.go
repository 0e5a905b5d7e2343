package files

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

func newFileError(code, format string, args ...any) *wire.Error {
	return wire.Errorf(code, format, args...).AsFileError()
}

func newInvalidError(format string, args ...any) *wire.Error {
	return newFileError(wire.CodeParseError, format, args...)
}

func newTooLargeError(name string, size int64, limit int) *wire.Error {
	return newFileError(wire.CodeFileTooLarge,
		"%s has %d bytes, and the limit is %d", name, size, limit).With("limit", limit)
}

func newChangedError(name string) *wire.Error {
	return newFileError(wire.CodeHashMismatch, "%s has changed since it was read", name).
		With("hint", "read the file again")
}

// validateRange returns *value, which must be from 1 to limit, or fallback if value is nil.
func validateRange(field string, value *int, fallback, limit int) (int, error) {
	if value == nil {
		return fallback, nil
	}
	if *value < 1 || *value > limit {
		return 0, newInvalidError("%s must be from 1 to %d", field, limit).With("field", field)
	}
	return *value, nil
}

// translateError converts err, an error of an operation on path, to a wire error with a specific code.
func translateError(path string, err error) error {
	if _, known := errors.AsType[*wire.Error](err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, text.ErrBinary):
		return newFileError(wire.CodeBinaryFile, "%s is binary, or text in another encoding", path).
			With("hint", "set the encoding parameter, or read the file as bytes")
	case errors.Is(err, text.ErrEncoding):
		return newInvalidError("%s: %v", path, err)
	case errors.Is(err, fs.ErrNotExist):
		return newFileError(wire.CodePathNotFound, "%s does not exist", path)
	case errors.Is(err, fs.ErrPermission), errno == syscall.EROFS:
		return newFileError(wire.CodePermissionDenied, "%s: %v", path, errno)
	case errno == syscall.ELOOP:
		return newFileError(wire.CodeSymlinkEscape, "%s: %v", path, errno)
	case errno == syscall.ENOTDIR, errno == syscall.EISDIR, errno == syscall.ENAMETOOLONG, errno == syscall.ENXIO:
		return newInvalidError("%s: %v", path, errno)
	case isErrno:
		return newFileError(wire.CodeIOError, "%s: %v", path, errno)
	}
	return newFileError(wire.CodeInternal, "%s: %v", path, err)
}
