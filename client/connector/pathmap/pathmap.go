// Package pathmap translates paths and file URIs between an editor's working directory and the
// workspace. It is purely lexical, so the editor's operating system may differ from the one that it
// runs on.
//
// A path is translated only if its clean form is inside the source root. The result is then inside
// the target root.
package pathmap

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// Map pairs an editor's working directory with the workspace. The zero value translates nothing.
type Map struct{ local, remote root }

// New returns the map between two absolute paths. local may be a Windows path.
func New(local, remote string) Map {
	return Map{local: newRoot(local, windowsPathPattern.MatchString(local)), remote: newRoot(remote, false)}
}

// Local returns the editor's working directory.
func (m Map) Local() string { return m.local.toNativePath(m.local.path) }

// ToRemote translates a path in the editor's working directory.
func (m Map) ToRemote(local string) (string, bool) { return translatePath(local, m.local, m.remote) }

// ToLocal translates a path in the workspace.
func (m Map) ToLocal(remote string) (string, bool) { return translatePath(remote, m.remote, m.local) }

// URIToRemote translates a file URI, or a bare path, in the editor's working directory. It escapes
// only delimiters, because Qwen Code does not unescape the text after file://.
func (m Map) URIToRemote(uri string) (string, bool) {
	for _, candidate := range m.local.parseFileURI(uri) {
		if remote, ok := rebasePath(candidate.path, m.local, m.remote); ok {
			if !candidate.literal {
				remote = delimiterEscaper.Replace(remote)
			}
			return "file://" + remote + candidate.suffix, true
		}
	}
	return m.ToRemote(uri)
}

var delimiterEscaper = strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F")

// URIToLocal translates a file URI, or a bare path, in the workspace.
func (m Map) URIToLocal(uri string) (string, bool) {
	for _, candidate := range m.remote.parseFileURI(uri) {
		if local, ok := rebasePath(candidate.path, m.remote, m.local); ok {
			return m.local.formatFileURI(local) + candidate.suffix, true
		}
	}
	return m.ToLocal(uri)
}

// LocalFile returns the local path that a file URI refers to, whether or not it is in the working
// directory.
func (m Map) LocalFile(uri string) (string, bool) {
	for _, candidate := range m.local.parseFileURI(uri) {
		if clean := m.local.cleanPath(candidate.path); clean != "" {
			return m.local.toNativePath(clean), true
		}
	}
	return "", false
}

// windowsPathPattern matches a drive or a share, with either kind of slash after a drive.
var windowsPathPattern = regexp.MustCompile(`^([A-Za-z]:([/\\]|$)|\\\\[^/\\])`)

// root is a directory, as a clean path with forward slashes: /a, C:/a or //host/share/a.
type root struct {
	path    string
	windows bool
}

func newRoot(dir string, windows bool) root {
	r := root{windows: windows}
	r.path = r.cleanPath(dir)
	return r
}

// cleanPath returns name in the form of root.path, or "" if name is not absolute.
func (r root) cleanPath(name string) string {
	volume := ""
	if r.windows {
		name = strings.ReplaceAll(name, `\`, "/")
		if share, ok := strings.CutPrefix(name, "//?/UNC/"); ok {
			name = "//" + share
		}
		name = strings.TrimPrefix(name, "//?/")
		if volume = volumeNamePattern.FindString(name); volume == "" {
			return ""
		}
		if name = name[len(volume):]; name == "" {
			name = "/"
		}
	}
	if !path.IsAbs(name) {
		return ""
	}
	return volume + path.Clean(name)
}

var volumeNamePattern = regexp.MustCompile(`^([A-Za-z]:|//[^/]+/[^/]+)`)

func (r root) toNativePath(clean string) string {
	if r.windows {
		return strings.ReplaceAll(clean, "/", `\`)
	}
	return clean
}

// getRelativePath returns name relative to the root, which is "" for the root itself.
func (r root) getRelativePath(name string) (rest string, inside bool) {
	name, prefix := r.cleanPath(name), strings.TrimSuffix(r.path, "/")
	if r.path == "" || name == "" || len(name) < len(prefix) {
		return "", false
	}
	head, rest := name[:len(prefix)], name[len(prefix):]
	if head != prefix && (!r.windows || !strings.EqualFold(head, prefix)) || rest != "" && rest[0] != '/' {
		return "", false
	}
	return strings.TrimPrefix(rest, "/"), true
}

// windowsReservedPattern matches a name that Windows interprets specially: as several components,
// an alternate data stream, a device, or the name without its trailing dot or space.
var windowsReservedPattern = regexp.MustCompile(`(?i)[\\:]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(/|$)`)

func (r root) joinPath(rest string) (string, bool) {
	switch {
	case r.path == "", r.windows && windowsReservedPattern.MatchString(rest):
		return "", false
	case rest == "":
		return r.path, true
	}
	return strings.TrimSuffix(r.path, "/") + "/" + rest, true
}

func rebasePath(name string, from, to root) (string, bool) {
	rest, inside := from.getRelativePath(name)
	if !inside {
		return "", false
	}
	return to.joinPath(rest)
}

func translatePath(name string, from, to root) (string, bool) {
	rebased, ok := rebasePath(name, from, to)
	return to.toNativePath(rebased), ok
}

// uriCandidate is one interpretation of a file URI: a path, and the query and fragment as suffix.
type uriCandidate struct {
	path, suffix string
	// literal is true if path was not unescaped.
	literal bool
}

// parseFileURI returns the interpretations of uri: first by RFC 8089, then as an unescaped path
// after file://, which some editors send.
func (r root) parseFileURI(uri string) (candidates []uriCandidate) {
	const scheme = "file:"
	if len(uri) < len(scheme) || !strings.EqualFold(uri[:len(scheme)], scheme) {
		return nil
	}
	literal := uri[len(scheme):]
	escaped, suffix := literal, ""
	if index := strings.IndexAny(literal, "?#"); index >= 0 {
		escaped, suffix = literal[:index], literal[index:]
	}
	if name, err := url.PathUnescape(escaped); err == nil {
		candidates = append(candidates, uriCandidate{path: r.stripAuthority(name), suffix: suffix})
	}
	return append(candidates, uriCandidate{path: r.stripAuthority(literal), literal: true})
}

func (r root) stripAuthority(name string) string {
	if rest, ok := strings.CutPrefix(name, "//localhost/"); ok {
		name = "///" + rest
	}
	if drive := strings.TrimLeft(name, "/"); r.windows && windowsPathPattern.MatchString(drive) {
		return drive
	}
	if strings.HasPrefix(name, "///") {
		return name[2:]
	}
	if strings.HasPrefix(name, "//") && !r.windows {
		return "" // The authority is another host.
	}
	return name
}

func (r root) formatFileURI(clean string) string {
	if r.windows && !strings.HasPrefix(clean, "//") {
		clean = "/" + clean
	}
	escaped := (&url.URL{Path: clean}).EscapedPath()
	if strings.HasPrefix(escaped, "//") {
		return "file:" + escaped
	}
	return "file://" + escaped
}
