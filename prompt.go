package nanoagent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/text"
)

// request shows the model c. Only a checkpoint changes what comes before the new messages.
func (r *run) request(c *Checkpoint) *Request {
	req := &Request{
		Instructions: prompt.Instructions(r.step.Instructions, c.Memory, c.Summary),
		Messages:     inSendableOrder(c.Context),
		Tools:        r.step.Tools.sharedSpecs(),
		Settings:     r.step.Settings,
		Cache:        &r.cache,
	}
	if r.answer != nil {
		req.AnswerSchema = r.answer.schema.Portable
		req.Instructions = prompt.Paragraphs(req.Instructions, prompt.AnswerAs(req.AnswerSchema))
	}
	return req
}

// brief puts in a turn's record what varies between turns, so that the prompt before it need not.
func (r *run) brief(ctx context.Context, rec *Record) {
	briefing, news := time.Now().Format("Time: Mon 2006-01-02 15:04 -07:00"), ""
	if r.agent.Briefing != nil {
		briefing = strings.TrimSpace(text.Valid(r.agent.Briefing(ctx)))
	}
	switch page, shown, ok := r.loadMemory(ctx); {
	case !ok:
		news = prompt.NoMemory
	case r.showsForgottenFact(page, shown):
		r.replaceMemory(shown)
	case shown == r.state.knownMemory:
	case len(r.state.Context) == 0 || facts.Missing("", r.state.knownMemory, page) != "": // no prefix to keep, or a fact has moved to another heading
		r.replaceMemory(shown)
	default:
		rec.Memory, news = &shown, prompt.MemoryNews(r.state.knownMemory, shown)
	}
	rec.Briefing = prompt.Briefing(briefing, prompt.Effects(r.state.Effects), news)
}

// showsForgottenFact reports whether the memory section or a briefing has a line that the page has lost.
// It reads the prompt itself, which can hold more than knownMemory: a line stays there when a long page pushes it out of view.
func (r *run) showsForgottenFact(page, shown string) bool {
	var quoted []string
	if r.state.Memory != shown {
		quoted = strings.Split(r.state.Memory, "\n")
	}
	for _, m := range r.state.Context {
		for i := 1; m.Role == RoleUser && i < len(m.Parts); i++ { // a briefing follows the user's text
			quoted = append(quoted, prompt.QuotedFacts(m.Parts[i].Text)...)
		}
	}
	if len(quoted) == 0 {
		return false
	}
	current := facts.Set(strings.Lines(page + "\n" + facts.Gap + "\n" + shown)) // shown may hold part of a line
	return slices.ContainsFunc(quoted, func(line string) bool {
		fact := facts.Of(line)
		return fact != "" && !current[fact] && !current[facts.WithoutHeading(fact)]
	})
}

// replaceMemory puts shown in the memory section, at the cost of the cached prefix.
func (r *run) replaceMemory(shown string) {
	c := r.state.betweenTurns()
	c.Memory, c.Context = shown, withoutMemoryNews(c.Context)
	r.record(Record{Checkpoint: &c})
}

// loadMemory returns the owner's facts, and as much of them as the prompt shows.
// If they cannot be read, what the model already knows stands in.
func (r *run) loadMemory(ctx context.Context) (page, shown string, ok bool) {
	if r.agent.Memory == nil {
		return "", "", true
	}
	page, err := r.agent.Memory.Facts(ctx, r.key.Owner)
	if err != nil {
		r.warn(ctx, "reading memory", err)
		return r.state.knownMemory, r.state.knownMemory, false
	}
	page = strings.TrimSpace(strings.ReplaceAll(text.Valid(page), "\r\n", "\n"))
	page = withoutFacts(page, r.state.WithheldFacts)
	return page, facts.Fit(page, r.room(r.limits.MemoryBytes)), true
}

func (r *run) room(limit int) int { return min(limit, cmp.Or(r.state.Room, limit)) }

// withoutMemoryNews returns msgs without what their briefings told of changes to memory.
func withoutMemoryNews(msgs []Message) []Message {
	edited := replaceParts(msgs, 0, len(msgs), func(role Role, p Part) *Part {
		if role != RoleUser || !prompt.QuotesMemory(p.Text) {
			return nil
		}
		if rest := prompt.WithoutMemoryNews(p.Text); rest != "" {
			return new(Text(rest))
		}
		return &Part{}
	})
	if edited == nil {
		return msgs
	}
	for i := range edited {
		if len(edited[i].Parts) == 0 { // the user's own text looked like a briefing
			edited[i] = msgs[i]
		}
	}
	return edited
}
