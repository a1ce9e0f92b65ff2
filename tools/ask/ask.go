// Package ask has the tool ask_user, with which a model puts a question to the user
// in the middle of a turn, and gets the answer as the call's result.
//
// A session pauses until the answer comes, across restarts too, and [nanoagent.Agent.Run]
// asks [nanoagent.Agent.Decide]. Either way the host reads the question with [QuestionOf]
// and replies with [Answer].
package ask

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// ToolName is the name under which the model sees the tool.
const ToolName = "ask_user"

// A Question is the tool's arguments, and as JSON the payload of its wait.
type Question struct {
	Text string `json:"question" jsonschema:"One question that makes sense by itself"`

	// Choices are suggestions. The user may answer with any other text.
	Choices []string `json:"choices,omitempty" jsonschema:"Likely answers of a few words each. The user may give another.,maxItems=10"`
}

// Options configure [Tool]. The zero value is ready to use.
type Options struct {
	// Timeout is how long a question stays open, after which the model is told
	// that no answer came. 0 means no limit.
	Timeout time.Duration
}

// Tool returns ask_user. Offer it only where someone can answer.
func Tool(opts Options) *nanoagent.FuncTool[Question, string] {
	const description = "Ask the user a question and wait for the answer. " +
		"Use it when you cannot go on with a task without a choice or a fact that only they have."
	tool := nanoagent.NewTool(ToolName, description, func(_ context.Context, q Question) (string, error) {
		if text.Blank(q.Text) || slices.ContainsFunc(q.Choices, text.Blank) {
			return "", errors.New("not asked: neither the question nor a choice may be blank")
		}
		payload, err := json.Marshal(q)
		if err != nil {
			return "", err
		}
		return "", nanoagent.Defer(nanoagent.Wait{Payload: payload, Timeout: opts.Timeout, Client: true})
	})
	tool.ReadOnly = true // Asking changes nothing, so it is safe to repeat after a crash.
	return tool
}

// QuestionOf returns the question that p asks, or false if p waits for something else.
// A tool of your own asks one too, if it defers with a Client wait whose payload is a [Question].
func QuestionOf(p nanoagent.Pending) (Question, bool) {
	var q Question
	if p.Kind != nanoagent.PendingClient || json.Unmarshal(p.Payload, &q) != nil || text.Blank(q.Text) {
		return Question{}, false
	}
	return q, true
}

// Answer returns the decision that gives the model the user's answer to p.
func Answer(p nanoagent.Pending, answer string) nanoagent.Decision {
	return nanoagent.Decision{ID: p.ID, Result: &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(answer)}}}
}

// Skip returns the decision that tells the model that the user will not answer p.
func Skip(p nanoagent.Pending) nanoagent.Decision {
	return nanoagent.Decision{ID: p.ID, Error: "the user gave no answer. Do not ask again: go on without it, or say what you need"}
}
