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
		Instructions: prompt.Instructions(r.agent.Instructions, c.Memory, c.Summary),
		Messages:     sendable(c.Context),
		Tools:        r.agent.Tools.sharedSpecs(),
		Settings:     r.agent.Settings,
		Cache:        &r.cache,
	}
	if r.answer != nil {
		req.AnswerSchema = r.answer.schema
		req.Instructions = prompt.Paragraphs(req.Instructions, prompt.AnswerAs(req.AnswerSchema))
	}
	if r.Steps > 0 && req.Settings.ToolChoice != "none" {
		req.Settings.ToolChoice = ""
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
	case shown == r.knownMemory:
	case len(r.Context) == 0 || page == "": // no prefix to keep, or erased and not to be sent again
		msgs := slices.Clone(r.Context)
		for i, m := range msgs {
			if last := len(m.Parts) - 1; m.Role == RoleUser && last > 0 && prompt.QuotesMemory(m.Parts[last].Text) {
				msgs[i].Parts = m.Parts[:last:last]
			}
		}
		r.record(Record{Checkpoint: &Checkpoint{Memory: shown, Summary: r.Summary, Context: msgs, Room: r.Room, WithheldFacts: r.WithheldFacts, RecentTurns: r.RecentTurns}})
	default:
		rec.Memory, news = &shown, prompt.MemoryNews(r.knownMemory, shown, page)
	}
	rec.Briefing = prompt.Briefing(briefing, news)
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
		return r.knownMemory, r.knownMemory, false
	}
	page = strings.TrimSpace(strings.ReplaceAll(text.Valid(page), "\r\n", "\n"))
	page = withoutFacts(page, r.WithheldFacts)
	return page, facts.Fit(page, r.room(r.limits.MemoryBytes)), true
}

func (r *run) room(limit int) int { return min(limit, cmp.Or(r.Room, limit)) }
