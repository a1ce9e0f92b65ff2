package filestore_test

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

const queueProcesses, queueGoroutines, queueTurns = 3, 3, 5

// queueChild's model answers with how many messages it was shown.
func queueChild(ctx context.Context, dir string, _ []string) {
	memory := must(filestore.OpenMemory(filepath.Join(dir, "memory")))
	agent := &nanoagent.Agent{
		Store: must(filestore.OpenSessions(filepath.Join(dir, "sessions"))), Limits: nanoagent.Limits{MemoryWindow: 1000},
		Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			time.Sleep(time.Millisecond)
			return providertest.Reply(fmt.Sprint(len(req.Messages)))(ctx, req)
		}),
	}
	var wg sync.WaitGroup
	for range queueGoroutines {
		wg.Go(func() {
			for range queueTurns {
				must(agent.Session(key).Run(ctx, []nanoagent.Message{nanoagent.User("next")}))
				check(memory.EditFacts(ctx, "", func(page string) string { return page + "x" }))
			}
		})
	}
	wg.Wait()
}

func TestTurnsQueueAcrossProcesses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range queueProcesses {
		wg.Go(func() {
			if out, err := child(t, "queue", dir).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	wg.Wait()
	const turns = queueProcesses * queueGoroutines * queueTurns
	var want []string
	for i := range turns {
		want = append(want, "user: next", fmt.Sprint("assistant: ", 2*i+1))
	}
	agent := &nanoagent.Agent{Store: must(filestore.OpenSessions(filepath.Join(dir, "sessions")))}
	equal(t, want, providertest.Transcript(must(agent.Session(key).Messages(t.Context()))))
	equal(t, turns, len(readFile(filepath.Join(dir, "memory", "MEMORY.md"))))
}
