package gitconfig_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestGitReadsSpecialCharactersUnchangedFromFileAndEnvironment(t *testing.T) {
	const key, value = `url.https://a.test/"b\c].git.insteadof`, " x \"y\" \\ ; # z\n[core]"
	config := gitconfig.Config{{Key: key, Value: value}, {Key: "user.name", Value: ""}}
	path := filepath.Join(t.TempDir(), "config")
	testutil.RequireNoError(t, config.WriteFile(path))
	t.Setenv("GIT_CONFIG_COUNT", "0")
	for source, env := range map[string][]string{"file": {"GIT_CONFIG_SYSTEM=" + path}, "environment": append(config.BuildEnv(), "GIT_CONFIG_NOSYSTEM=1")} {
		git := exec.Command("git", "config", "--list", "--null")
		env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull)
		git.Dir, git.Env = t.TempDir(), env
		testutil.ExpectEqual(t, source, string(testutil.Must(git.Output())), key+"\n"+value+"\x00user.name\n\x00")
	}
}
