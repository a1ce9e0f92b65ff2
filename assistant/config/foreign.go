package config

import (
	"regexp"
	"strings"
)

var ourWords = regexp.MustCompile(`(?i)"(providers|agents?)"\s*:\s*\{[\s\S]*"(api_?key|base_?url|api_?base|defaults|memory_?window|max_?iterations)"|"OPENAI_API_KEY"`)

// ourSections are too common to stop the start, but make a broken file worth a warning.
var ourSections = regexp.MustCompile(`"(providers|agents?)"\s*:\s*\{`)

// belongsElsewhere reports whether the file looks like another program's.
func (f *file) belongsElsewhere() bool {
	if f.syntax != nil && ourWords.Match(f.src) {
		return false
	}
	return f.err() != nil && (f.ours == 0 || f.ours < f.foreign)
}

// count notes a key that we know, unless any program might have it.
func (f *file) count(path []string) {
	key := strings.Join(path, ".")
	if len(path) > 1 && path[0] != "api" && key != "gateway.host" && key != "gateway.port" {
		f.ours++
	}
}
