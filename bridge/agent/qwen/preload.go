package qwen

import (
	"embed"
	"encoding/base64"
	"fmt"
	"regexp"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

//go:embed preload/*.mjs
var preloadFiles embed.FS

// preloadFlag makes Node.js import the URL in preloadVariable. The URL itself
// would add 30 KiB to the output of ps. A forked child inherits only the flag.
const (
	preloadVariable = "QWEND_PRELOAD"
	preloadFlag     = "--import=data:text/javascript,await(import(process.env." + preloadVariable + "||'node:os'))"
)

// preloadOptions is the type Options of preload/main.mjs.
type preloadOptions struct {
	Workspace       string           `json:"workspace"`
	StateDir        string           `json:"stateDir"`
	TrustRepository bool             `json:"trustRepository"`
	ApprovalMode    string           `json:"approvalMode,omitzero"`
	Model           *preloadEndpoint `json:"model,omitzero"`
	NodeOptions     *string          `json:"nodeOptions,omitzero"`
}

// preloadEndpoint is the type Endpoint of preload/model.mjs.
type preloadEndpoint struct {
	UpstreamURL string `json:"upstreamURL"`
	ProxyURL    string `json:"proxyURL"`
	Key         string `json:"key"`
}

// buildVariable returns the entry of preloadVariable. The modules are data
// URLs, so there is no file that the agent could modify or a full disk could lack.
func (o preloadOptions) buildVariable() string {
	return preloadVariable + "=" + buildModuleURL("main.mjs", fmt.Sprintf("preload(%s);", wire.MustMarshal(o)))
}

var relativeImport = regexp.MustCompile(`from "\./\w+\.mjs"`)

// buildModuleURL returns a data URL of the named module followed by suffix, with its relative imports inlined.
func buildModuleURL(name, suffix string) string {
	source, err := preloadFiles.ReadFile("preload/" + name)
	if err != nil {
		panic(err) // The module is embedded, so an import is misspelled.
	}
	source = relativeImport.ReplaceAllFunc(source, func(clause []byte) []byte {
		return fmt.Appendf(nil, "from %q", buildModuleURL(string(clause[len(`from "./`):len(clause)-1]), ""))
	})
	// Without sourceURL, a stack trace would print the whole URL for each frame.
	source = fmt.Appendf(source, "%s\n//# sourceURL=qwend:preload/%s\n", suffix, name)
	return "data:text/javascript;base64," + base64.StdEncoding.EncodeToString(source)
}
