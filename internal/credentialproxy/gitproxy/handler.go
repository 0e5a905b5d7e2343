// Package gitproxy serves git's HTTP protocol and the LFS API to a client that
// holds no credentials. It forwards the requests for admitted repositories
// over HTTP or SSH with the credentials of a Secret, and enforces a push policy.
//
// The credentials go only to the server of one repository, and never reach the client.
package gitproxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	// PathPrefix starts the path of every request that a Handler serves.
	PathPrefix = "/_qwend/git/"
	// PlaceholderHeader carries git's placeholder credential. After a redirect git
	// sends it to the real server, which would reject it as an Authorization header.
	PlaceholderHeader = "Qwend-Placeholder"
)

// pathPattern splits a path into the repository's index, what the client's URL had beyond clientURL, and the endpoint.
var pathPattern = lazyregexp.New(`^` + PathPrefix + `(\d+)/repository\.git(.*?)/((?:info|objects)/.+|git-[a-z-]+|HEAD)$`)

// Config configures a Handler.
type Config struct {
	// URL is the workspace's repository.
	URL string
	// IsUserKnown is true if the client already knows the user in URL, because it is in the checkout's origin.
	// Otherwise the user of an HTTP URL, which may be a token, never reaches the client.
	IsUserKnown bool
	// CredentialsDir holds the files of the Secret, and may be empty. It is read
	// for each request, so a rotated Secret takes effect without a restart.
	CredentialsDir string
	// AllowedURLPrefixes, unless empty, limits the submodules that are read with the credentials.
	AllowedURLPrefixes []string
	Push               PushPolicy
	// OnError receives the message of each failed request, without credentials.
	OnError func(message string)
}

// Handler serves the admitted repositories. The caller authenticates the requests.
type Handler struct {
	config       Config
	origin       gitremote.Remote
	isUserPublic bool // The user in config.URL is a name, not a token.
	transports   transportCache
	transfers    transferCipher

	mu           sync.Mutex
	repositories []*repository
}

// NewHandler returns a Handler that admits config.URL, unless its scheme is git or file.
func NewHandler(config Config) (*Handler, error) {
	origin, err := gitremote.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	h := &Handler{config: config, origin: origin}
	if h.transfers, err = newTransferCipher(); err != nil || !isProxied(origin) {
		return h, err
	}
	h.addRepository(origin.String(), origin, authenticatedWrite)
	// A checkout's origin may be config.URL verbatim. The client must not see that form if it may hold a token.
	hidesUser := origin.IsHTTP() && origin.User != "" && !config.IsUserKnown
	if secret, err := readCredentials(config.CredentialsDir, origin); err == nil && secret.urlToken == "" && origin.RawQuery == "" && !hidesUser {
		h.isUserPublic = true
		h.addRepository(strings.TrimSpace(config.URL), origin, authenticatedWrite)
	}
	return h, nil
}

// Origin returns the workspace's repository.
func (h *Handler) Origin() gitremote.Remote { return h.origin }

// AdmitSubmodule admits reads of submoduleURL with the credentials, over the
// protocol of the workspace's repository, if both are on the same server
// and Config.AllowedURLPrefixes allows the submodule. It reports whether it has admitted the URL.
func (h *Handler) AdmitSubmodule(submoduleURL string) bool {
	submodule, err := gitremote.Parse(submoduleURL)
	if err != nil || !isOnSameServer(h.origin, submodule) {
		return false
	}
	remote := resolveOnServer(h.origin, submodule)
	if prefixes := h.config.AllowedURLPrefixes; len(prefixes) > 0 && !remote.IsUnderAny(prefixes) {
		return false
	}
	h.addRepository(submoduleURL, remote, authenticatedRead)
	// A relative URL resolves against the checkout's origin, which may have another protocol than at the clone, or a user.
	h.addRepository(remote.String(), remote, authenticatedRead)
	if h.isUserPublic && remote.IsHTTP() && remote.User != "" {
		urlWithUser := remote.URL()
		urlWithUser.User = url.User(remote.User)
		h.addRepository(urlWithUser.String(), remote, authenticatedRead)
	}
	return true
}

