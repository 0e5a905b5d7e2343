package gitproxy

import (
	"context"
	"errors"
	"net/http"
	"strings"
)

const refsEndpoint = "info/refs"

// forwardedRequestHeaders are the client's headers that reach a server.
var forwardedRequestHeaders = []string{"Accept", "Content-Type", "Git-Protocol", "User-Agent", "Range"}

// httpServer is a gitServer that speaks git's HTTP protocol.
type httpServer struct{ client httpClient }

func (s httpServer) sendRequest(ctx context.Context, request serviceRequest) (*http.Response, error) {
	repository := s.client.repository
	method, target := http.MethodGet, repository.getBaseURL().JoinPath(request.endpoint)
	if request.body != nil {
		method = http.MethodPost
	} else if request.endpoint == refsEndpoint {
		target = repository.remote.URL().JoinPath(refsEndpoint)
		target.RawQuery = "service=" + request.service
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, target.String(), request.body)
	if err != nil {
		return nil, err
	}
	outgoing.ContentLength = request.bodyLength
	copyHeaders(outgoing.Header, request.header, forwardedRequestHeaders)
	response, err := s.client.sendRequest(outgoing, nil)
	if request.endpoint != refsEndpoint {
		return response, err
	}
	if rejection, found := errors.AsType[*statusError](err); found && rejection.status == http.StatusNotFound {
		// Git hides the message of a 404 response, and forges answer 404 for a repository that they hide.
		return nil, newStatusError(http.StatusForbidden, "%s The repository %s does not exist, or is not accessible: check spec.git.url.", rejection.message, repository.remote)
	} else if err != nil {
		return nil, err
	}

	// Like git, send the later requests to where the advertisement was redirected.
	baseURL := *response.Request.URL
	basePath, isAdvertisement := strings.CutSuffix(baseURL.Path, "/"+refsEndpoint)
	if !isAdvertisement {
		_ = response.Body.Close()
		return nil, newStatusError(http.StatusForbidden, "%s redirects to a page that is no repository, such as a login page. %s",
			repository.remote, s.client.getAuthenticationAdvice(target))
	}
	baseURL.Path, baseURL.RawPath, baseURL.RawQuery = basePath, "", ""
	repository.redirectedURL.Store(&baseURL)
	return response, nil
}

// getLFSEndpoint derives the URL as git-lfs does; see its docs/api/server-discovery.md.
func (s httpServer) getLFSEndpoint(context.Context, string) (lfsAction, error) {
	baseURL := strings.TrimSuffix(strings.TrimRight(s.client.repository.getBaseURL().String(), "/"), ".git")
	return lfsAction{Href: baseURL + ".git/info/lfs"}, nil
}

func copyHeaders(destination, source http.Header, names []string) {
	for _, name := range names {
		if value := source.Get(name); value != "" {
			destination.Set(name, value)
		}
	}
}
