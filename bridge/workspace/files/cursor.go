package files

import (
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxChecksumBytes bounds the cost of a cursor, so that paging a large file takes linear time.
const maxChecksumBytes = wire.MaxWriteBytes

// buildCursor returns the cursor of offset in text. It holds a checksum of the bytes before
// offset, so it stays valid while the file grows, but not after the file is rewritten.
func buildCursor(text io.ReaderAt, offset int64) (string, error) {
	checksum, length := crc32.NewIEEE(), min(offset, maxChecksumBytes)
	_, err := io.Copy(checksum, io.NewSectionReader(text, offset-length, length))
	return fmt.Sprintf("%x-%s", checksum.Sum32(), strconv.FormatInt(offset, 36)), err
}

// resolveCursor returns the offset of cursor in text, the file's decoded content.
func (f *File) resolveCursor(text *io.SectionReader, cursor string) (int64, error) {
	_, encodedOffset, _ := strings.Cut(cursor, "-")
	offset, err := strconv.ParseInt(encodedOffset, 36, 64)
	if err != nil || offset < 0 {
		return 0, newInvalidCursorError()
	}
	expected, err := buildCursor(text, offset)
	if err == nil && (offset > text.Size() || cursor != expected) {
		err = newChangedError(f.name)
	}
	return offset, err
}

func newInvalidCursorError() *wire.Error {
	return newInvalidError("cursor must be the nextCursor of an earlier page").With("field", "cursor")
}
