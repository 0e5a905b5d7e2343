// Command typescript writes the schemas of the OpenAPI document as TypeScript
// declarations, against which tsc checks the web console.
//
//	typescript OUTPUT-FILE
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/openapi"
)

// schema has the keywords that package openapi emits.
type schema struct {
	Ref                  string             `json:"$ref"`
	Type                 string             `json:"type"`
	Nullable             bool               `json:"nullable"`
	AllOf                []*schema          `json:"allOf"`
	Items                *schema            `json:"items"`
	Properties           map[string]*schema `json:"properties"`
	Required             []string           `json:"required"`
	AdditionalProperties *schema            `json:"additionalProperties"`
}

type components struct {
	Schemas       map[string]*schema `json:"schemas"`
	EventPayloads map[string]*schema `json:"x-event-payloads"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: typescript OUTPUT-FILE")
	}
	data, err := openapi.Document()
	if err != nil {
		log.Fatal(err)
	}
	var document struct {
		Components components `json:"components"`
	}
	if err := wire.Unmarshal(data, &document); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(formatNamespace(document.Components)), 0o600); err != nil {
		log.Fatal(err)
	}
}

func formatNamespace(c components) string {
	var out strings.Builder
	out.WriteString("// Code generated from the OpenAPI document by `make generate`. DO NOT EDIT.\n\ndeclare namespace wire {\n")
	for _, name := range slices.Sorted(maps.Keys(c.Schemas)) {
		fmt.Fprintf(&out, "  type %s = %s;\n", name, formatType(c.Schemas[name], "  "))
	}
	out.WriteString("  type Event = Omit<Envelope, \"type\" | \"data\"> & (\n")
	for _, eventType := range slices.Sorted(maps.Keys(c.EventPayloads)) {
		fmt.Fprintf(&out, "    | { type: %q; data: %s }\n", eventType, formatType(c.EventPayloads[eventType], ""))
	}
	return out.String() + "  );\n}\n"
}

// formatType returns the TypeScript type for s. indent is that of the line on which the type starts.
func formatType(s *schema, indent string) (text string) {
	switch {
	case path.Base(s.Ref) == "Envelope":
		text = "Event"
	case s.Ref != "":
		text = path.Base(s.Ref)
	case s.AllOf != nil:
		text = formatType(s.AllOf[0], indent)
	case s.Type == "": // JSON that the daemon forwards unchecked.
		return "any"
	case s.Type == "integer":
		text = "number"
	case s.Type == "array":
		text = "Array<" + formatType(s.Items, indent) + ">"
	case s.AdditionalProperties != nil:
		text = "Record<string, " + formatType(s.AdditionalProperties, indent) + ">"
	case s.Type == "object":
		text = formatObject(s, indent)
	default:
		text = s.Type
	}
	if s.Nullable {
		text += " | null"
	}
	return text
}

func formatObject(s *schema, indent string) string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		optional := "?"
		if slices.Contains(s.Required, name) {
			optional = ""
		}
		fmt.Fprintf(&out, "%s  %q%s: %s;\n", indent, name, optional, formatType(s.Properties[name], indent+"  "))
	}
	return "{\n" + out.String() + indent + "}"
}
