package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
)

const (
	modelKeyVariable  = "QWEND_MODEL_API_KEY"
	openAIKeyVariable = "OPENAI_API_KEY"
)

// modelKeyVariables are the variables that the agent never inherits.
var modelKeyVariables = []string{modelKeyVariable, openAIKeyVariable}

// gitFlags configure the git side of the credential proxy.
type gitFlags struct {
	config    gitproxy.Config
	allowPush *pflag.Flag
}

func (f *gitFlags) bindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.config.URL, "git-url", "", "repository that the agent may access with --git-credentials")
	flags.StringVar(&f.config.CredentialsDir, "git-credentials", "", "directory of the git credentials")
	flags.StringArrayVar(&f.config.AllowedURLPrefixes, "git-allowed-url-prefix", nil, "use the credentials only for the submodules under this URL (repeatable)")
	flags.StringArrayVar(&f.config.Push.Branches, "git-push-branch", nil, "pattern of the branches that the agent may push, such as 'qwen/*' (repeatable)")
	flags.BoolVar(&f.config.Push.AllowAll, "git-allow-push", false, "admit every push, including tags and deletions")
	f.allowPush = flags.Lookup("git-allow-push")
}

// newHandler returns nil if there are no git credentials to hold. Git then reaches the server directly.
func (f *gitFlags) newHandler(log *slog.Logger) (*gitproxy.Handler, error) {
	if f.config.URL == "" && f.config.CredentialsDir == "" {
		return nil, nil
	}
	f.config.OnError = func(message string) { log.Warn("A git request failed", "error", message) }
	handler, err := gitproxy.NewHandler(f.config)
	if err != nil {
		return nil, fmt.Errorf("--git-url: %w", err)
	}
	if origin := handler.Origin(); f.config.CredentialsDir == "" && (origin.User == "" || !origin.IsHTTP()) {
		return nil, nil
	}
	return handler, nil
}

func bindModelFlags(flags *pflag.FlagSet, model *modelproxy.Config) {
	model.Protocol = modelproxy.OpenAI
	flags.StringVar(&model.BaseURL, "model-base-url", "", "base URL of the model's API, whose key is $"+modelKeyVariable)
	flags.Var(&model.Protocol, "model-protocol", "protocol of the model's API: OpenAI, Anthropic or Gemini")
}

// credentialFlags configure how the agent of qwend serve reaches the model and git.
type credentialFlags struct {
	model  modelproxy.Config
	budget budgetFlags
	git    gitFlags
	port   int
	// sharedDir is set if the proxy is a separate process.
	sharedDir string
	// isModelFromEnv is true if the model is $OPENAI_BASE_URL, which a separate proxy does not know.
	isModelFromEnv bool
}

// bindShared binds the flags that both serve and install accept.
func (f *credentialFlags) bindShared(flags *pflag.FlagSet) {
	bindModelFlags(flags, &f.model)
	flags.Lookup("model-base-url").Usage += " (default $OPENAI_BASE_URL, with $" + openAIKeyVariable + ")"
	flags.IntVar(&f.port, "model-port", 0, "loopback port of the credential proxy; 0 selects a free port")
}

// bindFlags binds the flags that only serve accepts.
func (f *credentialFlags) bindFlags(flags *pflag.FlagSet) {
	f.budget.bindFlags(flags)
	f.git.bindFlags(flags)
	f.git.allowPush.Usage += " (default true unless --git-push-branch is set)"
	flags.StringVar(&f.sharedDir, "credential-proxy-dir", "", "--shared-dir of a separate qwend proxy on --model-port (default: run the proxy in this process)")
}

// readModelEnv reads the model's key and default base URL. A key is used only with the URL that it came with.
func (f *credentialFlags) readModelEnv(log *slog.Logger) error {
	f.model.Key = os.Getenv(modelKeyVariable)
	switch {
	case f.model.BaseURL != "":
	case f.model.Key != "":
		return errors.New(modelKeyVariable + " needs --model-base-url")
	case os.Getenv("OPENAI_BASE_URL") != "":
		f.model.BaseURL, f.model.Key, f.isModelFromEnv = os.Getenv("OPENAI_BASE_URL"), os.Getenv(openAIKeyVariable), true
	case os.Getenv(openAIKeyVariable) != "":
		// Many providers share this variable, so a default URL could send the key to the wrong one.
		log.Warn(openAIKeyVariable + " is ignored and withheld from the agent, because OPENAI_BASE_URL is not set")
	}
	return nil
}
