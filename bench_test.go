package nanoagent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func BenchmarkStep(b *testing.B) {
	type query struct {
		City   string   `json:"city"`
		Days   int      `json:"days"`
		Fields []string `json:"fields,omitempty"`
	}
	for _, size := range []struct{ steps, tools int }{{10, 10}, {100, 10}, {1000, 10}, {10, 500}} {
		b.Run(fmt.Sprintf("steps=%d/tools=%d", size.steps, size.tools), func(b *testing.B) {
			var replies []*nanoagent.Response
			for i := range size.steps - 1 {
				call := nanoagent.ToolCall{ID: fmt.Sprint("call_", i), Name: "tool0", Args: fmt.Appendf(nil, `{"city":"Oslo","days":%d,"fields":["a","b"]}`, i)}
				replies = append(replies, &nanoagent.Response{Message: nanoagent.Assistant("", call)})
			}
			replies = append(replies, &nanoagent.Response{Message: nanoagent.Assistant("done")})
			a := newAgent(nanoagent.ChatFunc(func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				return replies[len(req.Messages)/2], nil
			}))
			a.Limits.Iterations = size.steps
			for i := range size.tools {
				is(b, a.Tools.Register(nanoagent.NewTool(fmt.Sprint("tool", i), "", func(_ context.Context, q query) (string, error) { return q.City, nil })), nil)
			}
			b.ReportAllocs()
			for b.Loop() {
				must(a.Run(b.Context(), ask("go")))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size.steps), "ns/step")
		})
	}
}

// Each turn on a session consolidates a window of messages.
func BenchmarkConsolidation(b *testing.B) {
	for _, size := range []int{50, 500} {
		b.Run(fmt.Sprint("messages=", size), func(b *testing.B) {
			a := newAgent(pt.Reply(goodNotes))
			a.Memory, a.Limits.MemoryWindow = new(memstore.Memory), size
			history := slices.Repeat([]nanoagent.Message{nanoagent.User(strings.Repeat("words ", 50)), nanoagent.Assistant("Noted.")}, size/2)
			for b.Loop() {
				is(b, a.Session(key).Append(b.Context(), history), nil)
				must(a.Session(key).Run(b.Context(), ask("go")))
			}
			equal(b, len(must(a.Memory.SearchHistory(b.Context(), "ann", "", b.N+1))), b.N)
		})
	}
}
