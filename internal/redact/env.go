package redact

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
)

var secretSuffixes = []string{"KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"}

// InEnv returns the secrets in env: the value of each variable whose name has
// one of secretSuffixes, and the password of each URL, or its user if it has no password.
func InEnv(env []string) (secrets []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		address, err := url.Parse(value)
		switch {
		case name == "GOOGLE_APPLICATION_CREDENTIALS": // A path, which an error may need to name.
		case slices.ContainsFunc(secretSuffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToUpper(name), suffix) }):
			secrets = append(secrets, value)
		case err == nil && address.User != nil:
			password, _ := address.User.Password()
			escaped := address.User.String()
			secrets = append(secrets, cmp.Or(password, address.User.Username()), escaped[strings.Index(escaped, ":")+1:])
		}
	}
	return secrets
}

// Attrs returns a slog ReplaceAttr function that redacts secrets in messages, strings and errors.
func Attrs(secrets ...string) func([]string, slog.Attr) slog.Attr {
	return func(_ []string, attr slog.Attr) slog.Attr {
		switch value := attr.Value.Any(); value.(type) {
		case string, error:
			return slog.String(attr.Key, Text(fmt.Sprint(value), secrets...))
		}
		return attr
	}
}
