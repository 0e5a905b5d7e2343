package v1alpha1

// Git is the repository that a workspace starts with.
type Git struct {
	// URL is an `https://`, `http://`, `ssh://`, `git://` or `user@host:path`
	// address. A workspace does not start on a checkout of another repository.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^((https?|ssh|git)://[^-/[:space:]][^[:space:]]*|[A-Za-z0-9_][-A-Za-z0-9_.]*@[A-Za-z0-9][-A-Za-z0-9_.]*:[^[:space:]]+)$')",message="must be an https://, http://, ssh://, git:// or user@host:path address"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^[a-z]+://[^/]*:[^/]*@')",message="must contain no password: use secretRef"
	URL string `json:"url,omitempty"`
	// Ref is a branch, a tag or a commit. Default: the remote's default branch.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[^-\s]\S*$`
	Ref string `json:"ref,omitempty"`
	// SecretRef holds `username` and `password` or `token` for HTTPS;
	// `ssh-privatekey` or `identity`, and `known_hosts`, for SSH; and optionally `ca.crt`.
	// The agent's container never receives these credentials.
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// AllowPush lets the agent update any ref, and overrides PushBranches.
	AllowPush bool `json:"allowPush,omitempty"`
	// Author is the author and committer of the agent's commits. Default: the
	// identity in the agent's git configuration, else `Qwen Workspace <qwen-workspace@localhost.invalid>`.
	Author *GitAuthor `json:"author,omitempty"`
	// PushBranches lists the patterns, such as `qwen/*`, of the branches that the agent
	// may create and update. `*` matches any characters, `/` included. Deletions
	// and tags are rejected. Default: none.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^[^-/\s~^:\\][^\s~^:\\]*$`
	PushBranches []string `json:"pushBranches,omitzero"`
	// Submodules clones the submodules recursively. Default: true.
	Submodules *bool `json:"submodules,omitempty"`
	// LFS downloads the Git LFS objects of the cloned commit. Default: true.
	LFS *bool `json:"lfs,omitempty"`
	// AllowedURLPrefixes, in a template, lists the repositories and groups, such as
	// `https://git.example/team/`, for which workspaces inherit SecretRef.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:Pattern=`^((https?://|ssh://([-\w.]+@)?)[\w[][-\w.:\]]*(/[^?#*\s]*)?|\w[-\w.]*@\w[-\w.]*:[^?#*\s]*)$`
	AllowedURLPrefixes []string `json:"allowedURLPrefixes,omitempty"`
}

// GitAuthor is the author and committer of the agent's commits.
type GitAuthor struct {
	// Name is the author's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Email is the author's email address.
	// +kubebuilder:validation:MinLength=1
	Email string `json:"email"`
}

// Setup holds shell commands that run with `sh -c` in the checkout, with the
// agent's user and environment. Prompts wait until they have finished.
type Setup struct {
	// OnCreate runs once per volume, and again after it is changed or has failed.
	// +kubebuilder:validation:MaxLength=32768
	OnCreate string `json:"onCreate,omitempty"`
	// OnStart runs on each start of the container, after OnCreate. A process
	// that it starts in the background with `&` keeps running.
	// +kubebuilder:validation:MaxLength=32768
	OnStart string `json:"onStart,omitempty"`
	// Timeout limits each of the two commands. 0 disables the timeout. Default: 30m.
	Timeout *Duration `json:"timeout,omitempty"`
}
