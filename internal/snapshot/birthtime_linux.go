package snapshot

import (
	"time"

	"golang.org/x/sys/unix"
)

// readBirthTime returns when the inode of filePath was created. Not every file system records that.
func readBirthTime(filePath string) (_ time.Time, isKnown bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, filePath, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec != 0
}
