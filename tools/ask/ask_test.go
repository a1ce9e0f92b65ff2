package ask_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/ask"
)

func TestWhatTheModelIsTold(t *testing.T) {
	const seat = `{"question":"Which seat?"}`
	for name, c := range map[string]struct {
		args, want string
		reply      func(nanoagent.Pending) nanoagent.Decision // nil never answers
	}{
		"an answer":        {seat, "Aisle", func(p nanoagent.Pending) nanoagent.Decision { return ask.Answer(p, "Aisle") }},
		"a skip":           {seat, "gave no answer", ask.Skip},
		"a time-out":       {seat, "in time", nil},
		"a blank question": {`{"question":" "}`, "blank", nil},
		"a blank choice":   {`{"question":"Which?","choices":["a",""]}`, "blank", nil},
		"too many choices": {`{"question":"Which?","choices":["a"` + strings.Repeat(`,"a"`, 10) + `]}`, "invalid arguments", nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				agent := &nanoagent.Agent{
					Provider: providertest.New(t, providertest.Call(ask.ToolName, c.args), providertest.Reply("Done.")),
					Tools:    nanoagent.NewRegistry(ask.Tool(ask.Options{Timeout: time.Hour})),
					Decide: func(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
						if c.reply != nil {
							return c.reply(p), nil
						}
						<-ctx.Done()
						return nanoagent.Decision{}, ctx.Err()
					},
				}
				res, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Check me in.")})
				if err != nil {
					t.Fatal(err)
				}
				if got := res.Messages[1].Text(); !strings.Contains(got, c.want) {
					t.Errorf("the result is %q, which lacks %q", got, c.want)
				}
			})
		})
	}
}

func TestOtherWaitsAreNoQuestions(t *testing.T) {
	question := json.RawMessage(`{"question":"Which seat?"}`)
	for _, p := range []nanoagent.Pending{
		{Kind: nanoagent.PendingHost, Payload: question},
		{Kind: nanoagent.PendingApproval, Payload: question},
		{Kind: nanoagent.PendingClient, Payload: json.RawMessage(`{"selector":"#pay"}`)},
		{Kind: nanoagent.PendingClient},
	} {
		if q, ok := ask.QuestionOf(p); ok {
			t.Errorf("a %s wait with the payload %s gave %+v", p.Kind, p.Payload, q)
		}
	}
}
