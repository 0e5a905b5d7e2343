// Package session holds the sessions that are in memory. Manager loads and
// evicts them. A Session composes these parts, each in a package of its own:
//
//	journal       the event log, and the state that is derived from it
//	turn          the queue of prompts
//	permission    the pending permission requests and their votes
//	presence      the connected clients
//	settings      the approval mode, the model and the options
//	binding       the session's counterpart in the agent process
//	metadata      the catalog record: title, client ids, closed flag
//	modelcontext  the rebuild of a context that the agent has lost
//	stall         the detection of a silent agent or an idle turn
//	background    the commands that outlive a turn
//
// bridge/README.md has the lock order.
package session
