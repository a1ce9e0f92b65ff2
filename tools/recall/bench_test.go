package recall_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/recall"
)

type conversation struct {
	Sessions []struct {
		Summary  string
		Messages []string
	}
	Questions []struct {
		Query    string
		Evidence []string
	}
}

func readConversations(b *testing.B) (all []conversation) {
	dir := os.Getenv("NANOAGENT_SEARCH_DIR")
	if dir == "" {
		b.Skip("NANOAGENT_SEARCH_DIR is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, "conversations.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c conversation
		if err := json.Unmarshal(line, &c); err != nil {
			b.Fatal(err)
		}
		all = append(all, c)
	}
	return all
}

// BenchmarkQuality reports how often the first 5,000 bytes of a result hold a message that answers
// the question. With "kept", the turns that asked the earlier questions stay in the store.
func BenchmarkQuality(b *testing.B) {
	conversations := readConversations(b)
	for _, name := range append(slices.Clip(storeKinds), "memory/kept") {
		b.Run(name, func(b *testing.B) {
			kind, keep := strings.CutSuffix(name, "/kept")
			var hits, asked, size float64
			for b.Loop() {
				w := newWorld(b, kind)
				w.agent.Limits.MemoryWindow = 1000
				for i, c := range conversations {
					w.owner = fmt.Sprint(i)
					w.play(c)
					for j, q := range c.Questions {
						id := fmt.Sprint("question-", j)
						got := w.turn(id, q.Query, pt.Call("search_history", map[string]string{"query": q.Query}), pt.Reply("Done.")).Messages[1].Text()
						if !keep {
							w.check(w.agent.Store.Delete(b.Context(), w.key(id)))
						}
						asked, size = asked+1, size+float64(len(got))
						if slices.ContainsFunc(q.Evidence, func(s string) bool { return strings.Contains(got[:min(len(got), 5000)], s) }) {
							hits++
						}
					}
				}
			}
			b.ReportMetric(100*hits/asked, "%hits")
			b.ReportMetric(size/asked, "B/result")
		})
	}
}

// play runs each session as turns, and consolidates it with its summary.
func (w *world) play(c conversation) {
	for i, s := range c.Sessions {
		id := fmt.Sprint(i)
		for pair := range slices.Chunk(s.Messages, 2) {
			_, err := w.session(id, pt.Reply(append(pair, "Bye.")[1])).Run(w.Context(), []nanoagent.Message{nanoagent.User(pair[0])})
			w.check(err)
		}
		w.consolidate(id, s.Summary)
	}
}

// fill stores n messages, one to a record, with a note for every 50. It repeats the set, and numbers each text to make it unique.
func (w *world) fill(conversations []conversation, n, perSession int) {
	var texts, summaries []string
	for _, c := range conversations {
		for _, s := range c.Sessions {
			texts, summaries = append(texts, s.Messages...), append(summaries, s.Summary)
		}
	}
	for first := 0; first < n; first += perSession {
		records := make([]nanoagent.Record, perSession)
		for i := range records {
			said := fmt.Sprint(texts[(first+i)%len(texts)], " ", first+i)
			records[i] = nanoagent.Record{Begin: true, Messages: []nanoagent.Message{nanoagent.User(said)}}
			if i%2 == 1 {
				records[i] = nanoagent.Record{End: nanoagent.EndAnswer, Messages: []nanoagent.Message{nanoagent.Assistant(said)}}
			}
			records[i].V, records[i].Seq, records[i].Time = 2, int64(i+1), time.Now()
		}
		lease, err := w.agent.Store.Hold(w.Context(), w.key(fmt.Sprint(first)))
		w.check(err)
		w.check(lease.Append(w.Context(), records...))
		w.check(lease.Release())
	}
	for i := range n / 50 {
		w.note(summaries[i%len(summaries)])
	}
}

// BenchmarkSearch times the tool's call alone, inside a turn that it holds open.
func BenchmarkSearch(b *testing.B) {
	conversations := readConversations(b)
	questions := conversations[0].Questions
	for _, kind := range storeKinds {
		for _, size := range []struct{ messages, sessions int }{{10_000, 10}, {100_000, 10}, {10_000, 200}, {100_000, 2000}} {
			b.Run(fmt.Sprintf("%s/%d/in%d", kind, size.messages, size.sessions), func(b *testing.B) {
				w := newWorld(b, kind)
				w.fill(conversations, size.messages, size.messages/size.sessions)
				w.insideTurn(func(ctx context.Context) {
					tools := nanoagent.NewRegistry(recall.Tools(w.agent.Memory)...)
					search := func(i int) {
						args, _ := json.Marshal(map[string]string{"query": questions[i%len(questions)].Query})
						if out, err := tools.Call(ctx, "search_history", args); err != nil || !strings.Contains(out.Text(), "] user: ") {
							b.Errorf("got %.100q, %v", out.Text(), err)
						}
					}
					before, start := liveBytes(), time.Now()
					search(0)
					cold, index := time.Since(start), liveBytes()-before
					var times []time.Duration
					for i := 0; b.Loop(); i++ {
						start := time.Now()
						search(i)
						times = append(times, time.Since(start))
					}
					slices.Sort(times)
					b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
					b.ReportMetric(times[0].Seconds()*1000, "fastest-ms")
					b.ReportMetric(cold.Seconds()*1000, "cold-ms")
					b.ReportMetric(index/1e6, "index-MB")
				})
			})
		}
	}
}

func (w *world) insideTurn(fn func(context.Context)) {
	w.agent.Tools = nanoagent.NewRegistry(nanoagent.NewTool("measure", "", func(ctx context.Context, _ struct{}) (string, error) {
		fn(ctx)
		return "Measured.", nil
	}))
	w.turn("measure", "Go.", pt.Call("measure", "{}"), pt.Reply("Done."))
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
