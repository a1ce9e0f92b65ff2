package openapi

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	// Aliases can multiply, so a document may grow only so much with them written out.
	maxAliasGrowth = 32
	minAliasBudget = 4 << 20
	maxYAMLDepth   = 500
)

// yamlToJSON keeps the order of keys, and numbers and dates as they were written.
func yamlToJSON(data []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Load(data, &root); err != nil {
		return nil, err
	}
	w := yamlWriter{limit: min(max(maxAliasGrowth*len(data), minAliasBudget), maxDocumentBytes)}
	err := w.write(&root, 0)
	return w.out, err
}

type yamlWriter struct {
	out    []byte
	merged int // keys and mappings that were read for merging, which count toward the limit
	limit  int
}

func (w *yamlWriter) checkLimits(n *yaml.Node, depth int) error {
	if depth > maxYAMLDepth {
		return fmt.Errorf("line %d: the YAML nests over %d levels deep, or an alias contains itself", n.Line, maxYAMLDepth)
	}
	if len(w.out)+w.merged > w.limit {
		return fmt.Errorf("line %d: with its aliases written out, the YAML has over %d bytes", n.Line, w.limit)
	}
	return nil
}

func (w *yamlWriter) write(n *yaml.Node, depth int) error {
	if err := w.checkLimits(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.DocumentNode:
		return w.write(n.Content[0], depth)
	case yaml.AliasNode:
		return w.write(n.Alias, depth+1)
	case yaml.MappingNode:
		return w.writeMapping(n, depth)
	case yaml.SequenceNode:
		w.out = append(w.out, '[')
		for i, item := range n.Content {
			if i > 0 {
				w.out = append(w.out, ',')
			}
			if err := w.write(item, depth+1); err != nil {
				return err
			}
		}
		w.out = append(w.out, ']')
	default:
		w.out = append(w.out, scalarToJSON(n)...)
	}
	return nil
}

func scalarToJSON(n *yaml.Node) []byte {
	switch n.ShortTag() {
	case "!!null":
		return []byte("null")
	case "!!bool", "!!int", "!!float":
		if literal := jsontext.Value(n.Value); literal.IsValid() {
			return literal
		}
		var value any // such as 0x1F or True
		if n.Decode(&value) == nil {
			if literal, err := json.Marshal(value); err == nil {
				return literal
			}
		}
	}
	return quote(n.Value)
}

type yamlEntry struct {
	key   string
	value *yaml.Node
}

func (w *yamlWriter) writeMapping(n *yaml.Node, depth int) error {
	entries, err := w.entries(n, depth)
	if err != nil {
		return err
	}
	w.out = append(w.out, '{')
	written := make(map[string]bool, len(entries))
	for _, entry := range entries {
		if written[entry.key] {
			continue
		}
		if len(written) > 0 {
			w.out = append(w.out, ',')
		}
		written[entry.key] = true
		w.out = append(jsonx.AppendString(w.out, entry.key), ':')
		if err := w.write(entry.value, depth+1); err != nil {
			return err
		}
	}
	w.out = append(w.out, '}')
	return nil
}

// entries lists a mapping's own entries, and after them those that it merges in with "<<".
// Where a key repeats, the first one counts.
func (w *yamlWriter) entries(n *yaml.Node, depth int) (entries []yamlEntry, _ error) {
	var sources []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := unalias(n.Content[i]), unalias(n.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be text", key.Line)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.ShortTag() == "!!merge":
			sources = append(sources, value)
		case seen[key.Value]:
			return nil, fmt.Errorf("line %d: the key %.100q is there twice", key.Line, key.Value)
		default:
			seen[key.Value] = true
			entries = append(entries, yamlEntry{key.Value, value})
		}
	}
	for _, source := range sources {
		if source = unalias(source); source.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: only a mapping can be merged", source.Line)
		}
		if err := w.checkLimits(source, depth); err != nil {
			return nil, err
		}
		merged, err := w.entries(source, depth+1)
		if err != nil {
			return nil, err
		}
		w.merged += 1 + len(merged)
		entries = append(entries, merged...)
	}
	return entries, nil
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
