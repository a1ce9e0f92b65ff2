package catalog

import (
	"path"
	"strings"
)

// A Family is a rule for the models whose names match.
type Family struct {
	// Match holds patterns for [path.Match], separated by spaces. They are tried on what
	// follows the last slash of the model's name, in lower case, both as it is and without
	// what clouds and gateways add, such as "us.anthropic.", "ft:", "@20260901" or ":free".
	Match      string
	Set, Clear Quirk

	// Efforts holds the reasoning efforts that the models take, separated by spaces.
	// If it is empty, the list of an earlier rule stands.
	Efforts string
}

// Rules are what a vendor's row and the families say of one model.
type Rules struct {
	Quirks Quirk

	// Efforts are the reasoning efforts that the model takes. Any other is sent as the
	// nearest of these. If it is nil, they are not known and each effort is sent as it is.
	Efforts []string
}

// RulesOf returns the rules for one of the vendor's models.
func (s *Spec) RulesOf(model string) Rules {
	name := strings.ToLower(path.Base(model))
	bare := bareName(name)
	rules, efforts := Rules{Quirks: s.Quirks}, ""
	for _, list := range [...][]Family{families, s.Families} {
		for _, f := range list {
			if !f.matches(name) && (bare == name || !f.matches(bare)) {
				continue
			}
			rules.Quirks = rules.Quirks&^f.Clear | f.Set
			if f.Efforts != "" {
				efforts = f.Efforts
			}
		}
	}
	if efforts != "" {
		rules.Efforts = strings.Fields(efforts)
	}
	return rules
}

// QuirksOf returns the departures of one of the vendor's models.
func (s *Spec) QuirksOf(model string) Quirk { return s.RulesOf(model).Quirks }

func (f Family) matches(name string) bool {
	for pattern := range strings.FieldsSeq(f.Match) {
		if isLetter(pattern[0]) && !strings.HasPrefix(name, pattern[:1]) { // spares most of the matching
			continue
		}
		if ok, _ := path.Match(pattern, name); ok {
			return true
		}
	}
	return false
}

// bareName returns the name that a model's maker gave it. It does not look for that name
// just anywhere, since a model such as "qwen3-claude-distill" is named after one that it is not.
func bareName(name string) string {
	name = strings.TrimPrefix(name, "databricks-")
	qualified := false
	for {
		// A qualifier is a word without digits, as in "us-gov.anthropic.", "ft:" or "anthropic--".
		end := strings.IndexAny(name, ".:0123456789")
		if dashes := strings.Index(name, "--"); dashes >= 0 && (end < 0 || dashes < end) {
			end = dashes + 1
		}
		if end < 0 || !strings.ContainsAny(name[end:end+1], ".:-") || !namesModel(name[end+1:]) {
			break
		}
		name, qualified = name[end+1:], true
	}
	if end := strings.IndexAny(name, ":@["); end >= 0 {
		name = name[:end]
	}
	if qualified { // Bedrock adds a revision of its own
		name = strings.TrimSuffix(strings.TrimSuffix(name, "-v1"), "-v2")
	}
	return name
}

// namesModel tells the model that follows a qualifier from the tag that follows a model, as in "gpt-oss:latest".
func namesModel(rest string) bool {
	return rest != "" && isLetter(rest[0]) && strings.ContainsAny(rest, "-0123456789")
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' }
