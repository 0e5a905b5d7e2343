package gitproxy

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

// The services of git's smart protocol.
const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// access is what a repository's requests may do, and with which credentials.
type access int

const (
	anonymousRead access = iota
	authenticatedRead
	authenticatedWrite // Subject to the PushPolicy.
)

// repository is one admitted URL. A request selects it by index and never
// supplies a path, so it cannot reach another repository on the server.
type repository struct {
	// clientURL is the URL that git rewrites to the proxy.
	clientURL string
	// remote is where the proxy connects, possibly with another scheme than clientURL.
	remote gitremote.Remote
	access access
	// redirectedURL is where the HTTP server last redirected the ref advertisement, as for a renamed repository.
	redirectedURL atomic.Pointer[url.URL]
	// isURLUserRejected is true once the server has rejected the URL's user as a token, and has admitted an anonymous request.
	isURLUserRejected atomic.Bool
}

// getBaseURL returns the URL under which an HTTP server serves the repository.
func (r *repository) getBaseURL() *url.URL { return cmp.Or(r.redirectedURL.Load(), r.remote.URL()) }

// serviceRequest is a request of git's HTTP protocol; see gitprotocol-http(5).
type serviceRequest struct {
	// endpoint is relative to the repository: info/refs, a service, or a file of the dumb protocol.
	endpoint string
	// service is empty for a file of the dumb protocol.
	service string
	// header is the client's. Only the names in forwardedRequestHeaders are used.
	header http.Header
	// body is decompressed. It is nil for a GET request.
	body io.Reader
	// bodyLength is -1 if unknown.
	bodyLength int64
}

// gitServer sends requests to one repository, over HTTP or SSH.
type gitServer interface {
	// sendRequest returns a successful response, or an error.
	sendRequest(context.Context, serviceRequest) (*http.Response, error)
	// getLFSEndpoint returns the URL and the headers of the LFS API, for the operation "download" or "upload".
	getLFSEndpoint(ctx context.Context, operation string) (lfsAction, error)
}

// isOnSameServer reports whether submodule names a repository on the server of
// origin. An HTTP URL and an SSH URL of one host are the same server; two ports of one protocol are not.
func isOnSameServer(origin, submodule gitremote.Remote) bool {
	if !origin.SameHost(submodule) || !isProxied(origin) || !isProxied(submodule) {
		return false
	}
	if submodule.HasDotSegment() || strings.HasPrefix(submodule.RepositoryName(), "-") {
		return false
	}
	return origin.IsHTTP() != submodule.IsHTTP() || origin.Port == submodule.Port || strings.EqualFold(origin.Address(), submodule.Address())
}

// isProxied reports whether the proxy speaks the protocol of remote. The schemes git and file have no credentials.
func isProxied(remote gitremote.Remote) bool { return remote.IsHTTP() || remote.Scheme == "ssh" }

// resolveOnServer returns the repository of submodule with the scheme, user and port of origin.
func resolveOnServer(origin, submodule gitremote.Remote) gitremote.Remote {
	resolved := origin
	resolved.Path = submodule.Path
	if origin.IsHTTP() || submodule.IsHTTP() || !strings.HasPrefix(submodule.Path, "/") {
		resolved.Path = strings.TrimPrefix(submodule.Path, "/")
		if strings.HasPrefix(origin.Path, "/") {
			resolved.Path = "/" + resolved.Path
		}
	}
	return resolved
}
