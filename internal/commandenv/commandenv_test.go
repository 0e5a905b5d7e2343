package commandenv_test

import (
	"os"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestOnlyUnwritableInstallDirectoryIsRedirectedToHomeDirectory(t *testing.T) {
	home, writable := t.TempDir(), t.TempDir()+"/not-created-yet"
	// Not even root can create a directory in /dev/null.
	env := commandenv.Build([]string{"HOME=" + home, "PATH=/image/bin", "NPM_CONFIG_PREFIX=/dev/null/npm", "GOPATH=" + writable, "EDITOR=vi"})
	for name, expected := range map[string]string{
		"NPM_CONFIG_PREFIX": home + "/.local",
		"GOPATH":            writable,
		"CARGO_HOME":        "",
		"EDITOR":            "true",
		"PATH":              home + "/.local/bin:/image/bin:" + home + "/go/bin:" + home + "/.cargo/bin:" + home + "/.gem/bin",
	} {
		testutil.ExpectEqual(t, name, commandenv.Get(env, name), expected)
	}
}

// nvm rejects NPM_CONFIG_PREFIX, and its installations are writable.
func TestWritableNodeInstallationKeepsItsPrefix(t *testing.T) {
	home := t.TempDir()
	testutil.WriteFile(t, home+"/.nvm/bin/node", "")
	testutil.RequireNoError(t, os.Chmod(home+"/.nvm/bin/node", 0o700))
	env := commandenv.Build([]string{"HOME=" + home, "PATH=" + home + "/.nvm/bin"})
	testutil.ExpectEqual(t, "NPM_CONFIG_PREFIX", commandenv.Get(env, "NPM_CONFIG_PREFIX"), "")
}
