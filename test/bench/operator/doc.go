// Package operator measures the operator's binary against a bare API server:
//
//	go test -tags bench -v ./test/bench/operator -run Workspaces -workspaces 3000
//	go test -tags bench -v ./test/bench/operator -run Tasks -tasks 300
//
// No scheduler or kubelet runs; the benchmark marks each pod ready.
package operator
