package httpapi

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A schema of a few kilobytes can take gigabytes to compile, so a client's is weighed
// first. The weights are about how many bytes the validator and package regexp allocate.
const (
	maxSchemaCost = 16 << 20

	subschemaCost    = 8 << 10
	patternByteCost  = 256
	unicodeClassCost = 32 << 10 // of one such as \pL
	instructionCost  = 512      // of a pattern, with its counted repeats written out

	// This one stands for time: to ignore case, the parser visits each character of a range.
	wideRangeCost = 512 << 10
)

var (
	foldedPattern = regexp.MustCompile(`\(\?\w*i`)
	wideRange     = regexp.MustCompile(`-(\\x|[^[:ascii:]])`)
	definitionRef = regexp.MustCompile(`^#/(\$defs|definitions)/[^/%]*$`)
)

// tooCostly reports whether compiling a schema would take more than maxSchemaCost.
// It does not tell keywords from data, so it errs toward a higher cost.
func tooCostly(schema []byte) bool {
	type container struct {
		name      string // under which it stands
		pathBytes int
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(schema), jsonx.Lenient)
	open := []container{{}}
	name := "" // of the member that is being read

	// The target of a reference that is not to a definition is copied, and its patterns are compiled again.
	cost, patterns, copied := 0, 0, map[string]bool{}
	for cost+patterns*(1+len(copied)) <= maxSchemaCost {
		parent, isName := open[len(open)-1], jsonx.NextIsName(dec)
		token, err := dec.ReadToken()
		if err != nil {
			return false
		}
		pathBytes := parent.pathBytes + len(name) + len("/")
		switch kind := token.Kind(); {
		case kind == '}' || kind == ']':
			open = open[:len(open)-1]
		case isName:
			if name = token.String(); parent.name == "patternProperties" {
				patterns += patternCost(name)
			}
			continue
		case kind == '[':
			open = append(open, container{name, pathBytes})
		case kind == '{' || kind == 't' || kind == 'f':
			cost += subschemaCost + pathBytes*len(open) // the validator copies a subschema's path once for each level
			if kind == '{' {
				open = append(open, container{name, pathBytes})
			}
		case kind == '"' && name == "pattern":
			patterns += patternCost(token.String())
		case kind == '"' && (name == "$ref" || name == "$dynamicRef" || name == "$recursiveRef") && !definitionRef.MatchString(token.String()):
			copied[token.String()] = true
		}
		name = ""
	}
	return true
}

func patternCost(pattern string) int {
	classes := strings.Count(pattern, `\p`) + strings.Count(pattern, `\P`)
	cost := len(pattern)*patternByteCost + classes*unicodeClassCost
	if foldedPattern.MatchString(pattern) {
		cost += len(wideRange.FindAllStringIndex(pattern, maxSchemaCost/wideRangeCost)) * wideRangeCost
	}
	if cost > maxSchemaCost { // even parsing it would be too much
		return cost
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil { // compiling the schema reports it
		return cost
	}
	return cost + instructions(parsed)*instructionCost
}

func instructions(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}
