// Package settings reads and edits the agent's settings files, which are JSON
// with comments. An edit preserves the formatting of the rest of the file.
package settings

import (
	"errors"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

const maxBytes = 1 << 20

// File is one settings file, which need not exist.
type File struct {
	Tree *files.Tree
	Path string
}

// ReadStrings returns a setting that is a string or a list of strings.
func (f File) ReadStrings(section, key string) ([]string, error) {
	content, err := f.Tree.ReadText(f.Path, maxBytes)
	if wire.HasCode(err, wire.CodePathNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	root, err := f.parseContent(content)
	if err != nil {
		return nil, err
	}
	value := root.Find("/" + section + "/" + key)
	if value == nil {
		return nil, nil
	}
	items := []hujson.Value{*value}
	if list, ok := value.Value.(*hujson.Array); ok {
		items = list.Elements
	}
	var texts []string
	for _, item := range items {
		if text := getString(item); text != "" {
			texts = append(texts, text)
		}
	}
	return texts, nil
}

// SetListMembership adds item to the list at section.key if included is true, and otherwise removes it.
func (f File) SetListMembership(section, key, item string, included bool) error {
	_, err := f.Tree.UpdateText(f.Path, maxBytes, func(old string, _ bool) (string, error) {
		root, err := f.parseContent(old)
		if err != nil {
			return "", err
		}
		object, ok := ensureMember(root.Value.(*hujson.Object), section, 1, &hujson.Object{}).(*hujson.Object)
		if !ok {
			return "", f.newInvalidError(errors.New(section + " is not an object"))
		}
		list, ok := ensureMember(object, key, 2, &hujson.Array{}).(*hujson.Array)
		if !ok {
			return "", f.newInvalidError(errors.New(section + "." + key + " is not a list"))
		}
		isItem := func(v hujson.Value) bool { return getString(v) == item }
		if !included {
			removeElements(list, isItem)
		} else if !slices.ContainsFunc(list.Elements, isItem) {
			appendElement(list, item, 3)
		}
		return string(root.Pack()), nil
	})
	return err
}

// appendElement appends item, on a new line if the list spans several lines.
func appendElement(list *hujson.Array, item string, depth int) {
	added := hujson.Value{Value: hujson.String(item)}
	if strings.Contains(string(list.AfterExtra), "\n") {
		added.BeforeExtra = startNewLine(&list.AfterExtra, depth)
	} else if len(list.Elements) > 0 {
		added.BeforeExtra = hujson.Extra(" ")
	}
	list.Elements = append(list.Elements, added)
}

// removeElements keeps the comments before each element that it removes, and leaves no trailing comma.
func removeElements(list *hujson.Array, shouldRemove func(hujson.Value) bool) {
	var kept []hujson.Value
	var comments hujson.Extra
	for _, element := range list.Elements {
		if !shouldRemove(element) {
			element.BeforeExtra, comments = slices.Concat(comments, element.BeforeExtra), nil
			kept = append(kept, element)
		} else if !element.BeforeExtra.IsStandard() {
			comments = append(comments, element.BeforeExtra...)
		}
	}
	if last := len(kept) - 1; last >= 0 { // Anything after the last element would be followed by a comma.
		comments, kept[last].AfterExtra = slices.Concat(kept[last].AfterExtra, comments), nil
	}
	list.Elements, list.AfterExtra = kept, slices.Concat(comments, list.AfterExtra)
}

func (f File) parseContent(content string) (hujson.Value, error) {
	if strings.TrimSpace(content) == "" {
		content = "{}\n"
	}
	if err := jsonrpc.CheckLimits([]byte(content)); err != nil {
		return hujson.Value{}, f.newInvalidError(err)
	}
	root, err := hujson.Parse([]byte(content))
	if err != nil && !strings.HasSuffix(content, "\n") {
		return f.parseContent(content + "\n") // hujson requires a newline after a final line comment.
	}
	if _, isObject := root.Value.(*hujson.Object); err == nil && !isObject {
		err = errors.New("the top-level value is not an object")
	}
	if err != nil {
		return root, f.newInvalidError(err)
	}
	return root, nil
}

func (f File) newInvalidError(cause error) error {
	return wire.Errorf(wire.CodeInvalidSettings, "invalid settings file %s: %s", f.Path, strings.TrimPrefix(cause.Error(), "hujson: "))
}

// ensureMember returns the value of an object's member, after setting it to
// initial if it is missing or null. The last of duplicate names wins, as in JavaScript.
func ensureMember(object *hujson.Object, name string, depth int, initial hujson.ValueTrimmed) hujson.ValueTrimmed {
	for i := range slices.Backward(object.Members) {
		if found := &object.Members[i]; getString(found.Name) == name {
			if found.Value.Value.Kind() == 'n' {
				found.Value.Value = initial
			}
			return found.Value.Value
		}
	}
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: startNewLine(&object.AfterExtra, depth), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: initial},
	})
	return initial
}

// startNewLine returns the whitespace and comments to put before a new last
// item. The comments before the closing bracket move in front of the item.
func startNewLine(closing *hujson.Extra, depth int) hujson.Extra {
	comments := strings.TrimRight(string(*closing), " \t\r\n")
	*closing = hujson.Extra("\n" + strings.Repeat("  ", depth-1))
	return hujson.Extra(comments + "\n" + strings.Repeat("  ", depth))
}

func getString(value hujson.Value) string {
	if literal, ok := value.Value.(hujson.Literal); ok && literal.Kind() == '"' {
		return literal.String()
	}
	return ""
}
