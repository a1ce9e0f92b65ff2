package toolsearch

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/rank"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxResults = 5

	nameWeight, descriptionWeight, schemaWeight = 3, 2, 1
	saturation                                  = 3 // the default, times about the average weight

	// maxSchemaText keeps a huge schema from drowning its tool's name and description.
	maxSchemaText = 2 << 10
)

// An index follows a catalogue, and ranks its tools.
type index struct {
	catalog *nanoagent.Registry

	mu    sync.Mutex
	words rank.Index
	specs []nanoagent.ToolSpec // as of the last search, sorted by name
	docs  []int                // the number in words of each spec
}

// search returns the tools that match best. One that the query names exactly comes first.
func (x *index) search(query string) []nanoagent.ToolSpec {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.update()
	// Scores go in the order of names, so that ties do not depend on the catalogue's past.
	byDoc, scores := x.words.Scores(query), make([]float32, len(x.specs))
	for i, doc := range x.docs {
		scores[i] = byDoc[doc]
	}
	if i, ok := findSpec(x.specs, strings.TrimSpace(query)); ok {
		scores[i] = math.MaxFloat32
	}
	var found []nanoagent.ToolSpec
	for i := range rank.Best(scores) {
		if found = append(found, x.specs[i]); len(found) == maxResults {
			break
		}
	}
	return found
}

// update indexes the tools that are new or changed, and removes those that are gone.
func (x *index) update() {
	specs := x.catalog.Specs()
	if slices.EqualFunc(specs, x.specs, sameSpec) {
		return
	}
	if x.specs == nil || x.words.Wasteful() {
		x.words, x.specs, x.docs = rank.Index{Saturation: saturation}, nil, nil
	}
	docs, kept := make([]int, len(specs)), make([]bool, len(x.specs))
	for i, spec := range specs {
		if old, ok := findSpec(x.specs, spec.Name); ok && sameSpec(spec, x.specs[old]) {
			docs[i], kept[old] = x.docs[old], true
			continue
		}
		docs[i] = x.words.Add(
			rank.Field{Text: spec.Name, Weight: nameWeight},
			rank.Field{Text: spec.Description, Weight: descriptionWeight},
			rank.Field{Text: schemaText(spec.Schema), Weight: schemaWeight})
	}
	for old, doc := range x.docs {
		if !kept[old] {
			x.words.Remove(doc)
		}
	}
	x.specs, x.docs = specs, docs
}

func findSpec(specs []nanoagent.ToolSpec, name string) (int, bool) {
	return slices.BinarySearchFunc(specs, name, func(s nanoagent.ToolSpec, name string) int { return strings.Compare(s.Name, name) })
}

func sameSpec(a, b nanoagent.ToolSpec) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

// schemaText returns what a schema says in words: the names of its properties, its descriptions and its values.
func schemaText(schema []byte) string {
	var words strings.Builder
	decoder := jsontext.NewDecoder(bytes.NewBuffer(schema), jsonx.Lenient)
	keywords := map[int]string{} // the last member's name at each depth
	for words.Len() < maxSchemaText {
		token, err := decoder.ReadToken()
		if err != nil { // the registry has checked the schema, so this is its end
			break
		}
		if token.Kind() != '"' {
			continue
		}
		depth := decoder.StackDepth()
		container, position := decoder.StackIndex(depth)
		var wanted bool
		switch {
		case container == '[':
			wanted = keywords[depth-1] == "enum"
		case position%2 == 1:
			keywords[depth] = token.String()
			wanted = keywords[depth-1] == "properties"
		default:
			wanted = slices.Contains([]string{"description", "title", "const"}, keywords[depth])
		}
		if wanted {
			words.WriteString(token.String() + "\n")
		}
	}
	return text.Head(words.String(), maxSchemaText)
}
