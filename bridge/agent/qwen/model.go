package qwen

import (
	"net/url"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
)

// ModelEndpoint is the credential proxy's endpoint for the model.
type ModelEndpoint struct {
	// UpstreamURL is the provider's base URL, and ProxyURL the loopback URL that stands for it.
	UpstreamURL, ProxyURL string
	// Key is the placeholder that the proxy accepts.
	Key string
}

// protocol holds the names that Qwen Code and the providers' SDKs use for one model API.
type protocol struct {
	authType                                    string
	baseURLVariable, keyVariable, modelVariable string
}

// protocols is keyed by the lower-case value of --model-protocol.
var protocols = map[string]protocol{
	"":          {"openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"},
	"openai":    {"openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"},
	"anthropic": {"anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_MODEL"},
	"gemini":    {"gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "GEMINI_MODEL"},
}

func (s Settings) getProtocol() protocol { return protocols[strings.ToLower(s.Protocol)] }

// dashScopeDomains are the domains by which Qwen Code recognizes Alibaba's service.
var dashScopeDomains = []string{
	"dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com", "maas.aliyuncs.com",
	"maas.qianwenaiapi.com", "maas.qwencloudapi.com", "alibaba-inc.com", "aliyun-inc.com", "alicloudapi.com",
}

// buildModelEnv returns the variables to add to env, so that any agent and its commands reach the model.
func buildModelEnv(settings Settings, endpoint *ModelEndpoint, env []string) (variables []string) {
	protocol := settings.getProtocol()
	if settings.Model != "" {
		variables = append(variables, protocol.modelVariable+"="+settings.Model)
	}
	if endpoint == nil {
		return variables
	}
	variables = append(variables, protocol.baseURLVariable+"="+endpoint.ProxyURL, protocol.keyVariable+"="+endpoint.Key)
	if isDashScope(endpoint.UpstreamURL, env) {
		// This keeps DashScope's headers and prompt caching for a modelProviders entry that names the proxy's URL.
		variables = append(variables, "DASHSCOPE_PROXY_BASE_URL="+endpoint.ProxyURL)
	}
	return variables
}

func isDashScope(baseURL string, env []string) bool {
	if strings.TrimRight(baseURL, "/") == strings.TrimRight(commandenv.Get(env, "DASHSCOPE_PROXY_BASE_URL"), "/") {
		return true
	}
	parsed, err := url.Parse(baseURL)
	return err == nil && slices.ContainsFunc(dashScopeDomains, func(domain string) bool {
		return strings.HasSuffix("."+strings.ToLower(parsed.Hostname()), "."+domain)
	})
}
