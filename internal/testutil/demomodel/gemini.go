package demomodel

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"
)

const geminiStreamSuffix = ":streamGenerateContent"

// geminiProtocol is Google's Gemini API, whose streams are requested with ?alt=sse.
type geminiProtocol struct{}

func (geminiProtocol) decodeRequest(request *Request) error {
	var body struct {
		Tools    []json.RawMessage
		Contents []struct {
			Role  string
			Parts []struct {
				Text             string
				FunctionResponse *struct {
					Response struct{ Output, Error string }
				}
			}
		}
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, _, _ = strings.CutLast(path.Base(request.Path), ":")
	request.Stream, request.Tools = strings.HasSuffix(request.Path, geminiStreamSuffix), body.Tools
	for _, content := range body.Contents {
		message := Message{Role: content.Role}
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				message.Role, part.Text = toolRole, cmp.Or(result.Response.Output, result.Response.Error)
			}
			message.Content = append(message.Content, part.Text)
		}
		request.Messages = append(request.Messages, message)
	}
	return nil
}

func (geminiProtocol) buildResponse(_ Request, text string) object {
	return buildGeminiResponse(object{"text": text}, true)
}

func (geminiProtocol) writeStream(stream *eventStream, _ Request, response scriptedResponse) {
	if response.thought != "" {
		stream.writeEvent(buildGeminiResponse(object{"text": response.thought, "thought": true}, false))
	}
	stream.writeChunks(response, func(chunk string) object { return buildGeminiResponse(object{"text": chunk}, false) })
	lastPart := object{"text": ""}
	if response.toolName != "" {
		lastPart = object{"functionCall": object{"id": response.toolCallID, "name": response.toolName, "args": json.RawMessage(response.toolArguments)}}
	}
	stream.writeEvent(buildGeminiResponse(lastPart, true))
}

func buildGeminiResponse(part object, isLast bool) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": []object{part}}}
	response := object{"responseId": Name, "candidates": []object{candidate}}
	if isLast {
		candidate["finishReason"] = "STOP"
		response["usageMetadata"] = object{
			"promptTokenCount": inputTokens, "candidatesTokenCount": outputTokens, "totalTokenCount": inputTokens + outputTokens,
		}
	}
	return response
}
