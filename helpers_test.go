package nanoagent_test

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	none   struct{}
	number struct {
		N int `json:"n"`
	}
)

var (
	key      = nanoagent.Key{Owner: "ann", ID: "chat"}
	pngBytes = []byte("\x89PNG\r\n\x1a\n0000")
)

func ask(text string) []nanoagent.Message { return []nanoagent.Message{nanoagent.User(text)} }

// newAgent returns an agent that retries at once and tells the model no time.
func newAgent(p nanoagent.LLMProvider, tools ...nanoagent.Tool) *nanoagent.Agent {
	return &nanoagent.Agent{
		Provider: p, Tools: nanoagent.NewRegistry(tools...), Store: new(memstore.Sessions),
		Limits:   nanoagent.Limits{RetryDelay: time.Nanosecond},
		Briefing: func(context.Context) string { return "" },
	}
}

// recorder returns a tool that notes each n it runs on.
func recorder(name string, ran *[]int) *nanoagent.FuncTool[number, string] {
	return nanoagent.NewTool(name, "", func(_ context.Context, in number) (string, error) {
		*ran = append(*ran, in.N)
		return "done", nil
	})
}

func finish(f nanoagent.Finish) pt.Step { return pt.Respond(nanoagent.Response{Finish: f}) }

func using(in, out int) pt.Step {
	return pt.Respond(nanoagent.Response{Usage: nanoagent.Usage{InputTokens: in, OutputTokens: out}})
}

func collect(events iter.Seq2[nanoagent.Event, error]) (lines []string, res *nanoagent.Result, err error) {
	for e, eventErr := range events {
		line := string(e.Kind) + " " + e.Text
		if e.Sub != nil {
			line += " " + string(e.Sub.Kind) + " " + e.Sub.Text
		}
		lines, res, err = append(lines, strings.TrimSpace(line)), e.Result, eventErr
	}
	return lines, res, err
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func contains(t testing.TB, s string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(s, want) {
			t.Errorf("%q lacks %q", s, want)
		}
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// allocated returns how many bytes f allocates.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// unstamped returns msgs without the ids and times that a session gives them.
func unstamped(msgs []nanoagent.Message) (out []nanoagent.Message) {
	for _, m := range msgs {
		m.ID, m.Time = "", time.Time{}
		out = append(out, m)
	}
	return out
}
