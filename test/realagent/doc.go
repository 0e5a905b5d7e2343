// Package realagent tests the built qwend with the real Qwen Code and an
// offline model: the trust model, access to secrets, and recovery after a crash.
//
// Run it with `make conformance`.
package realagent
