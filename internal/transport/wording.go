package transport

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

// An idea lists, with commas between them, the terms that vendors use for one thing.
// A term is one or more whole words in lower case. A * at its end allows any ending.
type idea string

// A wording is the sentences of an error, with each code as a sentence of its own. Only their
// words are kept, so that "rate limit", "rate_limit" and "RateLimit" read the same.
type wording []string

// says reports whether one sentence has all of the ideas.
func (w wording) says(ideas ...idea) bool {
	return slices.ContainsFunc(w, func(sentence string) bool {
		for _, i := range ideas {
			if !i.isIn(sentence) {
				return false
			}
		}
		return true
	})
}

func (i idea) isIn(sentence string) bool {
	for term := range strings.SplitSeq(string(i), ",") {
		term = strings.TrimSpace(term)
		stem, anyEnding := strings.CutSuffix(term, "*")
		switch {
		case term[0] >= utf8.RuneSelf: // Chinese has no spaces between its words
		case anyEnding:
			term = " " + stem
		default:
			term = " " + term + " "
		}
		if strings.Contains(sentence, term) {
			return true
		}
	}
	return false
}

// maxWording bounds the work on a long message. What is wrong is said at the start.
const maxWording = 8 << 10

const quote = "['\"`]"

var (
	// Parts of a message that repeat the request. A tool may well be named get_credit_balance.
	echoedInput = lazyRegexp(`(?s)(?:['"]input['"]:|input_value=).*`)
	quotedName  = lazyRegexp(quote + `[\w./\[\]-]+` + quote)
	fieldPath   = lazyRegexp(`[A-Za-z_]+(?:\[\d+\]|\.\d+\b)[\w.\[\]]*`)
	modelName   = lazyRegexp(`\b[A-Za-z][\w.-]*-[\w.]*\d[\w.-]*\b`)

	// Proxies written in Python quote a vendor's error as a dict, whose values are no such names.
	nestedValue = lazyRegexp(`'(?:code|type|status|message)': '([\w.-]+)'`)

	// The settings that limit the reply are named like the prompt's tokens and the account's budget.
	replySetting = lazyRegexp(quote + `?\b(?:max_(?:[a-z]+_)?tokens|max(?:Output)?Tokens|budget_tokens|[Tt]hinking[_ ]?[Bb]udget)\b` + quote + "?")

	// A link's path names a page of help or billing whatever went wrong, but its anchor names the error.
	link = lazyRegexp(`https?://[^\s"'#]*[^\s"'#.,)](?:#([\w-]+))?`)

	sentenceEnd = lazyRegexp(`[.!?]\s|[\n。]|["'], ?["']`)
)

// Words that readMessage puts in place of what it has recognized.
const (
	replyLimit = "replylimit"
	linkAnchor = "linkanchor"
)

// readMessage returns the vendor's own words in a message.
func readMessage(message string) wording {
	s := echoedInput().ReplaceAllString(text.Head(message, maxWording), "")
	s = link().ReplaceAllString(s, "\n"+linkAnchor+" $1\n")
	s = replySetting().ReplaceAllString(s, " "+replyLimit+" ")
	s = nestedValue().ReplaceAllString(s, "\n$1\n")
	s = quotedName().ReplaceAllString(s, " ")
	s = fieldPath().ReplaceAllString(s, "")
	s = modelName().ReplaceAllString(s, "")
	return readSentences(sentenceEnd().Split(s, -1))
}

func readSentences(sentences []string) wording {
	w := make(wording, len(sentences))
	for i, sentence := range sentences {
		w[i] = " " + strings.Join(words(text.Head(sentence, maxWording)), " ") + " "
	}
	return w
}

// words splits s at punctuation, at the humps of CamelCase and where the script changes.
// The signs < and > count as words.
func words(s string) []string {
	var b strings.Builder
	runes := []rune(s)
	for i, r := range runes {
		switch {
		case r == '<' || r == '>':
			b.WriteString(" " + string(r) + " ")
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			b.WriteByte(' ')
		case i > 0 && (isHump(runes, i) || unicode.Is(unicode.Han, r) != unicode.Is(unicode.Han, runes[i-1])):
			b.WriteString(" " + string(unicode.ToLower(r)))
		default:
			b.WriteRune(unicode.ToLower(r))
		}
	}
	return strings.Fields(b.String())
}

// isHump reports whether a capital starts a word, as the A and the P in "ResponsibleAIPolicy" do.
func isHump(runes []rune, i int) bool {
	if !unicode.IsUpper(runes[i]) {
		return false
	}
	return !unicode.IsUpper(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1])
}
