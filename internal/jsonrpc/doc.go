// Package jsonrpc frames, scans and bounds JSON-RPC 2.0 messages. Payloads are
// copied as bytes and never decoded, so unknown members and large numbers survive.
package jsonrpc
