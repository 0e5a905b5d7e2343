package subagents

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxDepth bounds the nesting of a value, including that of a recursive alias.
const maxDepth = 64

// decodeMapping reads a YAML mapping as JSON's types. It goes through nodes
// because the library's own check for duplicate keys is quadratic.
func decodeMapping(text string) (map[string]any, bool) {
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil || len(root.Content) != 1 {
		return nil, false
	}
	budget := 4 * len(text) // Aliases can repeat a value without bound.
	fields, ok := decodeNode(root.Content[0], 0, &budget).(map[string]any)
	return fields, ok && budget >= 0
}

func decodeNode(node *yaml.Node, depth int, budget *int) any {
	if *budget -= 1 + len(node.Value); *budget < 0 || depth > maxDepth {
		*budget = -1
		return nil
	}
	switch node.Kind {
	case yaml.AliasNode:
		return decodeNode(node.Alias, depth+1, budget)
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, decodeNode(item, depth+1, budget))
		}
		return items
	case yaml.MappingNode:
		members := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			members[pair[0].Value] = decodeNode(pair[1], depth+1, budget)
		}
		return members
	default:
		return decodeScalar(node)
	}
}

func decodeScalar(node *yaml.Node) any {
	switch node.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return strings.EqualFold(node.Value, "true")
	case "!!int", "!!float":
		var number float64
		if node.Decode(&number) == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number
		}
	}
	return node.Value
}

// encodeField returns the YAML for key and value, with the style and trailing comment of old, the
// text that it replaces.
func encodeField(key string, value any, old string) (string, error) {
	node := buildNode(value)
	name := &yaml.Node{Kind: yaml.ScalarNode, Value: key}
	var before yaml.Node
	if yaml.Unmarshal([]byte(old), &before) == nil && len(before.Content) == 1 && len(before.Content[0].Content) == 2 {
		oldName, oldNode := before.Content[0].Content[0], before.Content[0].Content[1]
		node.Style |= oldNode.Style & yaml.FlowStyle
		commented := node
		if node.Kind != yaml.ScalarNode && node.Style&yaml.FlowStyle == 0 {
			commented = name
		}
		commented.LineComment = oldName.LineComment + oldNode.LineComment
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{name, node}}), encoder.Close())
	return text.String(), err
}

// buildNode converts a JSON value to YAML. A multi-line string is quoted on one line, so that it
// cannot be parsed as a fence or a key.
func buildNode(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case string:
		node.Tag, node.Value = "!!str", value
		if strings.ContainsAny(value, "\n\r\u0085\u2028\u2029") || value == "<<" {
			node.Style = yaml.DoubleQuotedStyle
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, buildNode(item))
		}
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, buildNode(key), buildNode(value[key]))
		}
	case nil:
		node.Value = "null"
	case float64:
		node.Value = strconv.FormatFloat(value, 'f', -1, 64)
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}
