package gitremote

import (
	"slices"
	"strings"
	"unicode"
)

// IsUnderAny reports whether r is one of the repositories, or in one of the groups,
// that the URLs in prefixes name. It compares whole path segments, and rejects
// a path that a server might normalize to another path.
func (r Remote) IsUnderAny(prefixes []string) bool {
	if r.RawQuery != "" || slices.ContainsFunc(strings.Split(strings.TrimPrefix(strings.TrimSuffix(r.Path, "/"), "/"), "/"), isAmbiguousSegment) {
		return false
	}
	return slices.ContainsFunc(prefixes, func(rawPrefix string) bool {
		prefix, err := Parse(rawPrefix)
		if err != nil || !r.hasSameRoot(prefix) {
			return false
		}
		name, group := r.RepositoryName(), strings.Trim(prefix.Path, "/")
		return group == "" || strings.HasPrefix(name, group+"/") || name == prefix.RepositoryName() && !strings.HasSuffix(prefix.Path, "/")
	})
}

// hasSameRoot reports whether the paths of both URLs start in the same directory of the same server.
func (r Remote) hasSameRoot(other Remote) bool {
	// Comparing the lengths excludes the non-ASCII letters that fold to k and s.
	if r.Scheme != other.Scheme || len(r.Host) != len(other.Host) || !strings.EqualFold(r.Address(), other.Address()) {
		return false
	}
	return r.IsHTTP() || r.User == other.User && r.isRelativeToHome() == other.isRelativeToHome()
}

func (r Remote) isRelativeToHome() bool { return r.isSCPLike && !strings.HasPrefix(r.Path, "/") }

// isAmbiguousSegment reports whether some server treats the decoded segment as a
// parent directory, or decodes or splits it further, as with %2e, \ and ;.
func isAmbiguousSegment(segment string) bool {
	return strings.Trim(segment, ". ") == "" || strings.ContainsFunc(segment, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.~+@() ", r)
	})
}
