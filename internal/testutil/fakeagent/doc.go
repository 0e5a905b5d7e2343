// Package fakeagent is an ACP agent for tests and benchmarks. It is not Qwen
// Code, has no model, and executes the directives in a prompt's last text block, in order:
//
//	@say TEXT           send the rest of the line as a chunk
//	@chunks N [GAP]     send N numbered chunks of 60 bytes, GAP (such as 10ms) apart; see ParseChunk
//	@tag NAME           label the numbered chunks that follow, and count them from 1
//	@size BYTES         send one chunk of that size
//	@ask [N]            ask for N permissions at once, and output "permission: OPTION" for each;
//	                    the options are "always", "allow" and "reject", or else it is "cancelled"
//	@wait [GATE]        wait until cancelled, or until the gate is open
//	@release GATE       open a gate; one that is an absolute path is open while that file exists
//	@sleep DURATION     wait
//	@hang               block forever, ignoring a cancel
//	@freeze             stop reading the input after the next message, permanently
//	@fail [MESSAGE]     end the turn with error -32603
//	@crash [STATUS]     exit, with status 3 by default
//	@garbage            print lines that are not JSON-RPC
//	@raw LINE           print the rest of the line, with $SESSION replaced
//	@update JSON        send the rest of the line as a session/update's update
//	@notify METHOD JSON send a notification; sessionId is added to the params
//	@call METHOD JSON   likewise a request, and output "result: JSON" or "error: JSON"
//	@model [retry]      send one request to $OPENAI_BASE_URL and report its usage; fail, or retry, after an error status
//	@spawn              start a child in a session of its own, and output "pid: N"
//	@status             output "mode=M model=M turns=N", N being the number of earlier prompts in its context
//	@pid                output "pid: N" of the agent itself
//	@later              end the turn, then run the remaining directives in an agent-initiated turn
//	@nop                do nothing
//
// Other text is ignored; a prompt with no directive is answered with
// "echo: " and its text.
//
// As with Qwen Code, a session that never had a prompt cannot be restored, a
// restored one is back at the default mode and model, and a second prompt
// aborts a running one.
package fakeagent
