// Package console tests the web console in headless Chromium, against the real
// daemon. The Go tests start the servers, and the scripts beside them drive the
// browser. They have the build tag conformance, and the benchmark has the tag bench.
package console