// AdmitAnonymous admits reads of an HTTP URL without credentials. It ignores any other URL.
func (h *Handler) AdmitAnonymous(rawURL string) {
	if remote, err := gitremote.Parse(rawURL); err == nil && remote.IsHTTP() {
		h.addRepository(rawURL, remote, anonymousRead)
	}
}

func (h *Handler) addRepository(clientURL string, remote gitremote.Remote, level access) {
	clientURL = strings.TrimRight(clientURL, "/")
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.ContainsFunc(h.repositories, func(r *repository) bool { return r.clientURL == clientURL }) {
		h.repositories = append(h.repositories, &repository{clientURL: clientURL, remote: remote, access: level})
	}
}

func (h *Handler) listRepositories() []*repository {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.repositories // Elements are only appended.
}

// BuildClientConfig returns the settings with which git and git-lfs send the
// admitted URLs to the proxy at address, and authenticate with placeholder.
func (h *Handler) BuildClientConfig(address, placeholder string) (config gitconfig.Config) {
	baseURL := "http://" + address + PathPrefix
	config.Add("http."+baseURL+".extraHeader", PlaceholderHeader+": "+placeholder)
	for index, repository := range h.listRepositories() {
		config.Add(fmt.Sprintf("url.%s%d/repository.git.insteadOf", baseURL, index), repository.clientURL)
	}
	return config
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A server may respond, with progress or an error, before it has read the whole request.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close()
	if err := h.serveRequest(w, r); err != nil && r.Context().Err() == nil {
		rejection := toStatusError(err)
		if rejection != errNotGitRequest {
			h.config.OnError(rejection.message)
		}
		rejection.writeResponse(w, r)
	}
}

func (h *Handler) serveRequest(w http.ResponseWriter, r *http.Request) error {
	match, repositories := pathPattern().FindStringSubmatch(r.URL.Path), h.listRepositories()
	if match == nil {
		return errNotGitRequest
	}
	index, err := strconv.Atoi(match[1])
	if err != nil || index >= len(repositories) {
		return errNotGitRequest
	}
	repository, urlSuffix, endpoint := repositories[index], match[2], match[3]
	if !slices.Contains([]string{"", ".git"}, strings.TrimRight(urlSuffix, "/")) {
		return redirectToServer(w, r, repository.clientURL+urlSuffix, endpoint)
	}

	client := httpClient{repository: repository}
	if repository.access != anonymousRead {
		if client.credentials, err = readCredentials(h.config.CredentialsDir, h.origin); err != nil {
			return err
		}
	}
	if client.transport, err = h.transports.getTransport(client.credentials.caCertificates); err != nil {
		return err
	}
	e := exchange{writer: w, request: r, client: client, server: sshServer{client}, pushPolicy: h.config.Push, transfers: h.transfers}
	if repository.remote.IsHTTP() {
		e.server = httpServer{client}
	}
	if err := e.serveEndpoint(endpoint); err != nil {
		rejection := toStatusError(err)
		if redacted := client.credentials.redactText(rejection.message); redacted != rejection.message {
			return &statusError{status: rejection.status, message: redacted}
		}
		return rejection
	}
	return nil
}

// redirectToServer handles a URL that is not admitted, and that git rewrote
// only because insteadOf matches a prefix, as "shop" does of "shop-sdk".
// The client then accesses rawURL directly, without the credentials.
func redirectToServer(w http.ResponseWriter, r *http.Request, rawURL, endpoint string) error {
	remote, err := gitremote.Parse(rawURL)
	if err != nil || !remote.IsHTTP() {
		return newStatusError(http.StatusForbidden, "the credential proxy admits only spec.git.url and its submodules, not %s", rawURL)
	}
	location := remote.URL().JoinPath(endpoint)
	location.RawQuery = r.URL.RawQuery
	http.Redirect(w, r, location.String(), http.StatusTemporaryRedirect)
	return nil
}
