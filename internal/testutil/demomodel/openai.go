package demomodel

import (
	"encoding/json"
	"io"
)

// openAIProtocol is OpenAI's Chat Completions API.
type openAIProtocol struct{}

var openAIUsage = object{"prompt_tokens": inputTokens, "completion_tokens": outputTokens, "total_tokens": inputTokens + outputTokens}

func (openAIProtocol) decodeRequest(request *Request) error {
	return json.Unmarshal(request.Body, request)
}

func (openAIProtocol) buildResponse(request Request, text string) object {
	choice := object{"index": 0, "finish_reason": "stop", "message": object{"role": "assistant", "content": text}}
	return object{"id": Name, "model": request.Model, "choices": []object{choice}, "usage": openAIUsage}
}

func (openAIProtocol) writeStream(stream *eventStream, request Request, response scriptedResponse) {
	buildEvent := func(delta object, finishReason, usage any) object {
		return object{
			"id": Name, "object": "chat.completion.chunk", "created": 0, "model": request.Model,
			"choices": []object{{"index": 0, "delta": delta, "finish_reason": finishReason}}, "usage": usage,
		}
	}
	if response.thought != "" {
		stream.writeEvent(buildEvent(object{"reasoning_content": response.thought}, nil, nil))
	}
	stream.writeChunks(response, func(chunk string) object { return buildEvent(object{"content": chunk}, nil, nil) })
	finishReason := "stop"
	if response.toolName != "" {
		finishReason = "tool_calls"
		stream.writeEvent(buildEvent(object{"tool_calls": []object{{
			"index": 0, "id": response.toolCallID, "type": "function",
			"function": object{"name": response.toolName, "arguments": response.toolArguments},
		}}}, nil, nil))
	}
	stream.writeEvent(buildEvent(object{}, finishReason, openAIUsage))
	_, _ = io.WriteString(stream.writer, "data: [DONE]\n\n")
}
