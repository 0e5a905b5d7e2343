// Package dist tests each installation method, as a new user would do it: in a fresh
// clone of the last commit, and then from the release files alone. Run it with
// `make test-install`.
package dist
