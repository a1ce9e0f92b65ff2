package nanoagent

import (
	"context"
	"slices"

	"github.com/nanoagent/nanoagent/internal/notes"
	"github.com/nanoagent/nanoagent/internal/text"
)

// tidy keeps a session's context in bounds before a model call. A consolidation
// that fails leaves everything as it was, and is put off for a while.
func (r *run) tidy(ctx context.Context) error {
	if err := r.save(ctx); err != nil {
		return err
	}
	r.dropOldFiles()
	if r.postponedAt > 0 && len(r.Context) < r.postponedAt+max(r.limits.MemoryWindow/2, 10) {
		return nil
	}
	tokens := r.lastTokens + estimateTokens(r.Context[min(r.lastCounted, len(r.Context)):]...)
	tight := tokens > r.limits.ContextTokens*4/5
	if !tight && (r.Steps > 0 || len(r.Context) <= r.limits.MemoryWindow) {
		return nil
	}
	plan := r.planCut(tight)
	if len(plan.old) == 0 || tight && !plan.frees(r.Context, r.limits.ContextTokens/10) {
		return nil
	}
	summary, err := r.digest(ctx, plan.old, true)
	if err == nil {
		if !tight && r.Room < r.limits.MemoryBytes { // the model may have changed since
			r.Room *= 2
		}
		r.cut(ctx, plan, summary)
	} else if ctx.Err() == nil {
		r.warn(ctx, "consolidation postponed", err)
		r.record(Record{Postponed: true})
	}
	return ctx.Err()
}

// shrink makes room after the vendor has reported an overflow, and reports whether it did.
func (r *run) shrink(ctx context.Context) bool {
	plan := r.planCut(true)
	if !plan.frees(r.Context, estimateTokens(r.Context...)/20+1) {
		return false
	}
	summary, err := r.digestOrArchive(ctx, plan.old, false)
	if ctx.Err() != nil {
		return false
	}
	if err != nil { // the transcript still has it all
		r.warn(ctx, "consolidating without memory", err)
	}
	r.cut(ctx, plan, summary)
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
	msgs, start := r.Context, r.TurnStart
	total := estimateTokens(msgs...)
	if turn := msgs[start:]; tight && r.Steps > 0 && estimateTokens(turn...) > total/2 && unseen(turn) > 0 {
		input := unseen(turn) - 1
		for input > 0 && turn[input-1].Role != RoleUser {
			input--
		}
		last := turn[unseen(turn)-1:]
		kept := slices.Concat(turn[:input], last)
		for i := input + 1; i < len(kept); i++ {
			kept[i].Parts = clipped(kept[i].Parts, max(total*bytesPerToken/4/len(last), 200))
		}
		return cutPlan{old: msgs, kept: kept}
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
	if bare := withoutFiles(kept, 0, start-from, oldFile); bare != nil {
		kept = bare
	}
	return cutPlan{old: msgs[:start], kept: kept, turnStart: start - from}
}

func (r *run) cut(ctx context.Context, plan cutPlan, summary string) {
	_, memory, _ := r.loadMemory(ctx)
	c := r.Checkpoint
	c.Memory, c.Summary, c.Context, c.TurnStart = memory, text.Clip(summary, r.room(notes.MaxSummaryBytes)), plan.kept, plan.turnStart
	r.record(Record{Checkpoint: &c})
}

// withContext returns the state with its messages swapped for as many others.
func (r *run) withContext(msgs []Message) Checkpoint {
	c := r.Checkpoint
	c.Memory, c.Context = r.knownMemory, msgs
	return c
}
