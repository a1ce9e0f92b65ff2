package recall

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/facts"
)

const forgottenReply = "Forgotten. The line is gone from memory, and search_history leaves out any text that holds it. " +
	"Earlier messages, summaries and notes are not erased: a conversation in which it came up may still show it, " +
	"and a search can find it in other words."

var errBlankFact = errors.New("the fact is blank")

type factArgs struct {
	Fact string `json:"fact" jsonschema:"One fact, in one line,minLength=1,maxLength=1000"`
}

// An editor changes the page of facts. Each change is two writes, in an order that lets a rerun finish it.
type editor struct{ memory nanoagent.Memory }

func (e editor) remember(ctx context.Context, key nanoagent.Key, in factArgs) (string, error) {
	if facts.Of(in.Fact) == "" {
		return "", errBlankFact
	}
	if _, err := facts.Update(ctx, e.memory, key.Owner, []string{in.Fact}, nil); err != nil {
		return "", err
	}
	forgotten, err := e.isForgotten(ctx, key.Owner, in.Fact)
	if forgotten {
		err = e.addMark(ctx, key.Owner, facts.RememberedMark(in.Fact))
	}
	return "Remembered.", err
}

func (e editor) forget(ctx context.Context, key nanoagent.Key, in factArgs) (string, error) {
	if facts.Of(in.Fact) == "" {
		return "", errBlankFact
	}
	page, err := e.memory.Facts(ctx, key.Owner)
	if err != nil {
		return "", fmt.Errorf("reading memory: %w", err)
	}
	onPage := facts.Set(strings.Lines(page))
	if !onPage[facts.Of(in.Fact)] { // searches and briefings show a fact with its heading
		in.Fact = facts.WithoutHeading(in.Fact)
	}
	if !onPage[facts.Of(in.Fact)] {
		// This may be a rerun. But if the page has the fact in another case, say, then nothing is done yet.
		forgotten, err := e.isForgotten(ctx, key.Owner, in.Fact)
		if err == nil && (!forgotten || hasSameWords(page, in.Fact)) {
			err = errors.New("no line of memory reads so; quote the whole line")
		}
		return forgottenReply, err
	}
	if err := e.addMark(ctx, key.Owner, facts.ForgottenMark(in.Fact)); err != nil {
		return "", err
	}
	_, err = facts.Update(ctx, e.memory, key.Owner, nil, []string{in.Fact})
	return forgottenReply, err
}

// hasSameWords reports whether a line of page differs from fact in no more than case and punctuation.
func hasSameWords(page, fact string) bool {
	mark := facts.ForgottenMark(fact)
	for line := range strings.Lines(page) {
		if facts.ForgottenMark(line) == mark {
			return true
		}
	}
	return false
}

func (e editor) isForgotten(ctx context.Context, owner, fact string) (bool, error) {
	marks, err := e.memory.SearchHistory(ctx, owner, facts.MarkWord, math.MaxInt32)
	if err != nil {
		return false, fmt.Errorf("reading history: %w", err)
	}
	var forgotten facts.Forgotten
	for _, mark := range marks {
		forgotten.Read(mark.Text)
	}
	return forgotten.Has(fact), nil
}

func (e editor) addMark(ctx context.Context, owner, mark string) error {
	if mark == "" {
		return nil
	}
	if err := e.memory.AddHistory(ctx, owner, nanoagent.HistoryEntry{Time: time.Now(), Text: mark}); err != nil {
		return fmt.Errorf("writing history: %w", err)
	}
	return nil
}
