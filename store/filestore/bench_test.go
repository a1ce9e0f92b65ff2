package filestore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// consolidated makes a session of so many messages, with a checkpoint every 50
// and 20 after the last, and returns a function that undoes later turns.
func consolidated(b *testing.B, dir string, messages int) (undo func()) {
	var records []nanoagent.Record
	push := func(rec nanoagent.Record) {
		rec.V, rec.Seq, rec.Time = 1, int64(len(records)+1), time.Now()
		records = append(records, rec)
	}
	words := strings.Repeat("some words ", 20)
	for n := 0; n < messages; n += 2 {
		if (messages-n)%50 == 20 {
			push(nanoagent.Record{Checkpoint: &nanoagent.Checkpoint{Summary: words}})
		}
		push(nanoagent.Record{Begin: true, Messages: []nanoagent.Message{nanoagent.User(words)}})
		push(nanoagent.Record{Messages: []nanoagent.Message{nanoagent.Assistant(words)}, End: "answer"})
	}
	check(add(b, must(filestore.OpenSessions(dir)), key, records...))
	size := must(os.Stat(logPath(dir))).Size()
	return func() { check(os.Truncate(logPath(dir), size)) }
}

// turnChild opens the store, runs one turn and prints how long both took.
func turnChild(ctx context.Context, dir string, _ []string) {
	start := time.Now()
	turn(ctx, must(filestore.OpenSessions(dir)))
	fmt.Print(time.Since(start).Nanoseconds())
}

func turn(ctx context.Context, store nanoagent.SessionStore) {
	agent := &nanoagent.Agent{Provider: providertest.Reply("Fine."), Store: store}
	must(agent.Session(key).Run(ctx, []nanoagent.Message{nanoagent.User("How are you?")}))
}

func BenchmarkTurn(b *testing.B) {
	for _, messages := range []int{100, 100_000} {
		dir := b.TempDir()
		undo, store := consolidated(b, dir, messages), must(filestore.OpenSessions(dir))
		b.Run(fmt.Sprint("warm/messages=", messages), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				turn(b.Context(), store)
				b.StopTimer()
				undo()
				b.StartTimer()
			}
		})
		b.Run(fmt.Sprint("fresh process/messages=", messages), func(b *testing.B) {
			inside := 0
			for b.Loop() {
				inside += must(strconv.Atoi(string(must(child(b, "turn", dir).Output()))))
				undo()
			}
			b.ReportMetric(float64(inside)/float64(b.N), "ns/turn")
		})
	}
}

func BenchmarkIdleSessions(b *testing.B) {
	const sessions = 2000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	agent := &nanoagent.Agent{Provider: providertest.Reply("Fine."), Store: must(filestore.OpenSessions(b.TempDir()))}
	turn(b.Context(), agent.Store)
	for b.Loop() {
		before := heap()
		for i := range sessions {
			must(agent.Session(nanoagent.Key{ID: fmt.Sprint(i)}).Run(b.Context(), []nanoagent.Message{nanoagent.User("Hi")}))
		}
		b.ReportMetric((heap()-before)/sessions, "B/idle-session")
	}
}

func BenchmarkRecordsAfter(b *testing.B) {
	for _, messages := range []int{100, 100_000} {
		dir := b.TempDir()
		consolidated(b, dir, messages)
		store := must(filestore.OpenSessions(dir))
		b.Run(fmt.Sprint("messages=", messages), func(b *testing.B) {
			for b.Loop() {
				for _, err := range store.Records(b.Context(), key, int64(messages/2)) {
					check(err)
					break
				}
			}
		})
	}
}

func BenchmarkSearchHistory(b *testing.B) {
	for _, entries := range []int{1000, 100_000} {
		dir := b.TempDir()
		writeFile(filepath.Join(dir, "HISTORY.md"), strings.Repeat("[2026-03-01 08:15] "+strings.Repeat("Talked about 柠檬树. ", 10)+"\n\n", entries))
		memory := must(filestore.OpenMemory(dir))
		for _, query := range []string{"柠檬", "absent"} {
			b.Run(fmt.Sprintf("%s/entries=%d", query, entries), func(b *testing.B) {
				for b.Loop() {
					must(memory.SearchHistory(b.Context(), "", query, 10))
				}
			})
		}
	}
}
