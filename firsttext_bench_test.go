package nanoagent_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// The same turn on the same history, with and without a consolidation. The model answers
// at once but is slow to summarize, so any wait for the summary stands out.
func BenchmarkFirstText(b *testing.B) {
	const (
		messages    = 50
		summaryTime = 50 * time.Millisecond
	)
	history := slices.Repeat([]nanoagent.Message{nanoagent.User(strings.Repeat("words ", 50)), nanoagent.Assistant("Noted.")}, messages/2)
	for _, turn := range []struct {
		name              string
		window, summaries int
	}{{"ordinary", 2 * messages, 0}, {"consolidating", messages, 1}} {
		b.Run(turn.name, func(b *testing.B) {
			summaries := 0
			a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				if !req.Consolidation {
					return pt.Reply("Hello.")(ctx, req)
				}
				summaries++
				time.Sleep(summaryTime)
				return pt.Reply(goodNotes)(ctx, req)
			}))
			a.Limits.MemoryWindow = turn.window
			var toText, toEnd []time.Duration
			for b.Loop() {
				a.Store, a.Memory = new(memstore.Sessions), new(memstore.Memory)
				is(b, a.Session(key).Append(b.Context(), history), nil)
				began, hasText := time.Now(), false
				for e, err := range a.Session(key).Stream(b.Context(), ask("go")) {
					is(b, err, nil)
					if e.Kind == nanoagent.EventText && !hasText {
						toText, hasText = append(toText, time.Since(began)), true
					}
				}
				toEnd = append(toEnd, time.Since(began))
				if turn.summaries == 0 {
					time.Sleep(summaryTime) // a processor that has idled is slower, so both kinds of turn must follow a pause
				}
			}
			equal(b, summaries, b.N*turn.summaries)
			equal(b, len(toText), b.N)
			median := func(times []time.Duration) float64 {
				slices.Sort(times)
				return times[len(times)/2].Seconds() * 1e6
			}
			b.ReportMetric(0, "ns/op") // it would include the set-up
			b.ReportMetric(median(toText), "µs-to-text")
			b.ReportMetric(median(toEnd), "µs-to-end")
		})
	}
}
