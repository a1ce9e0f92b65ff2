package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

const jsonMode = `"response_format":{"type":"json_object"}`

func deferring(name string, w nanoagent.Wait) nanoagent.Tool {
	return nanoagent.NewTool(name, "", func(context.Context, struct{}) (string, error) { return "", nanoagent.Defer(w) })
}

func output(text string) *nanoagent.Output {
	return &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(text)}}
}

// cardGuard redacts one card number, and blocks the word "forbidden" in either direction.
var cardGuard = nanoagent.Guard{
	HoldBack: 11,
	Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
		if strings.Contains(m.Text(), "forbidden") {
			return m, nanoagent.Block("Not here.")
		}
		return m, nil
	},
	Output: func(_ context.Context, _ nanoagent.PartKind, text string) (string, error) {
		if strings.Contains(text, "forbidden") {
			return "", nanoagent.Block("I cannot say.")
		}
		return strings.ReplaceAll(text, "secret-4242", "[card]"), nil
	},
}

func TestAWaitThatOutlivesACompletionIsRefused(t *testing.T) {
	for name, w := range map[string]nanoagent.Wait{"host": {}, "client": {Client: true}, "background": {Background: true}} {
		t.Run(name, func(t *testing.T) {
			w.Payload = []byte(`"secret"`)
			agent := rt.Agent(t, providertest.Call("later", "{}")) // and the model is not asked again
			agent.Tools = nanoagent.NewRegistry(deferring("later", w))
			got, header := call[errorBody](serve(t, Options{Agent: agent}), completions, with(false), http.StatusUnprocessableEntity)
			rt.Equal(t, []string{got.Error.Code, header.Get("X-Should-Retry")}, []string{"needs_result", "false"})
		})
	}
}

func TestDecideSettlesACompletionsWaits(t *testing.T) {
	agent := rt.Agent(t, providertest.Call("refund", "{}"), providertest.Call("later", "{}"), rt.Echo)
	tools, runs := rt.Refund()
	rt.Must(t, tools.Register(deferring("later", nanoagent.Wait{})))
	agent.Tools = tools
	agent.Decide = func(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
		if p.Kind == nanoagent.PendingApproval {
			return nanoagent.Decision{Approve: true}, nil
		}
		return nanoagent.Decision{Result: output(nanoagent.MetaFrom(ctx)["role"])}, nil
	}
	c := serve(t, Options{Agent: agent, MessageMeta: func(r *http.Request) (map[string]string, error) {
		return map[string]string{"role": r.Header.Get("X-Role")}, nil
	}})
	rt.Equal(t, c.with("X-Role", "clerk").chunks(`"metadata":{"role":"admin"}`)[0], "re: clerk")
	rt.Equal(t, runs.Load(), 1)
}

func TestARemarkBeforeAPreparedToolIsNotSent(t *testing.T) {
	agent := rt.Agent(t, providertest.Together(providertest.Stream("Let me look."), providertest.Call("whoami", "{}")), rt.Echo)
	agent.Prepare = func(_ context.Context, step *nanoagent.Step) error {
		step.Tools = whoami()
		return nil
	}
	rt.Equal(t, serve(t, Options{Agent: agent}).chunks()[:2], []string{"re: ann", "finish:stop"})
}

func TestGuardsInCompletions(t *testing.T) {
	const start = "This beginning is long enough to be sent. "
	agent := rt.Agent(t, providertest.Stream(start, "It is sec", "ret-42", "42."), providertest.Stream(start, "Now the forbidden part."),
		providertest.Reply(`{"card":"secret-4242"}`))
	agent.Guards = []nanoagent.Guard{cardGuard}
	c := serve(t, Options{Agent: agent})

	redacted := c.chunks()
	rt.Equal(t, strings.Join(redacted, ""), start+"It is [card].finish:stopusage:0[DONE]")
	rt.Equal(t, len(redacted) > 4, true) // it was still streamed
	blocked := c.chunks()
	rt.Equal(t, blocked[len(blocked)-4:], []string{"\n\nI cannot say.", "finish:content_filter", "usage:0", "[DONE]"})
	rt.Equal(t, c.chunks(jsonMode)[0], `{"card":"[card]"}`)

	for format, finish := range map[string]string{`"n":1`: "stop", jsonMode: "content_filter"} {
		got, _ := call[completion](c, completions, `{`+format+`,"messages":[{"role":"user","content":"forbidden"}]}`, http.StatusOK)
		rt.Equal(t, []string{got.Choices[0].Message.Content, *got.Choices[0].FinishReason}, []string{"Not here.", finish})
	}
}

func TestAFinalOutputMustFitTheFormat(t *testing.T) {
	agent := rt.Agent(t, providertest.Call("finish", "{}"))
	agent.Tools = nanoagent.NewRegistry(nanoagent.NewTool("finish", "", func(context.Context, struct{}) (nanoagent.Output, error) {
		return nanoagent.Output{Parts: output("7").Parts, Final: true}, nil
	}))
	serve(t, Options{Agent: agent}).refused(completions, with(false, jsonMode), http.StatusUnprocessableEntity, "invalid_answer")
}

func TestAJSONAnswerIsSentAsMiddlewareLeavesIt(t *testing.T) {
	agent := rt.Agent(t, providertest.Reply(`{"card":"secret"}`))
	agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
			res, err := next(ctx, msgs)
			res.Messages = []nanoagent.Message{nanoagent.Assistant(`{"card":"hidden"}`)}
			return res, err
		}
	}}}
	rt.Equal(t, serve(t, Options{Agent: agent}).chunks(jsonMode)[0], `{"card":"hidden"}`)
}
