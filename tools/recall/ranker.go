package recall

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// addRanking has the host rank the matches and the latest texts, and merges its order into found.
func (s *searcher) addRanking(ctx context.Context, words string, found *findings, latest findings) error {
	candidates := func(matches, latest []quote) []quote {
		all := distinct(slices.Concat(matches, latest))
		return all[:min(len(all), s.opts.Candidates)]
	}
	all := slices.Concat(candidates(found.facts, latest.facts), candidates(found.messages, latest.messages), candidates(found.notes, latest.notes))
	if len(all) == 0 {
		return nil
	}
	texts := make([]string, len(all))
	for i, q := range all {
		texts[i] = q.text
	}
	order, err := s.opts.Ranker.Rank(ctx, words, texts)
	if err != nil {
		return err
	}
	var ranked findings
	for _, i := range order {
		switch {
		case i < 0 || i >= len(all):
			return fmt.Errorf("the ranker chose text %d of %d", i, len(all))
		case all[i].source == sourceFact:
			ranked.facts = append(ranked.facts, all[i])
		case all[i].source == sourceNote:
			ranked.notes = append(ranked.notes, all[i])
		default:
			ranked.messages = append(ranked.messages, all[i])
		}
	}
	found.facts = alternate(ranked.facts, found.facts)
	found.messages = alternate(ranked.messages, found.messages)
	found.notes = alternate(ranked.notes, found.notes)
	return nil
}

// alternate takes from two rankings in turn, so that the best of each is shown however the other rates it.
func alternate(a, b []quote) (merged []quote) {
	for i := range max(len(a), len(b)) {
		if i < len(a) {
			merged = append(merged, a[i])
		}
		if i < len(b) {
			merged = append(merged, b[i])
		}
	}
	return distinct(merged)
}

// distinct keeps the first of the quotes that read the same.
func distinct(quotes []quote) []quote {
	seen := map[string]bool{}
	return slices.DeleteFunc(quotes, func(q quote) bool {
		line := q.format(time.UTC)
		repeated := seen[line]
		seen[line] = true
		return repeated
	})
}
