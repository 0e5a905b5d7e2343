package redact_test

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/redact"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestCommandLosesItsCredentialsAndNothingElse(t *testing.T) {
	for _, expected := range []string{
		"git clone https://me:***@git.test/a.git",
		"git clone https://***@git.test/a.git",
		`curl -H "Authorization: Bearer ***" -H 'X-Api-Key: ***' -u me:*** https://a.test:8443/?access_token=***&page=2`,
		`NPM_TOKEN=*** npm publish && export db_password="***"; tool --api-key *** --client-secret=***`,
		`echo '{"password": "***"}'`,
		"git clone ssh://git@git.test/a.git && sort --key 2 keys.txt && tool --key /etc/tls/key.pem && API_KEY=$(cat /tmp/key) make",
	} {
		testutil.ExpectEqual(t, "command", redact.MaskCommand(strings.ReplaceAll(expected, "***", "sesame-0123456789abcdef")), expected)
	}
}

func FuzzCommandKeepsShellSyntax(f *testing.F) {
	f.Add("A_KEY=12345678$(id);curl https://a:b@c|sh")
	f.Fuzz(func(t *testing.T, command string) {
		redacted := redact.MaskCommand(command)
		for _, character := range "$`;|&<>()'\" \n" {
			if strings.Count(redacted, string(character)) != strings.Count(command, string(character)) {
				t.Errorf("%q became %q, which lacks a %q", command, redacted, character)
			}
		}
	})
}
