package subagents

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const fence = "---"

// document is a Markdown file with YAML front matter. It retains the source text, so that changing
// one key preserves all other bytes.
type document struct {
	opening, closing string // The fences, with their line ends.
	blocks           []block
	body             string
}

// block is one top-level key with its value or, with no key, the comments and
// blank lines between two keys.
type block struct {
	key, text string
}

func newDocument() *document {
	return &document{opening: fence + "\n", closing: fence + "\n"}
}

func parseDocument(content string) (*document, error) {
	lines := slices.Collect(strings.Lines(content))
	if len(lines) == 0 || !isFence(lines[0]) {
		return nil, errors.New("the first line must be exactly ---, with no trailing space")
	}
	count := slices.IndexFunc(lines[1:], isFence)
	if count < 0 {
		return nil, errors.New("the front matter must end with a line that is exactly ---, with no trailing space")
	}
	return &document{
		opening: lines[0],
		blocks:  splitBlocks(lines[1 : count+1]),
		closing: lines[count+1],
		body:    strings.Join(lines[count+2:], ""),
	}, nil
}

// isFence reports whether line is exactly "---". The agent rejects a fence with trailing spaces.
func isFence(line string) bool { return strings.TrimRight(line, "\r\n") == fence }

func splitBlocks(lines []string) []block {
	var blocks []block
	for len(lines) > 0 {
		key, size := parseKey(lines[0]), 1
		for i := 1; i < len(lines) && parseKey(lines[i]) == ""; i++ {
			if key == "" || !isCommentOrBlank(lines[i]) {
				size = i + 1
			}
		}
		blocks = append(blocks, block{key, strings.Join(lines[:size], "")})
		lines = lines[size:]
	}
	return blocks
}

func isCommentOrBlank(line string) bool { return line[0] == '#' || strings.TrimSpace(line) == "" }

// parseKey returns the top-level key that line starts with, or "".
func parseKey(line string) string {
	key, _, found := strings.Cut(line, ":")
	if !found || strings.ContainsRune(" \t#-{[", rune(line[0])) {
		return ""
	}
	return strings.Trim(key, `"' `)
}

func (d *document) joinFrontMatter() string {
	var text strings.Builder
	for _, b := range d.blocks {
		text.WriteString(b.text)
	}
	return text.String()
}

func (d *document) String() string { return d.opening + d.joinFrontMatter() + d.closing + d.body }

// decodeFields returns the values of the front matter. The agent accepts common invalid YAML, such
// as "description: Use when: ...", so if the front matter does not parse, each key is parsed
// separately, and as plain text if that fails too.
func (d *document) decodeFields() map[string]any {
	if fields, ok := decodeMapping(d.joinFrontMatter()); ok {
		return fields
	}
	fields := map[string]any{}
	for _, b := range d.blocks {
		if b.key == "" {
			continue
		}
		if single, ok := decodeMapping(b.text); ok {
			fields[b.key] = single[b.key]
		} else {
			_, plain, _ := strings.Cut(b.text, ":")
			fields[b.key] = strings.Join(strings.Fields(plain), " ")
		}
	}
	return fields
}

// setField sets key to value, or removes key if value is nil. It returns an error if that would
// change the value of any other key.
func (d *document) setField(key string, value any) error {
	expected := d.decodeFields()
	if reflect.DeepEqual(expected[key], value) {
		return nil
	}
	isKey := func(b block) bool { return b.key == key }
	index, old := len(d.blocks), ""
	if i := slices.IndexFunc(d.blocks, isKey); i >= 0 {
		index, old = i, d.blocks[i].text
	}
	d.blocks = slices.DeleteFunc(d.blocks, isKey)
	delete(expected, key)
	if value != nil {
		text, err := encodeField(key, value, old)
		if err != nil {
			return fmt.Errorf("writing %s: %w", key, err)
		}
		d.blocks, expected[key] = slices.Insert(d.blocks, index, block{key, text}), value
	}
	if !reflect.DeepEqual(d.decodeFields(), expected) {
		return fmt.Errorf("%s cannot be changed without changing other keys: edit the file itself", key)
	}
	return nil
}
