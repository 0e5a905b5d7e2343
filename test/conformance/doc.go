// Package conformance tests the API from outside, on the qwend binary.
//
// Without a build tag it needs only the fake agent. With the tag
// "conformance" it adds the real agent, the published clients in clients/, and
// a comparison with qwen serve; `make conformance` runs that offline.
package conformance
