// Package openapi describes the REST API, from the table of operations and the types of their payloads.
package openapi

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

//go:generate go run ./internal/typescript ../../internal/console/wire.d.ts

type object = map[string]any

var getCachedDocument = sync.OnceValues(func() ([]byte, error) { return wire.Marshal(buildDocument()) })

// Document returns the OpenAPI 3.0 document, as JSON. The result is shared: do not change it.
func Document() ([]byte, error) { return getCachedDocument() }

func buildDocument() object {
	types := schemaRegistry{"Error": buildErrorSchema()}
	paths := map[string]object{wire.PathEvents: {"get": describeEventStream(types)}}
	for _, op := range wire.Operations() {
		if paths[op.Path()] == nil {
			paths[op.Path()] = object{}
		}
		paths[op.Path()][strings.ToLower(op.Verb())] = describeOperation(op, types)
	}
	return object{
		"openapi": "3.0.3",
		"info": object{
			"title": "qwend", "version": version.Version,
			"description": "Each operation is also a JSON-RPC method on " + wire.PathACP +
				", named by x-acp-method, whose params are the members of the path, the query and the body together.",
		},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"x-event-payloads": describeEventPayloads(types),
			"schemas":          types,
			"securitySchemes":  object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":        object{"Error": object{"description": "A rejection or a failure", "content": buildJSONContent(buildReference("Error"))}},
		},
	}
}

func describeOperation(op *wire.Operation, types schemaRegistry) object {
	described := object{
		"operationId": op.Name, "summary": op.Summary, "x-acp-method": op.Method, "x-required-role": op.Role,
		"responses": describeResponses(op, types),
	}
	if op.QwenOnly {
		described["description"] = "Needs Qwen Code as the agent."
	}
	if op.Features != nil {
		described["x-features"] = op.Features
	}
	parameters := []object{describeHeader(wire.HeaderClientID)}
	if op == wire.Prompt.Operation {
		parameters = append(parameters, describeHeader(wire.HeaderIdempotencyKey))
	}
	var body objectBuilder
	for _, field := range op.Fields() {
		if field.In == wire.InBody {
			body.addProperty(field.Name, types.getSchema(field.Type, false), field.Required)
		} else {
			parameters = append(parameters, describeParameter(field.Name, string(field.In), types.getSchema(field.Type, false), field.Required || field.In == wire.InPath))
		}
	}
	if described["parameters"] = parameters; body.Properties != nil {
		described["requestBody"] = object{"required": body.Required != nil, "content": buildJSONContent(body.buildSchema())}
	}
	return described
}

func describeResponses(op *wire.Operation, types schemaRegistry) object {
	statuses := []int{op.Status}
	if reflect.PointerTo(op.Result).Implements(reflect.TypeFor[wire.CreationResult]()) {
		statuses = []int{http.StatusOK, http.StatusCreated}
	}
	all := object{"default": buildErrorResponse()}
	for _, status := range statuses {
		response := object{"description": http.StatusText(status)}
		if status != http.StatusNoContent {
			response["content"] = buildJSONContent(types.getSchema(op.Result, false))
		}
		all[strconv.Itoa(status)] = response
	}
	return all
}

// describeEventStream describes the event stream, the only route that is not in the operation table.
func describeEventStream(types schemaRegistry) object {
	return object{
		"operationId": "events", "summary": "Follow a session's events, from a cursor or from now",
		"parameters": []object{
			describeParameter("sessionId", "path", buildTypeSchema("string"), true), describeParameter("snapshot", "query", buildTypeSchema("boolean"), false),
			describeHeader(wire.HeaderLastEventID), describeHeader(wire.HeaderEventEpoch), describeHeader(wire.HeaderClientID),
		},
		"responses": object{"default": buildErrorResponse(), "200": object{
			"description": "Server-sent events. The schema is that of each data line; components.x-event-payloads has the schema of its data member.",
			"content":     object{"text/event-stream": object{"schema": types.getSchema(reflect.TypeFor[wire.Event](), false)}},
		}},
	}
}

func buildErrorSchema() object {
	var body objectBuilder
	body.addProperty("error", buildTypeSchema("string"), true)
	body.addProperty("code", buildTypeSchema("string"), true)
	return body.buildSchema()
}

func buildErrorResponse() object { return object{"$ref": "#/components/responses/Error"} }

func buildJSONContent(schema object) object {
	return object{"application/json": object{"schema": schema}}
}

func describeHeader(name string) object {
	return describeParameter(name, "header", buildTypeSchema("string"), false)
}

func describeParameter(name, in string, schema object, required bool) object {
	return object{"name": name, "in": in, "required": required, "schema": schema}
}
