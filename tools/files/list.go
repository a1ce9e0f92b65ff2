package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

const (
	maxPatternBytes = 1000
	maxAlternatives = 256
)

type listArgs struct {
	Path      string `json:"path" jsonschema:"Use . for the workspace"`
	Recursive bool   `json:"recursive,omitempty"`
	Offset    int    `json:"offset,omitempty" jsonschema:"Entries to skip; for going on in a long list,minimum=0"`
}

func (w *workspace) list(ctx context.Context, in listArgs) (_ string, err error) {
	defer w.explain(&err, "list", in.Path)
	walk := &walk{workspace: w, depth: 1}
	if in.Recursive {
		walk.depth = 0
	}
	var seen int
	var next string
	walk.visit = func(_ context.Context, p place, _ string, e fs.DirEntry) error {
		if seen++; seen <= in.Offset {
			return nil
		}
		err := walk.add(w.entry(p, e))
		if err != nil {
			next = fmt.Sprintf("[To go on, use offset=%d.]", seen-1)
		}
		return err
	}
	page, err := walk.run(ctx, in.Path)
	return page + next, err
}

func (w *workspace) entry(p place, e fs.DirEntry) string {
	switch {
	case e.IsDir():
		return w.show(p.path) + "/"
	case !e.Type().IsRegular():
		return w.show(p.path) + " (" + kind(e.Type()) + ")"
	}
	return w.show(p.path)
}

type globArgs struct {
	Pattern string `json:"pattern" jsonschema_description:"Such as src/**/*.{ts,tsx}. Without a slash it matches names at any depth"`
	Path    string `json:"path,omitempty" jsonschema:"Folder to search; the workspace by default"`
}

func (w *workspace) glob(ctx context.Context, in globArgs) (_ string, err error) {
	pattern, start := anchor(in.Pattern), in.Path
	if err := checkGlob(pattern); err != nil {
		return "", fmt.Errorf("cannot search for %q: %w", text.Short(in.Pattern, 300), err)
	}
	base, pattern := doublestar.SplitPattern(pattern)
	if start = filepath.Join(start, base); filepath.IsAbs(base) {
		start = base
	}
	defer w.explain(&err, "search", start)
	walk := &walk{workspace: w}
	if !strings.Contains(pattern, "**") {
		walk.depth = 1 + strings.Count(pattern, "/")
	}
	pattern, onlyDirs := strings.CutSuffix(pattern, "/")
	matches := globMatcher(pattern)
	walk.visit = func(_ context.Context, p place, rel string, e fs.DirEntry) error {
		if onlyDirs && !e.IsDir() || !matches(rel) {
			return nil
		}
		return walk.add(w.entry(p, e))
	}
	page, err := walk.run(ctx, start)
	if walk.results == 0 && strings.Contains(pattern, "[") {
		page += `[In a glob, [ab] means a or b. For brackets in a name, write \[ and \].]`
	}
	return page, err
}

// globMatcher returns a test for pattern, which also accepts names that only look like a match.
func globMatcher(pattern string) func(name string) bool {
	folded := paths.Fold(pattern)
	if checkGlob(folded) != nil { // a full-width bracket has become syntax
		folded = pattern
	}
	return func(name string) bool {
		if doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
		foldedName := paths.Fold(name)
		return (folded != pattern || foldedName != name) && doublestar.MatchUnvalidated(folded, foldedName)
	}
}

// anchor makes a pattern without a slash match at any depth.
func anchor(pattern string) string {
	if !strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
		return "**/" + pattern
	}
	return pattern
}

func checkGlob(pattern string) error {
	// The matcher tries every combination of alternatives, and cannot be interrupted.
	combinations := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		combinations = min(combinations*max(2, 1+strings.Count(group, ",")), maxAlternatives+1)
	}
	switch {
	case len(pattern) > maxPatternBytes || combinations > maxAlternatives:
		return fmt.Errorf("a glob may have %d bytes and %d combinations of alternatives", maxPatternBytes, maxAlternatives)
	case !doublestar.ValidatePattern(pattern):
		return errors.New("the glob has an unclosed [ or {")
	}
	return nil
}
