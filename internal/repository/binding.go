// Package repository binds a workspace's volume to one git repository.
//
// The binding is a record in the root directory of the volume, which the agent
// cannot access. The agent can write the checkout's .git directory, so that is
// consulted only if the volume has no record. No function runs git.
package repository

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

// MismatchExitCode is the exit status with which `qwend install` reports a *MismatchError.
const MismatchExitCode = 3

// checkoutDir is the directory of the volume that is mounted as the workspace.
const checkoutDir = "workspace"

// ignoredEntries do not count as content of checkoutDir: the clone tolerates or deletes them.
var ignoredEntries = []string{"lost+found", ".qwend-clone-partial"}

// caseInsensitiveHosts are known to ignore the letter case of a repository's path.
var caseInsensitiveHosts = []string{"github.com", "gitlab.com", "bitbucket.org"}

// MismatchError reports that a volume holds something other than a checkout of the workspace's repository.
type MismatchError struct {
	// ActualURL is the repository of the checkout, or "" if the files are not a checkout of a known repository.
	ActualURL string
	// ExpectedURL is the workspace's git.url, or "" if it has none.
	ExpectedURL string
}

func (e *MismatchError) Error() string {
	content := "files that are not a clone of a remote repository"
	if e.ActualURL != "" {
		content = "a checkout of " + e.ActualURL
	}
	return fmt.Sprintf("the volume holds %s, but git.url is %s", content, cmp.Or(e.ExpectedURL, "not set"))
}

// Binding is a workspace's request to use a volume.
type Binding struct {
	// VolumeDir is the root directory of the volume.
	VolumeDir string
	// URL is the workspace's git.url, and may be empty.
	URL string
	// WorkspaceUID distinguishes the workspace from an earlier workspace on the same volume.
	WorkspaceUID string
	// IsReused is true if an earlier workspace left the volume. It decides only for a volume that has no record.
	IsReused bool
	// AcceptCheckout binds the volume to URL even if it holds another repository.
	AcceptCheckout bool
	// Log receives notices and warnings.
	Log io.Writer
}

// BindVolume returns a *MismatchError if the volume belongs to another
// repository. Otherwise it records the binding, and updates the checkout's
// origin if the URL has changed. No agent may be running on the volume.
func (b Binding) BindVolume() error {
	desired := record{Version: recordVersion, WorkspaceUID: b.WorkspaceUID}
	if b.URL != "" {
		remote, err := gitremote.Parse(b.URL)
		if err != nil {
			return err
		}
		desired.URL = remote.String()
	}
	existing, err := readRecord(b.VolumeDir)
	if err != nil && !b.AcceptCheckout {
		return err
	}
	if existing == desired {
		return nil
	}
	checkout, err := openCheckout(b.VolumeDir)
	if err != nil {
		return err
	}
	if checkout != nil {
		defer checkout.Close()
		if desired.URL == "" {
			if existing.Version == 0 && b.IsReused {
				existing.URL = cmp.Or(FormatURL(readGitConfig(checkout).getOriginURL()), FormatURL(readClonedURL(checkout)))
			}
			// A workspace may drop its own git.url, but a new workspace must not inherit a repository.
			if existing.URL != "" && existing.WorkspaceUID != b.WorkspaceUID && !b.AcceptCheckout {
				return &MismatchError{ActualURL: existing.URL}
			}
			desired.URL = existing.URL
		} else if err := b.rebindCheckout(checkout, existing.URL, desired.URL); err != nil {
			if _, isMismatch := errors.AsType[*MismatchError](err); isMismatch {
				return err
			}
			fmt.Fprintf(b.Log, "warning: cannot update the URL of origin, and will retry at the next start: %v\n", err)
			return nil
		}
	}
	// The daemon has to start on a full volume, so that a user can free space.
	if err := writeRecord(b.VolumeDir, desired); err != nil {
		fmt.Fprintf(b.Log, "warning: cannot record the volume's repository, and will retry at the next start: %v\n", err)
	}
	return nil
}

// rebindCheckout checks that checkout is a clone of desiredURL, and points its origin at that URL.
func (b Binding) rebindCheckout(checkout *os.Root, recordedURL, desiredURL string) error {
	config := readGitConfig(checkout)
	originURL := config.getOriginURL()
	matches := IsSameRepository(recordedURL, desiredURL)
	if recordedURL == "" {
		// The reflog names the cloned URL even if a user has since pointed origin at a fork.
		matches = IsSameRepository(originURL, desiredURL) || IsSameRepository(readClonedURL(checkout), desiredURL)
	}
	switch {
	case !matches && !b.AcceptCheckout:
		return &MismatchError{ActualURL: cmp.Or(recordedURL, FormatURL(originURL)), ExpectedURL: desiredURL}
	case originURL == "", originURL == desiredURL, matches && !IsSameRepository(originURL, desiredURL):
		return nil // The last case is an origin that a user has changed on purpose.
	}
	fmt.Fprintf(b.Log, "changing the URL of origin from %s to %s\n", FormatURL(originURL), desiredURL)
	return config.setOriginURL(desiredURL).writeFile(checkout)
}

// openCheckout returns nil if the checkout directory does not exist or is empty.
func openCheckout(volumeDir string) (*os.Root, error) {
	checkout, err := os.OpenRoot(volumeDir + "/" + checkoutDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(checkout.FS(), ".")
	if err != nil || !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !slices.Contains(ignoredEntries, entry.Name()) }) {
		return nil, errors.Join(err, checkout.Close())
	}
	return checkout, nil
}

// IsSameRepository reports whether two git URLs name the same repository, such
// as its HTTPS URL and its SSH URL. An invalid URL names no repository.
func IsSameRepository(urlA, urlB string) bool {
	a, errA := gitremote.Parse(urlA)
	b, errB := gitremote.Parse(urlB)
	if errA != nil || errB != nil {
		return false
	}
	if slices.Contains(caseInsensitiveHosts, strings.ToLower(a.Host)) {
		a.Path, b.Path = strings.ToLower(a.Path), strings.ToLower(b.Path)
	}
	// With the same scheme, another port is another server, and another SSH user has another home directory.
	sameUser := a.IsHTTP() || a.User == b.User || a.User == "" || b.User == ""
	sameEndpoint := sameUser && strings.EqualFold(a.Address(), b.Address())
	return a.SameRepository(b) && (a.Scheme != b.Scheme || sameEndpoint)
}

// FormatURL returns rawURL without credentials, or "" if it is not a valid git URL.
func FormatURL(rawURL string) string {
	remote, err := gitremote.Parse(rawURL)
	if err != nil {
		return ""
	}
	return remote.String()
}
