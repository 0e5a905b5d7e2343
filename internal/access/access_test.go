package access_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// secretHash is the SHA-256 of "secret".
const (
	secretHash = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"
	validGrant = `{"id":"a-1","user":"alice","role":"viewer","tokenSHA256":"` + secretHash + `","expiresAt":"2030-01-02T03:04:05Z"}`
)

func TestFileAsEditorsSaveItHasTheSameGrants(t *testing.T) {
	const clean = "[" + validGrant + "]"
	expected := []access.Grant{{ID: "a-1", User: "alice", Role: wire.RoleViewer, TokenSHA256: secretHash, ExpiresAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}}
	for name, content := range map[string]string{
		"clean":             clean,
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n") + "\r\n",
		"UTF-16":            "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"an unknown member": strings.Replace(clean, "{", `{"groups":[],`, 1),
	} {
		if actual, err := access.ParseGrants(content); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: grants = %+v, %v, expected %+v", name, actual, err, expected)
		}
	}
	testutil.ExpectEqual(t, "encoding", access.EncodeGrants(expected), clean)
	testutil.ExpectEqual(t, "digest with a trailing newline", access.ComputeDigest(clean+"\n"), access.ComputeDigest(clean))
}

func TestInvalidGrantInvalidatesTheFile(t *testing.T) {
	for _, c := range []struct{ valid, invalid, expectedError string }{
		{`"b"`, `"a-1"`, `index 1: id "a-1" is not unique`},
		{`"b"`, `"b.c"`, "index 1: id must"},
		{`"user":"alice",`, ``, "user must"},
		{`"alice"`, `"token"`, "reserved"},
		{`"alice"`, `"a\nb"`, "user must"},
		{`"alice"`, `"alice","sharedWith":"\u001b"`, "sharedWith must"},
		{`"viewer"`, `"admin"`, `role must be "viewer" or "developer", not "admin"`},
		{`"viewer"`, `"viewer","role":"developer"`, "duplicate"},
		{secretHash, "secret", "tokenSHA256 must"},
		{`"expiresAt"`, `"expires"`, "expiresAt is required"},
		{`"2030-01-02T03:04:05Z"`, `"tomorrow"`, "/1/expiresAt"},
		{`}`, ``, "JSON array"},
		{`}`, `}` + strings.Repeat(" ", access.MaxFileBytes), "limit"},
	} {
		second := strings.Replace(strings.Replace(validGrant, "a-1", "b", 1), c.valid, c.invalid, 1)
		if grants, err := access.ParseGrants("[" + validGrant + "," + second + "]"); grants != nil || err == nil || !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("with %.60s: grants = %v, error = %v, expected none and %q", c.invalid, grants, err, c.expectedError)
		}
	}
}

func TestOnlyTheSecretMatchesItsGrant(t *testing.T) {
	grant := access.Grant{TokenSHA256: strings.ToUpper(secretHash)}
	for secret, expected := range map[string]bool{"secret": true, "Secret": false, secretHash: false, "": false} {
		testutil.ExpectEqual(t, "match of "+secret, grant.MatchesSecret(secret), expected)
	}
}

func TestOwnerSuffixDependsOnUserLabelAndRoleOnly(t *testing.T) {
	alice := wire.Identity{User: "alice", Role: wire.RoleDeveloper}
	suffix := access.ComputeOwnerSuffix(alice)
	// Stored sessions and clients hold ids with this suffix.
	testutil.ExpectEqual(t, "suffix", suffix, ":owner-eccb8d34317dadbca6f32e40")
	alice.ExpiresAt = time.Now()
	testutil.ExpectEqual(t, "suffix after a renewal", access.ComputeOwnerSuffix(alice), suffix)
	for _, other := range []wire.Identity{
		{User: "bob", Role: wire.RoleDeveloper}, {User: "alice", Role: wire.RoleViewer}, {User: "alice", SharedWith: "bob", Role: wire.RoleDeveloper},
	} {
		if access.ComputeOwnerSuffix(other) == suffix {
			t.Errorf("%+v has the suffix of %+v", other, alice)
		}
	}
	testutil.ExpectEqual(t, "suffix of the workspace token", access.ComputeOwnerSuffix(wire.Identity{User: wire.TokenUser}), "")
}

func FuzzParseGrants(f *testing.F) {
	f.Add("[" + validGrant + "]")
	f.Add("\xff\xfe[\x00]\x00")
	f.Fuzz(func(t *testing.T, content string) {
		grants, err := access.ParseGrants(content)
		if err != nil {
			return
		}
		encoded := access.EncodeGrants(grants)
		if again, err := access.ParseGrants(encoded); err != nil || access.EncodeGrants(again) != encoded {
			t.Errorf("%q is parsed as %+v, %v, expected the same grants", encoded, again, err)
		}
	})
}

func FuzzParseToken(f *testing.F) {
	f.Add("a-1.se.cret")
	f.Add(".")
	f.Fuzz(func(t *testing.T, token string) {
		if id, secret, ok := access.ParseToken(token); ok && (id == "" || secret == "" || access.FormatToken(id, secret) != token) {
			t.Errorf("%q has the id %q and the secret %q", token, id, secret)
		}
	})
}

func FuzzSplitClientID(f *testing.F) {
	f.Add("client:owner-")
	f.Fuzz(func(t *testing.T, name string) {
		suffix := access.ComputeOwnerSuffix(wire.Identity{User: "alice"})
		if actualName, actualSuffix := access.SplitClientID(name + suffix); actualName != name || actualSuffix != suffix {
			t.Errorf("%q is split into %q and %q", name+suffix, actualName, actualSuffix)
		}
		if prefix, rest := access.SplitClientID(name); prefix+rest != name {
			t.Errorf("%q is split into %q and %q", name, prefix, rest)
		}
	})
}
