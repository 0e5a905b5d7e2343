// Package gitremote parses and compares the URLs of git repositories.
package gitremote

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Remote is a parsed git URL. The zero value names no repository.
type Remote struct {
	// Scheme is https, http, ssh, git or file. It is ssh for the scp-like form user@host:path.
	Scheme string
	// User is the SSH login, or the user of an HTTP URL, which may be a token.
	User string
	// Host is the host name or IP address, without brackets.
	Host string
	// Port is empty unless the URL states a port.
	Port string
	// Path is not escaped. Only the scp-like form can have a path with no leading slash.
	Path string
	// RawQuery is the query of an HTTP URL, which may hold a token.
	RawQuery string

	isSCPLike bool
}

var defaultPorts = map[string]string{"https": "443", "http": "80", "ssh": "22", "git": "9418", "file": ""}

var errSyntax = errors.New("the git URL must look like https://host/path, ssh://user@host/path or user@host:path")

// Parse parses rawURL as git does. Its errors never quote rawURL, which may hold a secret.
func Parse(rawURL string) (Remote, error) {
	rawURL = strings.TrimSpace(rawURL)
	authority, scpPath, isSCPLike := cutSCPLike(rawURL)
	if isSCPLike {
		if strings.HasPrefix(scpPath, ":") {
			return Remote{}, errors.New("the git URL must not name a remote helper")
		}
		rawURL = "ssh://" + authority
	}
	parsed, err := url.Parse(rawURL)
	if err != nil || parsed.Opaque != "" || strings.HasPrefix(parsed.Host, "-") || strings.HasPrefix(parsed.User.Username(), "-") && parsed.Scheme == "ssh" {
		return Remote{}, errSyntax
	}
	if _, isKnown := defaultPorts[parsed.Scheme]; !isKnown || parsed.Hostname() == "" && parsed.Scheme != "file" {
		return Remote{}, errSyntax
	}
	if _, hasPassword := parsed.User.Password(); hasPassword {
		return Remote{}, errors.New("the git URL holds a password, which git would save in the checkout: put it in the credentials")
	}
	return Remote{
		Scheme: parsed.Scheme, User: parsed.User.Username(), Host: parsed.Hostname(), Port: parsed.Port(),
		Path: cmp.Or(scpPath, parsed.Path), RawQuery: parsed.RawQuery, isSCPLike: isSCPLike,
	}, nil
}

// cutSCPLike splits user@host:path at the first colon outside the brackets of an IPv6 address.
func cutSCPLike(rawURL string) (authority, path string, found bool) {
	authority, path, found = strings.Cut(rawURL, ":")
	if strings.Contains(authority, "[") {
		authority, path, found = strings.Cut(rawURL, "]:")
		authority += "]"
	}
	if !found || strings.Contains(authority, "/") || strings.HasPrefix(path, "//") {
		return "", "", false
	}
	return authority, path, true
}

// IsHTTP reports whether the scheme is http or https.
func (r Remote) IsHTTP() bool { return r.Scheme == "https" || r.Scheme == "http" }

// Address returns host:port, with the scheme's default port if the URL states none.
func (r Remote) Address() string {
	return net.JoinHostPort(r.Host, cmp.Or(r.Port, defaultPorts[r.Scheme]))
}

// RepositoryName returns the path without surrounding slashes and the suffix .git, such as "team/shop".
func (r Remote) RepositoryName() string {
	return strings.Trim(strings.TrimSuffix(strings.TrimRight(r.Path, "/"), ".git"), "/")
}

// SameHost reports whether both URLs have the same host name, in any letter case.
func (r Remote) SameHost(other Remote) bool { return strings.EqualFold(r.Host, other.Host) }

// SameRepository reports whether both URLs have the same host name and
// repository name. Scheme, user and port differ between the HTTPS URL and the
// SSH URL of one repository, so they are ignored.
func (r Remote) SameRepository(other Remote) bool {
	return r.SameHost(other) && r.RepositoryName() == other.RepositoryName()
}

// URL returns the scheme, host, port and path as a URL.
func (r Remote) URL() *url.URL {
	return &url.URL{Scheme: r.Scheme, Host: strings.TrimSuffix(net.JoinHostPort(r.Host, r.Port), ":"), Path: r.Path}
}

// String returns the URL without the parts that may hold a token: the query, and the user of an HTTP URL.
func (r Remote) String() string {
	location := r.URL()
	if r.Scheme == "ssh" && r.User != "" {
		location.User = url.User(r.User)
	}
	if r.isSCPLike {
		location.Path = ""
		return strings.TrimPrefix(location.String(), "ssh://") + ":" + r.Path
	}
	return location.String()
}

// HasDotSegment reports whether the path has a segment "." or "..", which a server may resolve to another repository.
func (r Remote) HasDotSegment() bool {
	return slices.ContainsFunc(strings.Split(r.Path, "/"), func(segment string) bool { return segment == "." || segment == ".." })
}
