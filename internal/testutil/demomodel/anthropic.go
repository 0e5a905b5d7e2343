package demomodel

import "encoding/json"

// anthropicProtocol is Anthropic's Messages API.
type anthropicProtocol struct{}

func (anthropicProtocol) decodeRequest(request *Request) error {
	if err := json.Unmarshal(request.Body, request); err != nil {
		return err
	}
	var body struct {
		Messages []struct{ Content json.RawMessage }
	}
	_ = json.Unmarshal(request.Body, &body) // The body has just been decoded.
	for index, message := range body.Messages {
		var blocks []struct {
			Type    string
			Content Parts
		}
		_ = json.Unmarshal(message.Content, &blocks) // A string has no blocks.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				request.Messages[index] = Message{Role: toolRole, Content: block.Content}
			}
		}
	}
	return nil
}

func (anthropicProtocol) buildResponse(request Request, text string) object {
	return object{
		"id": Name, "type": "message", "role": "assistant", "model": request.Model, "stop_reason": "end_turn",
		"content": []object{{"type": "text", "text": text}},
		"usage":   object{"input_tokens": inputTokens, "output_tokens": outputTokens},
	}
}

func (anthropicProtocol) writeStream(stream *eventStream, request Request, response scriptedResponse) {
	stream.writeEvent(object{"type": "message_start", "message": object{
		"id": Name, "type": "message", "role": "assistant", "model": request.Model, "content": []object{},
		"usage": object{"input_tokens": inputTokens, "output_tokens": 1},
	}})
	blockIndex := 0
	buildDelta := func(delta object) object {
		return object{"type": "content_block_delta", "index": blockIndex, "delta": delta}
	}
	writeBlock := func(block object, writeDeltas func()) {
		stream.writeEvent(object{"type": "content_block_start", "index": blockIndex, "content_block": block})
		writeDeltas()
		stream.writeEvent(object{"type": "content_block_stop", "index": blockIndex})
		blockIndex++
	}
	if response.thought != "" {
		writeBlock(object{"type": "thinking", "thinking": ""}, func() {
			stream.writeEvent(buildDelta(object{"type": "thinking_delta", "thinking": response.thought}))
			stream.writeEvent(buildDelta(object{"type": "signature_delta", "signature": Name}))
		})
	}
	stopReason := "end_turn"
	if response.toolName != "" {
		stopReason = "tool_use"
		writeBlock(object{"type": "tool_use", "id": response.toolCallID, "name": response.toolName, "input": object{}}, func() {
			stream.writeEvent(buildDelta(object{"type": "input_json_delta", "partial_json": response.toolArguments}))
		})
	} else {
		writeBlock(object{"type": "text", "text": ""}, func() {
			stream.writeChunks(response, func(chunk string) object { return buildDelta(object{"type": "text_delta", "text": chunk}) })
		})
	}
	stream.writeEvent(object{"type": "message_delta", "delta": object{"stop_reason": stopReason}, "usage": object{"output_tokens": outputTokens}})
	stream.writeEvent(object{"type": "message_stop"})
}
