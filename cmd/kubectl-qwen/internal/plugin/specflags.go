package plugin

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
)

// specFlags are the flags of create that set the workspace's spec.
type specFlags struct {
	flags  *pflag.FlagSet
	spec   v1alpha1.QwenWorkspaceSpec
	git    v1alpha1.Git
	model  v1alpha1.Model
	expose v1alpha1.Expose
	proxy  v1alpha1.HTTPProxy

	template, gitSecret, modelSecret, caBundle string
	storageSize, storageClass                  string
	sleepAfter, setupTimeout                   string
	submodules, lfs, noDefaultModel, isExposed bool
	approvalMode, modelProtocol, tlsMode       *cli.EnumFlag
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	flags := cmd.Flags()
	s := &specFlags{flags: flags}
	flags.StringVar(&s.template, "template", "", "QwenWorkspaceTemplate with the values of the fields that no flag sets")
	flags.StringVar(&s.git.Ref, "ref", "", "Branch, tag or commit to clone")
	flags.StringVar(&s.gitSecret, "git-secret", "", "Secret with the credentials for the repository")
	flags.StringArrayVar(&s.git.PushBranches, "push-branch", nil, "Pattern of the branches that the agent may push, such as 'qwen/*'; repeatable")
	flags.BoolVar(&s.git.AllowPush, "allow-push", false, "Let the agent push to any ref")
	flags.BoolVar(&s.submodules, "submodules", true, "Clone the submodules")
	flags.BoolVar(&s.lfs, "lfs", true, "Download the Git LFS files")

	flags.StringVar(&s.model.Name, "model", "", "Model to use instead of the cluster's default")
	flags.StringVar(&s.model.BaseURL, "model-url", "", "Base URL of the model's API")
	flags.StringVar(&s.modelSecret, "model-secret", "", "Secret with the model's API key, as NAME or NAME:KEY")
	s.modelProtocol = cli.AddEnumFlag(cmd, "model-protocol", "", "Protocol of the model's API",
		string(v1alpha1.ProtocolOpenAI), string(v1alpha1.ProtocolAnthropic), string(v1alpha1.ProtocolGemini))
	flags.Int32Var(&s.model.ContextWindow, "context-window", 0, "Context size of the model, in tokens")
	flags.BoolVar(&s.noDefaultModel, "no-default-model", false, "Do not use the cluster's default model")

	flags.StringVar(&s.spec.Agent.Image, "image", "", "Image with the agent and its tools")
	s.approvalMode = cli.AddEnumFlag(cmd, "approval-mode", "", "Initial approval mode of each session", wire.ApprovalModes()...)
	flags.StringVar(&s.spec.Setup.OnCreate, "setup-on-create", "", "Shell command to run once per volume, such as 'npm ci'")
	flags.StringVar(&s.spec.Setup.OnStart, "setup-on-start", "", "Shell command to run on each start")
	flags.StringVar(&s.setupTimeout, "setup-timeout", "", "Timeout of each setup command, such as 1h; 0 disables it")

	flags.StringVar(&s.proxy.URL, "http-proxy", "", "URL of the HTTP proxy for outbound connections")
	flags.StringSliceVar(&s.proxy.NoProxy, "no-proxy", nil, "Hosts, domain suffixes and CIDR ranges that bypass --http-proxy")
	flags.StringVar(&s.caBundle, "ca-bundle", "", "ConfigMap with certificate authorities for the workspace to trust, as NAME or NAME:KEY")

	flags.BoolVar(&s.isExposed, "expose", false, "Expose the workspace under the cluster's domain")
	flags.StringVar(&s.expose.Host, "host", "", "Expose the workspace at this host (requires --tls-secret or --tls)")
	flags.StringVar(&s.expose.TLSSecretName, "tls-secret", "", "Secret with the host's certificate")
	s.tlsMode = cli.AddEnumFlag(cmd, "tls", "", "TLS mode without --tls-secret", string(v1alpha1.TLSExternal), string(v1alpha1.TLSNone))
	flags.StringVar(&s.expose.IngressClassName, "ingress-class", "", "Class of the Ingress")

	flags.StringVar(&s.storageSize, "storage", "", "Size of the volume, such as 20Gi")
	flags.StringVar(&s.storageClass, "storage-class", "", "Storage class of the volume")
	flags.StringVar(&s.spec.Storage.ExistingClaim, "existing-claim", "", "PersistentVolumeClaim to use, with the checkout that it contains")
	flags.StringVar(&s.sleepAfter, "sleep-after", "", "Idle time before the workspace sleeps, such as 30m; 0 disables sleep")
	return s
}

