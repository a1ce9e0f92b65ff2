package codec

import (
	"fmt"
	"math/bits"
	"strings"
	"sync"
	"unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

const (
	// The smallest usual window has 2,048 tokens, and a cut keeps half of it at least.
	// A lower count means that the server does not report one, or leaves out what it cached.
	minCutTokens = 1000

	templateTokens = 16   // by which a chat template may vary between two requests
	maxCounts      = 1024 // earlier requests that are remembered
)

// A window notices when a server cuts a prompt to fit, and answers as if it had not.
// Ollama and LM Studio do that, and the only sign is a count of input tokens that is too
// low: for the text itself, or for a request that extends one that the server counted before.
type window struct {
	mu     sync.Mutex
	counts map[uint32]int // by the checksum of the request
	tokens int            // the most that is known to fit; 0 until a prompt has been cut
}

// newWindow returns nil where a low count would more likely be a gateway's way of counting.
func newWindow(e *transport.Endpoint) *window {
	ownServer := e.Spec.Local || e.Spec.BaseURL == "" && strings.HasPrefix(e.Info.BaseURL, "http://") || strings.Contains(e.Info.BaseURL, ":11434")
	hostedModel := e.Quirks.Has(catalog.PlainCallIDs | catalog.SignedCalls) // GPT, Claude or Gemini
	if !ownServer || hostedModel && !e.Spec.Local {
		return nil
	}
	return &window{counts: map[uint32]int{}}
}

func (w *window) size() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tokens
}

// expected is what is known of a prompt's tokens before it is sent.
type expected struct {
	checksum    uint32
	least, most int
	earlier     int // the server's count of a request that this one extends, or 0
}

func (w *window) expect(req *nanoagent.Request, turns []turn, checksum uint32) expected {
	e := expected{checksum: checksum, least: fewestTokens(req.Instructions), most: len(req.Instructions)}
	for _, tool := range req.Tools {
		e.least += fewestTokens(tool.Description)
		e.most += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	reasoning := 0 // a template may drop it from earlier turns
	for i := range turns {
		t := &turns[i]
		if count, ok := w.counts[t.prefix]; ok {
			e.earlier, e.least = count, max(e.least, count-reasoning-templateTokens)
		}
		if t.fewestTokens == 0 {
			t.fewestTokens, t.reasoningTokens = tokenBounds(t.msgs)
		}
		e.least, e.most, reasoning = e.least+t.fewestTokens, e.most+len(t.json), reasoning+t.reasoningTokens
	}
	return e
}

// check learns from the server's count, and returns an error if the prompt was cut.
func (w *window) check(e expected, counted int, model nanoagent.ModelInfo) error {
	if counted < minCutTokens || counted > e.most {
		return nil
	}
	// Ollama keeps half of the window and two or three tokens more. Other servers fill it.
	power := 1 << (bits.Len(uint(counted)) - 1)
	halved, filled := counted-power == 2 || counted-power == 3, counted == power
	fixedFigure := counted == e.earlier && !halved && !filled // as a stand-in for a server reports

	w.mu.Lock()
	defer w.mu.Unlock()
	if counted >= e.least || fixedFigure {
		if len(w.counts) == maxCounts {
			clear(w.counts)
		}
		if w.counts[e.checksum] = counted; w.tokens > 0 {
			w.tokens = max(w.tokens, counted)
		}
		return nil
	}
	if w.tokens = max(w.tokens, counted, e.earlier); halved {
		w.tokens = max(w.tokens, 2*power)
	}
	return &nanoagent.ProviderError{
		Kind: nanoagent.ErrContextFull, Model: model,
		Message: fmt.Sprintf("the server read only %d tokens of a prompt that has at least %d", counted, e.least),
		Hint:    "give the server a larger window, as OLLAMA_CONTEXT_LENGTH does for Ollama",
	}
}

// tokenBounds returns the fewest tokens that a turn takes without its reasoning, and the most that its reasoning takes.
func tokenBounds(msgs []nanoagent.Message) (fewest, reasoning int) {
	for _, m := range msgs {
		fewest++
		for _, p := range m.Parts {
			switch {
			case p.Kind == nanoagent.PartReasoning:
				reasoning += len(p.Text) / 2
			case p.Call != nil:
				fewest += fewestTokens(string(p.Call.Args))
			default:
				fewest += fewestTokens(p.Text)
			}
		}
	}
	return fewest, reasoning
}

// fewestTokens errs low for every common tokenizer. A token holds under six characters on
// average, or under three Chinese ones, but it can hold a long run of spaces or dashes.
func fewestTokens(s string) int {
	weight, previous := 0, rune(0)
	for _, r := range s {
		switch {
		case r == previous && !unicode.IsLetter(r) && !unicode.IsDigit(r):
		case r >= 0x3000 && unicode.Is(unicode.Han, r):
			weight += 2
		default:
			weight++
		}
		previous = r
	}
	return weight / 6
}
