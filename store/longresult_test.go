package store_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/results"
)

func TestALongResultIsKeptApartAndReadWhole(t *testing.T) {
	long := `{"filler":"` + strings.Repeat("é", 1<<20) + `","last":42}`
	for name, open := range ourStores {
		t.Run(name, func(t *testing.T) {
			sessions := open(t)
			// run plays a turn with the given result, which comes from outside if deferred is set.
			run := func(id, result string, deferred bool) (*nanoagent.Agent, uint64) {
				dump := nanoagent.NewTool("dump", "", func(context.Context, struct{}) (string, error) {
					if deferred {
						return "", nanoagent.Defer(nanoagent.Wait{})
					}
					return result, nil
				})
				agent := &nanoagent.Agent{Store: sessions, Tools: nanoagent.NewRegistry(dump, results.Tool()), Provider: pt.New(nil,
					pt.Call("dump", `{}`), pt.Reply("Done."), pt.Call("read_result", `{"id":"call_1","jq":".last"}`), pt.Reply("Done."))}
				session := agent.Session(nanoagent.Key{Owner: "ann", ID: id})
				res, err := session.Run(t.Context(), []nanoagent.Message{nanoagent.User("Go.")})
				if errors.Is(err, nanoagent.ErrPaused) {
					output := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(result)}}
					_, err = session.Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Result: output})
				}
				check(err)
				return agent, allocated(func() { must(session.Status(t.Context())) })
			}
			for id, deferred := range map[string]bool{"direct": false, "deferred": true} {
				_, status := run(id+" short", "{}", deferred)
				agent, statusWithLong := run(id, long, deferred)
				t.Logf("%s: Status allocates %d bytes, and %d with a 2 MB result", id, status, statusWithLong)
				if statusWithLong > 2*status {
					t.Error("the result was read")
				}

				original, fork := nanoagent.Key{Owner: "ann", ID: id}, nanoagent.Key{Owner: "ann", ID: id + " fork"}
				check(agent.Session(original).Fork(t.Context(), fork, ""))
				check(sessions.Delete(t.Context(), original))
				equal(t, true, must(agent.Session(fork).Messages(t.Context()))[2].Text() == long)
				res := must(agent.Session(fork).Run(t.Context(), []nanoagent.Message{nanoagent.User("What is last?")}))
				equal(t, "42", res.Messages[1].Text())
			}
		})
	}
}
