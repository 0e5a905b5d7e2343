package files

import (
	"context"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/ignore"
)

// maxIgnoreBytes is the length of the prefix of an ignore file that is read.
const maxIgnoreBytes = 1 << 20

// directory is an open directory and the ignore rules that apply in it. It cannot escape the tree,
// because it opens one path component at a time and follows no symlink. It avoids os.Root, whose
// directories stat every entry that they list.
type directory struct {
	fd     int
	file   *os.File // Owns fd, once the directory has been listed.
	prefix string   // The directory's path and a slash; empty at the root.
	rules  *ignore.Rules
	// ignored is true if a rule matches the directory or one of its parents.
	ignored bool
}

// openDirectory opens each directory from root down to name, and collects their ignore rules.
func openDirectory(root *os.Root, name string) (*directory, error) {
	fd, err := unix.Open(root.Name(), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := &directory{fd: fd}
	for _, file := range [...]string{".git/info/exclude", ".gitignore", ".qwenignore"} {
		dir.readRules(file)
	}
	if name == "." {
		return dir, nil
	}
	for component := range strings.SplitSeq(name, "/") {
		child, err := dir.openChild(component)
		dir.close()
		if err != nil {
			return nil, err
		}
		dir = child
		dir.readRules(".gitignore")
	}
	return dir, nil
}

func openAt(dir int, path string, flag int) (int, error) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	component, rest, nested := strings.Cut(path, "/")
	if !nested {
		return unix.Openat(dir, path, flags|flag, 0)
	}
	parent, err := unix.Openat(dir, component, flags|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	return openAt(parent, rest, flag)
}

// openChild opens the subdirectory name without reading its .gitignore.
func (d *directory) openChild(name string) (*directory, error) {
	fd, err := openAt(d.fd, name, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return &directory{fd: fd, prefix: d.prefix + name + "/", rules: d.rules, ignored: d.isIgnored(d.prefix+name, true)}, nil
}

// readRules adds the rules of the ignore file at path. Like git, it skips an unreadable file.
func (d *directory) readRules(path string) {
	fd, err := openAt(d.fd, path, unix.O_NONBLOCK)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	content := make([]byte, min(info.Size, maxIgnoreBytes))
	if n, err := unix.Read(fd, content); err == nil {
		d.rules = d.rules.WithFile(d.prefix, string(content[:n]))
	}
}

// readEntries lists the directory. It may be called only once.
func (d *directory) readEntries() ([]fs.DirEntry, error) {
	d.file = os.NewFile(uintptr(d.fd), ".")
	return d.file.ReadDir(-1)
}

func (d *directory) isIgnored(path string, isDir bool) bool {
	return d.ignored || d.rules.Excludes(path, isDir)
}

func (d *directory) close() {
	if d.file != nil {
		d.file.Close()
	} else {
		unix.Close(d.fd)
	}
}

// findIgnoreMatch returns wire.TextInfo's MatchedIgnore for a file.
func findIgnoreMatch(root *os.Root, name string) *string {
	dir, err := openDirectory(root, filepath.Dir(name))
	if err != nil {
		return nil
	}
	defer dir.close()
	switch {
	case dir.ignored:
		return new(wire.EntryDirectory)
	case dir.rules.Excludes(name, false):
		return new(wire.EntryFile)
	}
	return nil
}

// List returns a page of a directory's entries. A cursor encodes the last name of the previous page.
func (t *Tree) List(_ context.Context, p *wire.ListParams) (*wire.Listing, error) {
	previousName, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return nil, newInvalidCursorError()
	}
	result := &wire.Listing{Kind: "list", Entries: []wire.DirEntry{}}
	err = t.withResolvedPath(p.Path, func(root *os.Root, name string) error {
		dir, err := openDirectory(root, name)
		if err != nil {
			return err
		}
		defer dir.close()
		entries, err := dir.readEntries()
		if result.Path = name; dir.ignored {
			result.MatchedIgnore = new(wire.EntryDirectory)
		}
		entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() <= string(previousName) })
		slices.SortFunc(entries, compareNames)
		for _, entry := range entries {
			ignored := dir.isIgnored(dir.prefix+entry.Name(), entry.IsDir())
			if ignored && !p.IncludeIgnored {
				continue
			}
			if result.Truncated = len(result.Entries) == wire.MaxListEntries; result.Truncated {
				result.NextCursor = base64.RawURLEncoding.EncodeToString([]byte(result.Entries[wire.MaxListEntries-1].Name))
				break
			}
			result.Entries = append(result.Entries, wire.DirEntry{Name: entry.Name(), Kind: getEntryType(entry.Type()), Ignored: ignored})
		}
		return err
	})
	return result, err
}

func compareNames(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) }
