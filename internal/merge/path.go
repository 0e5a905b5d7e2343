package merge

import (
	"errors"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	maxNameBytes = 255
	maxPathBytes = 4000
)

// shortNamePattern matches an 8.3 name of NTFS, which is an alias of another file.
var shortNamePattern = lazyregexp.New(`\A[^.]{1,6}~[0-9]+(\.[^.]{1,3})?\z`)

// ErrOutsideCheckout is the error of ValidatePath for a path that is absolute or not clean.
var ErrOutsideCheckout = errors.New("not a path inside the checkout")

var (
	errReservedPath    = errors.New("a path that is reserved for git or for the merge")
	errUnsupportedName = errors.New("not a valid file name on this system")
)

// ValidatePath fails unless filePath, which has slashes, names a file of a working tree.
func ValidatePath(filePath string) error {
	names := strings.Split(filePath, "/")
	switch {
	case slices.ContainsFunc(names, func(name string) bool { return name == "" || name == "." || name == ".." }):
		return ErrOutsideCheckout
	case slices.ContainsFunc(names, isReservedName):
		return errReservedPath
	case len(filePath) > maxPathBytes || !filepath.IsLocal(filePath),
		slices.ContainsFunc(names, func(name string) bool { return !isSupportedName(name, runtime.GOOS) }):
		return errUnsupportedName
	}
	return nil
}

// FoldName returns one string for the spellings that any file system treats as the same ASCII name.
// The rules of all systems apply, because a checkout can be mounted from another system.
func FoldName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) { // HFS+ ignores format characters.
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
	// NTFS has named streams, and ignores trailing dots and spaces.
	name, _, _ = strings.Cut(name, ":")
	return strings.TrimRight(name, ". ")
}

func isReservedName(name string) bool {
	for part := range strings.SplitSeq(name, `\`) {
		// git~1 is the short name of .git on NTFS.
		if part = FoldName(part); part == ".git" || part == "git~1" || strings.HasPrefix(part, stagingPrefix) || strings.HasPrefix(part, backupPrefix) {
			return true
		}
	}
	return false
}

func isSupportedName(name, operatingSystem string) bool {
	if len(name) > maxNameBytes || strings.ContainsRune(name, 0) {
		return false
	}
	switch operatingSystem {
	case "windows":
		return utf8.ValidString(name) && !strings.ContainsAny(name, `<>:"|?*\`) && !shortNamePattern().MatchString(name) &&
			!strings.ContainsFunc(name, unicode.IsControl) && strings.TrimRight(name, ". ") == name
	case "darwin":
		return utf8.ValidString(name)
	}
	return true
}

// listParents returns a and a/b for the target a/b/c.
func listParents(target string) (parents []string) {
	for dir := path.Dir(target); dir != "."; dir = path.Dir(dir) {
		parents = append(parents, dir)
	}
	slices.Reverse(parents)
	return parents
}
