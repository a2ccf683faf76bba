package sqlc

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var quotedScalar = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)

// include makes sqlc read a file for e, by adding it to the config if need be.
func (p *Project) include(e entry, f field, path string) error {
	list := f.of(p.entries[e.number-1]) // an earlier edit may have moved it
	if list.reads(path) {
		return nil
	}
	item := p.relative(path)
	text := []byte(addItem(string(p.Files.Read(p.Config)), list.node, item))
	entries, err := parseConfig(text, filepath.Dir(p.Config))
	if err != nil || len(entries) != len(p.entries) || !slices.Equal(f.of(entries[e.number-1]).paths, slices.Concat(list.paths, []string{item})) {
		return fmt.Errorf("cannot add %s to the %s of entry %d\n\tsave the config as UTF-8, with each path on one line", item, f.name, e.number)
	}
	p.entries = entries
	p.Files.Write(p.Config, text, fmt.Sprintf("added %s to the %s of entry %d; %s", item, f.name, e.number, f.advice))
	return nil
}

// addItem adds a path to a list, or makes a list of a single path. It edits the text,
// since encoding the config again would lose its layout. The caller checks the result.
func addItem(text string, node *yaml.Node, path string) string {
	if node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.SequenceNode {
		node = node.Alias
	}
	last := node
	if node.Kind == yaml.SequenceNode {
		last = node.Content[len(node.Content)-1]
	}
	start, end, ok := span(text, last)
	if !ok {
		return text
	}
	if last.Style != 0 || !plainWord.MatchString(path) {
		path = strconv.Quote(path)
	}
	before, item, after := text[:start], text[start:end], text[end:]
	indent := before[strings.LastIndexByte(before, '\n')+1:]
	switch {
	case node.Kind != yaml.SequenceNode:
		if last.Style == 0 && strings.ContainsAny(last.Value, ",?[]{}") { // these end a bare word in brackets
			item = strings.TrimSuffix(item, last.Value) + strconv.Quote(last.Value)
		}
		return before + "[" + item + ", " + path + "]" + after
	case node.Style&yaml.FlowStyle == 0:
		comment, rest, _ := strings.Cut(after, "\n")
		return before + item + comment + "\n" + indent + path + "\n" + rest
	case strings.TrimSpace(indent) == "":
		return before + item + ",\n" + indent + path + after
	}
	return before + item + ", " + path + after
}

// span returns where a scalar, with its anchor, or an alias is in the text.
func span(text string, node *yaml.Node) (start, end int, ok bool) {
	lines := strings.SplitAfter(text, "\n")
	if node.Line > len(lines) {
		return 0, 0, false
	}
	line := []rune(lines[node.Line-1])
	start = len(strings.Join(lines[:node.Line-1], "")) + len(string(line[:min(node.Column-1, len(line))]))
	rest, token := text[min(start, len(text)):], node.Value
	if node.Anchor != "" {
		rest = strings.TrimLeft(strings.TrimPrefix(rest, "&"+node.Anchor), " \t\n")
	}
	if node.Kind == yaml.AliasNode {
		token = "*" + node.Value
	} else if node.Style != 0 {
		token = quotedScalar.FindString(rest)
	}
	return start, len(text) - len(rest) + len(token), token != "" && strings.HasPrefix(rest, token)
}
