package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/tools/ask"
)

const (
	maxChoiceButtons = 10
	maxLabelBytes    = 60
)

// forChat reports whether a person in the chat may settle p. All other waits are the host's.
func forChat(p nanoagent.Pending) bool {
	_, question := ask.QuestionOf(p)
	return question || p.Kind == nanoagent.PendingApproval
}

// toShow returns the one wait of a pause that its chat is told of.
func toShow(pending []nanoagent.Pending) (nanoagent.Pending, bool) {
	if len(pending) == 0 {
		return nanoagent.Pending{}, false
	}
	return pending[max(0, slices.IndexFunc(pending, forChat))], true
}

// prompt tells a chat of a wait. Only respondent may answer a question, or anyone if that is "".
func (r *route) prompt(id string, to bus.Address, p nanoagent.Pending, respondent string) []*parcel {
	if !forChat(p) {
		return r.parcels(id, to, fmt.Sprintf("I am waiting for the result of %s, and will write when it comes. A new message ends the wait.", inert(p.Call.Name)))
	}
	q, isQuestion := ask.QuestionOf(p)
	prompt, buttons := approvalPrompt(p)
	if isQuestion {
		prompt, buttons = questionPrompt(p.ID, q)
	}
	parcels := r.parcels(id, to, prompt)
	last := parcels[len(parcels)-1]
	if last.Asks = p.ID; isQuestion {
		last.Respondent = respondent
	}
	if r.info.Buttons {
		last.Buttons = buttons
	}
	return parcels
}

// approvalPrompt shows the arguments whole, since they are what is approved.
func approvalPrompt(p nanoagent.Pending) (string, []bus.Button) {
	var b strings.Builder
	if p.Cause != "" {
		fmt.Fprintf(&b, "That was approved, but has not run: %s. It can be tried again once the tool is back.\n", p.Cause)
	}
	fmt.Fprintf(&b, "May I run %s?\n", inert(p.Call.Name))
	if len(p.Path) > 0 {
		fmt.Fprintf(&b, "Asked by the subagent %s\n", inert(strings.Join(p.Path, " > ")))
	}
	if !text.Blank(p.Summary) { // It may quote the arguments, and a block stays inert when it is split.
		fmt.Fprintln(&b, fence.Block(termtext.Visible(p.Summary)))
	}
	var args bytes.Buffer
	if json.Indent(&args, p.Call.Args, "", "  ") != nil {
		args.Write(p.Call.Args)
	}
	fmt.Fprintf(&b, "%s\nReply yes or no.", fence.Block(termtext.Visible(args.String())))
	return b.String(), []bus.Button{{Label: "Approve", Data: "/approve " + p.ID}, {Label: "Deny", Data: "/deny " + p.ID}}
}

// questionPrompt does not number the choices, since a reply of "2" could then mean two things.
func questionPrompt(id string, q ask.Question) (prompt string, buttons []bus.Button) {
	lines := []string{q.Text}
	for i, choice := range q.Choices {
		choice = oneLine(choice)
		if lines = append(lines, "- "+choice); i < maxChoiceButtons && choice != "" {
			buttons = append(buttons, bus.Button{Label: text.Short(choice, maxLabelBytes), Data: fmt.Sprintf("/%s %s %d", cmdChoose, id, i)})
		}
	}
	return strings.Join(lines, "\n"), append(buttons, bus.Button{Label: "Skip", Data: "/deny " + id})
}

func oneLine(s string) string { return strings.Join(strings.Fields(termtext.Clean(s)), " ") }

// inert returns a name as inline code, in which nothing is a link, a mention or hidden.
func inert(name string) string { return fence.Span(oneLine(termtext.Visible(name))) }
