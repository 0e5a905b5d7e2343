// Package bench times qwend beside its peers, from outside and in one run,
// with one fake agent and one client. docs/performance.md has the method.
package bench
