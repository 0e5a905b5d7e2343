package demomodel

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Greeting is the response to a message that has no directive.
const Greeting = "Hello! I am an offline demo model, so this is all that I can say. " +
	"The agent that streams these words to you is the real Qwen Code. Give it a real model to put it to work."

const (
	pong                  = "pong"
	greetingChunkInterval = 15 * time.Millisecond
	maxToolResultRunes    = 2000
	maxNumericArgument    = 1 << 20
)

var directivePattern = regexp.MustCompile(`@(pong|stream|think|big|history|write|read|shell|tool|fail)\b *(.*)`)

// scriptedResponse is an HTTP error, or an optional thought followed by text chunks or a tool call.
type scriptedResponse struct {
	errorStatus   int
	thought       string
	chunks        []string
	chunkInterval time.Duration

	toolCallID, toolName, toolArguments string
}

func newTextResponse(text string) scriptedResponse { return scriptedResponse{chunks: []string{text}} }

func newToolCall(toolName string, arguments object) scriptedResponse {
	encoded, _ := json.Marshal(arguments) // Maps of strings and booleans always encode.
	return scriptedResponse{toolName: toolName, toolArguments: string(encoded)}
}

func runScript(request Request) (scriptedResponse, error) {
	earlier, last := request.Messages[:len(request.Messages)-1], request.Messages[len(request.Messages)-1]
	if last.Role == toolRole {
		return newTextResponse(fmt.Sprintf("tool said: %.*s", maxToolResultRunes, last.Text())), nil
	}
	if len(request.Tools) == 0 { // An auxiliary request, which may quote the user's directive.
		return newTextResponse(pong), nil
	}
	directive, arguments := findDirective(last)
	firstArgument, otherArguments, _ := strings.Cut(arguments, " ")
	switch directive {
	case "pong":
		return newTextResponse(pong), nil
	case "think":
		return scriptedResponse{thought: "thinking", chunks: []string{pong}}, nil
	case "history":
		return newTextResponse(formatHistory(earlier)), nil
	case "write":
		return newToolCall("write_file", object{"file_path": firstArgument, "content": otherArguments}), nil
	case "read":
		return newToolCall("read_file", object{"file_path": firstArgument}), nil
	case "shell":
		return newToolCall("run_shell_command", object{"command": arguments, "is_background": false}), nil
	case "tool":
		return scriptedResponse{toolName: firstArgument, toolArguments: otherArguments}, nil
	case "stream", "big", "fail":
		return runNumericDirective(directive, firstArgument, otherArguments)
	}
	return scriptedResponse{chunks: strings.SplitAfter(Greeting, " "), chunkInterval: greetingChunkInterval}, nil
}

// runNumericDirective runs a directive whose firstArgument is a number.
func runNumericDirective(directive, firstArgument, otherArguments string) (scriptedResponse, error) {
	number, err := strconv.Atoi(firstArgument)
	if err != nil || number < 0 || number > maxNumericArgument || directive == "fail" && (number < 400 || number > 599) {
		return scriptedResponse{}, fmt.Errorf("invalid argument %q for @%s", firstArgument, directive)
	}
	switch directive {
	case "fail":
		return scriptedResponse{errorStatus: number}, nil
	case "big":
		words := make([]string, number*128) // All distinct, or the agent's loop detection would end the turn.
		for index := range words {
			words[index] = fmt.Sprintf("%07s", strconv.FormatInt(int64(index), 36))
		}
		return newTextResponse(strings.Join(words, " ")), nil
	}
	var intervalMilliseconds int
	_, _ = fmt.Sscan(otherArguments, &intervalMilliseconds) // The interval is optional.
	response := scriptedResponse{chunkInterval: time.Duration(intervalMilliseconds) * time.Millisecond}
	for index := range number {
		response.chunks = append(response.chunks, fmt.Sprintf("w%d ", index))
	}
	return response, nil
}

// findDirective returns the last directive in message and the rest of its line.
// The agent prepends a failed prompt to the next prompt, so @fail counts only in the last part.
func findDirective(message Message) (directive, arguments string) {
	parts := message.listUserParts()
	for index, part := range slices.Backward(parts) {
		matches := directivePattern.FindAllStringSubmatch(part, -1)
		if len(matches) == 0 || strings.HasPrefix(part, "<conversation-history>") { // A rebuilt context quotes old directives.
			continue
		}
		if last := matches[len(matches)-1]; last[1] != "fail" || index == len(parts)-1 {
			return last[1], last[2]
		}
	}
	return "", ""
}

func formatHistory(messages []Message) string {
	lines := []string{"earlier prompts:"}
	for _, message := range messages {
		if message.Role == "user" {
			lines = append(lines, message.listUserParts()...)
		}
	}
	return strings.Join(lines, "\n")
}
