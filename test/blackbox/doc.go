// Package blackbox tests the qwend binary through its network interfaces, with the fake agent and
// raw clients, under each fault that docs/reliability.md lists and under overload.
package blackbox
