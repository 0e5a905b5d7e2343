// Package audit writes one line of JSON for each action of a user, and for each denied request.
//
// The daemon's standard output carries the lines, so that they leave the volume that the agent can
// write to. The agent has the daemon's uid, but no way to that stream: no child process inherits it,
// and /proc/PID/fd of the undumpable daemon, which is PID 1 of its container, is closed to the uid.
// A container's log merges both output streams, so the daemon's own log quotes what the agent
// prints, and never has the member "type".
package audit
