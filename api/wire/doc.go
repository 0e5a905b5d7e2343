// Package wire defines the schema of the API: events, errors,
// and the table of operations with their routes and payloads.
//
// In a payload, a field that is not tagged omitzero is required.
package wire
