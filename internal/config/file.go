package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFile keeps a database that was given by mistake from being read whole.
const maxFile = 1 << 20

// readFile returns the entries of a YAML file, in the order they are written.
func readFile(name string) ([]entry, error) {
	root, err := parseFile(name)
	if err != nil {
		return nil, &Error{name, err.Error()}
	}
	if root == nil {
		return nil, nil
	}
	f := file{name: name, lines: map[string]int{}}
	if root.Kind != yaml.MappingNode {
		return nil, &Error{f.at(root), "this is not a settings file: write one `key: value` a line, with a space after the colon"}
	}
	err = f.walk("", root)
	return f.entries, err
}

// parseFile returns the file's one document, or nil if it has none.
func parseFile(name string) (*yaml.Node, error) {
	r, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot open the settings file: %w", errors.Unwrap(err))
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings file: %w", errors.Unwrap(err))
	}
	if len(data) > maxFile {
		return nil, errors.New("this is too large for a settings file: give --config a YAML file")
	}

	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%w: %s", err, syntaxFix(string(data)))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d begins a second document: remove the ---", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// syntaxFix names what editors and pasting leave in a file, since the parser's
// message does not and the eye may not see it.
func syntaxFix(text string) string {
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		switch {
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("remove the Markdown fence on line %d", i+1)
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("line %d begins with a tab, so indent with spaces", i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf("line %d has a no-break space, so type a plain one there", i+1)
		}
	}
	return `save it as UTF-8, check the indentation, and quote a value that begins with * or [ or holds ": "`
}

type file struct {
	name    string
	entries []entry
	// lines has the line of each key seen so far.
	lines map[string]int
}

func (f *file) at(n *yaml.Node) string { return fmt.Sprintf("%s line %d", f.name, n.Line) }

func (f *file) walk(section string, mapping *yaml.Node) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		node := resolve(pair[1])
		e := entry{key: section + pair[0].Value, where: f.at(pair[0]), dir: filepath.Dir(f.name)}
		if line, seen := f.lines[e.key]; seen {
			return &Error{e.where, fmt.Sprintf("%s is already set on line %d: keep one of them", e.key, line)}
		}
		f.lines[e.key] = pair[0].Line

		switch node.Kind {
		case yaml.MappingNode:
			if _, isKey := findKey(e.key); isKey || section != "" {
				return &Error{e.where, e.key + " has keys below it, where a value belongs: check the indentation"}
			}
			if err := f.walk(e.key+".", node); err != nil {
				return err
			}
			continue
		case yaml.SequenceNode:
			e.isList = true
			for _, item := range node.Content {
				if resolve(item).Kind != yaml.ScalarNode {
					return &Error{f.at(item), e.key + " has an item that is not plain text: quote it"}
				}
				e.items = append(e.items, resolve(item).Value)
			}
		default:
			if !isNull(node) {
				e.items = []string{node.Value}
			}
		}
		// A key or section with nothing after it is left at its default.
		if e.text() != "" || e.isList || !isKeyOrSection(e.key) {
			f.entries = append(f.entries, e)
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func findKey(name string) (Key, bool) {
	for _, key := range Keys() {
		if key.Name == name {
			return key, true
		}
	}
	return Key{}, false
}

func isKeyOrSection(name string) bool {
	return slices.ContainsFunc(Keys(), func(k Key) bool { return strings.HasPrefix(k.Name+".", name+".") })
}
