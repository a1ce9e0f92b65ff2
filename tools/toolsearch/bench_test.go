package toolsearch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

type request struct{ Query, Tool string }

// readSet reads a file of the folder that NANOAGENT_SEARCH_DIR names.
func readSet[Row any](b *testing.B, name string) (rows []Row) {
	dir := os.Getenv("NANOAGENT_SEARCH_DIR")
	if dir == "" {
		b.Skip("NANOAGENT_SEARCH_DIR is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		b.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var row Row
		if err := json.Unmarshal(line, &row); err != nil {
			b.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

// catalogOf returns n tools, for which it repeats specs under new names.
func catalogOf(specs []nanoagent.ToolSpec, n int) *nanoagent.Registry {
	tools := make([]nanoagent.Tool, n)
	for i := range tools {
		spec := specs[i%len(specs)]
		if i >= len(specs) {
			spec.Name = fmt.Sprintf("%.58s_%d", spec.Name, i)
		}
		tools[i] = nanoagent.NewRawTool(spec.Name, spec.Description, spec.Schema,
			func(context.Context, json.RawMessage) (string, error) { return "", nil })
	}
	return nanoagent.NewRegistry(tools...)
}

func BenchmarkQuality(b *testing.B) {
	specs, requests := readSet[nanoagent.ToolSpec](b, "tools.jsonl"), readSet[request](b, "tool-queries.jsonl")
	offered := nanoagent.NewRegistry(toolsearch.Tools(catalogOf(specs, len(specs)))...)
	hits := 0
	for b.Loop() {
		hits = 0
		for _, r := range requests {
			if found, _ := search(b, offered, r.Query); slices.Contains(names(found), r.Tool) {
				hits++
			}
		}
	}
	b.ReportMetric(100*float64(hits)/float64(len(requests)), "%hits")
}

func BenchmarkSearch(b *testing.B) {
	specs, requests := readSet[nanoagent.ToolSpec](b, "tools.jsonl"), readSet[request](b, "tool-queries.jsonl")
	for _, n := range []int{500, 5000} {
		catalog := catalogOf(specs, n)
		b.Run(fmt.Sprint(n, "/cold"), func(b *testing.B) {
			for b.Loop() {
				search(b, nanoagent.NewRegistry(toolsearch.Tools(catalog)...), requests[0].Query)
			}
		})
		b.Run(fmt.Sprint(n, "/warm"), func(b *testing.B) {
			offered := nanoagent.NewRegistry(toolsearch.Tools(catalog)...)
			search(b, offered, requests[0].Query)
			for i := 0; b.Loop(); i++ {
				search(b, offered, requests[i%len(requests)].Query)
			}
		})
	}
}