// buildSpec does not repeat the validation rules of the CRD, which the API server applies.
func (s *specFlags) buildSpec(gitURL string) (spec v1alpha1.QwenWorkspaceSpec, err error) {
	spec = s.spec
	if s.template != "" {
		spec.TemplateRef = &v1alpha1.TemplateRef{Name: s.template}
	}
	spec.Agent.ApprovalMode = s.approvalMode.Value
	if spec.Git, err = s.buildGit(gitURL); err != nil {
		return spec, err
	}
	if spec.Model, err = s.buildModel(); err != nil {
		return spec, err
	}
	if spec.Network, err = s.buildNetwork(); err != nil {
		return spec, err
	}
	if s.expose.TLS = v1alpha1.TLSMode(s.tlsMode.Value); s.isExposed || !reflect.ValueOf(s.expose).IsZero() {
		spec.Expose = &s.expose
	}
	if s.storageClass != "" {
		spec.Storage.StorageClassName = &s.storageClass
	}
	if s.storageSize != "" {
		size, err := resource.ParseQuantity(s.storageSize)
		if err != nil {
			return spec, fmt.Errorf("--storage must be a size such as 20Gi, not %q", s.storageSize)
		}
		spec.Storage.Size = &size
	}
	if spec.Setup.Timeout, err = parseDurationFlag("setup-timeout", s.setupTimeout); err != nil {
		return spec, err
	}
	spec.SleepAfter, err = parseDurationFlag("sleep-after", s.sleepAfter)
	return spec, err
}

func (s *specFlags) buildGit(gitURL string) (*v1alpha1.Git, error) {
	if hasPassword(gitURL) {
		return nil, errors.New("the git URL contains a password: store it in a Secret, and pass that with --git-secret")
	}
	git := s.git
	git.URL = gitURL
	if s.gitSecret != "" {
		git.SecretRef = &v1alpha1.SecretRef{Name: s.gitSecret}
	}
	if s.flags.Changed("submodules") {
		git.Submodules = &s.submodules
	}
	if s.flags.Changed("lfs") {
		git.LFS = &s.lfs
	}
	if reflect.ValueOf(git).IsZero() {
		return nil, nil
	}
	return &git, nil
}

func (s *specFlags) buildModel() (*v1alpha1.Model, error) {
	model := s.model
	model.Protocol = v1alpha1.ModelProtocol(s.modelProtocol.Value)
	if name, key, _ := strings.Cut(s.modelSecret, ":"); s.modelSecret != "" {
		model.APIKeySecretRef = &v1alpha1.SecretKeyRef{Name: name, Key: key}
	}
	switch isEmpty := model == (v1alpha1.Model{}); {
	case isEmpty && !s.noDefaultModel:
		return nil, nil
	case !isEmpty && (model.Name == "" || model.BaseURL == ""):
		return nil, errors.New("a custom model requires both --model and --model-url")
	}
	return &model, nil
}

func (s *specFlags) buildNetwork() (network v1alpha1.Network, err error) {
	switch {
	case hasPassword(s.proxy.URL):
		return network, errors.New("--http-proxy must not contain a password, which anyone who can read the workspace would see")
	case s.proxy.URL == "" && len(s.proxy.NoProxy) > 0:
		return network, errors.New("--no-proxy requires --http-proxy")
	case s.flags.Changed("http-proxy"): // An empty URL declines the cluster's default proxy.
		network.Proxy = &s.proxy
	}
	if name, key, _ := strings.Cut(s.caBundle, ":"); s.caBundle != "" {
		network.CABundleRef = &v1alpha1.ConfigMapKeyRef{Name: name, Key: key}
	}
	return network, nil
}

// hasPassword runs before the API server's validation, whose error would quote the password.
func hasPassword(rawURL string) bool {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	_, isSet := parsed.User.Password()
	return isSet
}

// parseDurationFlag returns nil if value is empty.
func parseDurationFlag(name, value string) (*v1alpha1.Duration, error) {
	if value == "" {
		return nil, nil
	}
	duration, err := time.ParseDuration(value)
	if err != nil {
		return nil, fmt.Errorf("--%s must be 0 or a duration such as 30m, not %q", name, value)
	}
	return &v1alpha1.Duration{Duration: duration}, nil
}
