package nanoagent

import (
	"cmp"
	"context"
	"slices"

	"github.com/nanoagent/nanoagent/internal/notes"
	"github.com/nanoagent/nanoagent/internal/text"
)

// contextTokens returns the size of the prompt: the vendor's last count, and an estimate of what came since.
func (r *run) contextTokens() int {
	s := r.state
	return s.lastTokens + estimateTokens(s.Context[min(s.lastCounted, len(s.Context)):]...)
}

func (r *run) contextIsTight() bool { return r.contextTokens() > r.limits.ContextTokens*4/5 }

// postponed reports whether a consolidation has failed too recently to try again.
func (r *run) postponed() bool {
	s := r.state
	return s.postponedAt > 0 && len(s.Context) < s.postponedAt+max(r.limits.MemoryWindow/2, 10)
}

// consolidateIfTight makes room before a model call, if it cannot wait until after the answer.
// A consolidation that fails leaves everything as it was, and is put off for a while.
func (r *run) consolidateIfTight(ctx context.Context) error {
	if err := r.journal.save(ctx); err != nil {
		return err
	}
	r.dropOldFiles()
	// The user is waiting for a first word, so at a turn's start the window must be all but full.
	if r.postponed() || !r.contextIsTight() || r.state.Steps == 0 && r.contextTokens() <= r.limits.ContextTokens*19/20 {
		return nil
	}
	plan := r.planCut(true)
	if !plan.frees(r.state.Context, r.limits.ContextTokens/10) {
		return nil
	}
	r.event(Event{Kind: EventConsolidate})
	n, err := r.summarize(ctx, plan.old, true)
	r.applyNotes(ctx, plan, n, err)
	return ctx.Err()
}

// applyNotes makes the cut, unless getting or saving its notes has failed.
func (r *run) applyNotes(ctx context.Context, plan cutPlan, n notes.Notes, err error) {
	if err == nil {
		n.Summary, err = r.saveNotes(ctx, n)
	}
	if err == nil {
		r.applyCut(ctx, plan, n.Summary)
	} else if ctx.Err() == nil {
		r.warn(ctx, "consolidation postponed", err)
		r.record(Record{Postponed: true})
	}
}

// consolidateOnOverflow makes room after the vendor has reported an overflow, and reports whether it did.
func (r *run) consolidateOnOverflow(ctx context.Context) bool {
	plan := r.planCut(true)
	if !plan.frees(r.state.Context, estimateTokens(r.state.Context...)/20+1) {
		return false
	}
	summary, err := r.summarizeOrArchive(ctx, plan.old, false)
	if ctx.Err() != nil {
		return false
	}
	if err != nil { // the transcript still has it all
		r.warn(ctx, "consolidating without memory", err)
	}
	r.applyCut(ctx, plan, summary)
	return true
}

// A cutPlan says what a consolidation covers and what stays word for word.
// The two overlap, so that the summary never depends on where the cut falls.
type cutPlan struct {
	old, kept []Message
	turnStart int // in kept
}

func (p cutPlan) frees(context []Message, tokens int) bool {
	return len(p.old) > 0 && estimateTokens(context...)-estimateTokens(p.kept...) >= tokens
}

// planCut keeps the current turn and a few before it. When room is tight and
// the turn itself is the bulk, it keeps only the turn's input and last step.
func (r *run) planCut(tight bool) cutPlan {
	msgs, start := r.state.Context, r.state.TurnStart
	total := estimateTokens(msgs...)
	if !r.state.open {
		start = len(msgs)
	}
	if turn := msgs[start:]; tight && r.state.Steps > 0 && estimateTokens(turn...) > total/2 && afterLastReply(turn) > 0 {
		return r.planCutInsideTurn(total)
	}
	// Keeping little makes consolidations rare, and each one costs the cached prefix.
	from, tokens := start, 0
	for i := start - 1; i > 0 && start-i <= r.limits.MemoryWindow/8; i-- {
		if tokens += estimateTokens(msgs[i]); tokens > r.limits.ContextTokens/10 || tight && tokens > total/10 {
			break
		}
		if msgs[i].Role == RoleUser {
			from = i
		}
	}
	kept := msgs[from:]
	if bare := omitFiles(kept, 0, start-from, oldFile); bare != nil {
		kept = bare
	}
	return cutPlan{old: msgs[:start], kept: kept, turnStart: start - from}
}

// planCutInsideTurn keeps the turn's input, the messages that steered it, and its last step.
func (r *run) planCutInsideTurn(totalTokens int) cutPlan {
	turn := r.state.Context[r.state.TurnStart:]
	lastReply := afterLastReply(turn) - 1
	input := min(cmp.Or(r.state.TurnInput, lastReply), lastReply)
	for r.state.TurnInput == 0 && input > 0 && turn[input-1].Role != RoleUser { // version 1 did not count it
		input--
	}
	kept := slices.Clone(turn[:input])
	for _, m := range turn[input:lastReply] {
		if m.Role == RoleUser {
			kept = append(kept, m)
		}
	}
	last := turn[lastReply:]
	for _, m := range last {
		if m.Role == RoleTool {
			m.Parts = clipped(m.Parts, max(totalTokens*bytesPerToken/4/len(last), 200))
		}
		kept = append(kept, m)
	}
	return cutPlan{old: r.state.Context, kept: kept}
}

func (r *run) applyCut(ctx context.Context, plan cutPlan, summary string) {
	_, memory, _ := r.loadMemory(ctx)
	c := r.state.Checkpoint
	c.Memory, c.Summary, c.Context, c.TurnStart = memory, text.Clip(summary, r.room(notes.MaxSummaryBytes)), plan.kept, plan.turnStart
	c.Context = withoutMemoryNews(c.Context) // the memory above is newer
	c.TurnInput = min(c.TurnInput, len(c.Context)-c.TurnStart)
	r.record(Record{Checkpoint: &c})
}

// withContext returns the state with its messages swapped for as many others.
func (r *run) withContext(msgs []Message) Checkpoint {
	c := r.state.Checkpoint
	c.Memory, c.Context = r.state.knownMemory, msgs
	return c
}
