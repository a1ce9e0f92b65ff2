package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

func TestNoRequestWaitsForAConsolidation(t *testing.T) {
	agent, model := rt.Consolidating()
	c := serve(t, Options{Agent: agent})
	c.post("/v1/sessions/s/messages", `{"text":"a"}`)
	model.Await(t, 1)
	c.post("/v1/sessions/s/messages", `{"text":"b"}`)
	rt.Equal(t, c.settle("s").State, service.StateIdle)
	rt.Equal(t, len(get[transcript](c, "/v1/sessions/s").Messages), 4)
	rt.Equal(t, model.Stopped.Load(), 0)
	call[struct{}](c, "DELETE /v1/sessions/s", "", http.StatusNoContent)
	rt.Equal(t, model.Stopped.Load(), 1)
}

func TestACompletionIsNotSummarised(t *testing.T) {
	long := strings.Repeat("word ", 2000) // it leaves the window tight
	c := serve(t, Options{Agent: &nanoagent.Agent{Limits: nanoagent.Limits{ContextTokens: 4000},
		Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if req.Consolidation {
				t.Error("the model was asked for a summary that nobody keeps")
			}
			return providertest.Together(providertest.Stream(long), used(10, 3500))(ctx, req)
		})}})
	whole, _ := call[completion](c, completions, with(false), http.StatusOK)
	rt.Equal(t, whole.Choices[0].Message.Content, long)
	rt.Equal(t, whole.Usage.Total, 3510)

	var last string
	next := c.stream(completions, with(true))
	for e, ok := next(); ok; e, ok = next() {
		last = e.Data
	}
	rt.Equal(t, last, "[DONE]")
}

func TestAPageHasThePreviewOfALongResult(t *testing.T) {
	agent := rt.Agent(t, providertest.Call("dump", "{}"), providertest.Reply("Read."))
	agent.Tools, _ = rt.Dump()
	c := serve(t, Options{Agent: agent})
	c.post("/v1/sessions/s/messages", `{"text":"a"}`)
	c.settle("s")
	if m := get[transcript](c, "/v1/sessions/s").Messages[2]; !m.Preview || m.Text == "" || len(m.Text) > 70_000 {
		t.Errorf("the result has %d bytes, and Preview is %t", len(m.Text), m.Preview)
	}
}
