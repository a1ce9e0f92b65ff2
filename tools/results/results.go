// Package results lets a model work with tool results that are too long to show it.
//
// While [Tool] is offered, the loop keeps such a result whole and shows the model a preview of its size
// and shape. The model then reads the parts that it needs: by page, by search, or with a jq query.
package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	defaultReplyBytes = 8 << 10
	maxReplyBytes     = 32 << 10
	noteBytes         = 200 // the most that a reply says about what it left out
	minQuoteBytes     = 64  // a reply always moves on, however small its limit
)

// workTimeout is for one search or query. Only tests change it.
var workTimeout = 5 * time.Second

// Tool returns read_result, which reads the result of an earlier call in the same conversation.
func Tool() nanoagent.Tool {
	r := &reader{largeQuery: make(chan struct{}, 1)}
	tool := nanoagent.NewTool("read_result",
		"Read an earlier tool result that was shortened: a page of it, or only what search or jq selects.", r.read)
	tool.ReadOnly = true
	return previewer{tool}
}

// A previewer adds to a tool's spec the hook that makes the loop show previews.
type previewer struct{ nanoagent.Tool }

func (p previewer) Spec() nanoagent.ToolSpec {
	spec := p.Tool.Spec()
	spec.Preview = preview
	return spec
}

type arguments struct {
	ID      string `json:"id"`
	JQ      string `json:"jq,omitempty" jsonschema:"A jq program to run on JSON"`
	Search  string `json:"search,omitempty" jsonschema:"Text to find in any case"`
	Regex   bool   `json:"regex,omitempty" jsonschema:"search is an RE2 pattern"`
	Context int    `json:"context,omitempty" jsonschema:"Bytes around each match,minimum=0"`
	Offset  int    `json:"offset,omitempty" jsonschema:"Byte to start at,minimum=0"`
	Limit   int    `json:"limit,omitempty" jsonschema:"Bytes to return (default 8192),minimum=0"`
}

type reader struct {
	largeQuery chan struct{} // held by the one query that may use much memory
}

// An excerpt is a reply in two parts, because only the first can hold a stranger's words.
type excerpt struct {
	quote string // taken from the result
	note  string // what was left out, and how to go on
}

func (r *reader) read(ctx context.Context, in arguments) (string, error) {
	if in.JQ != "" && in.Search != "" {
		return "", errors.New("give jq or search, not both")
	}
	result, err := nanoagent.ResultOf(ctx, in.ID)
	if err != nil {
		return "", err
	}
	whole := text.Valid(result.Text())
	mark, markBytes := markerFor(whole)
	replyBytes := min(maxReplyBytes, nanoagent.ResultLimit(ctx)) // a longer reply would itself be previewed
	room := max(min(cmp.Or(in.Limit, defaultReplyBytes), replyBytes-noteBytes-markBytes), minQuoteBytes)

	var reply excerpt
	switch {
	case in.JQ != "":
		reply, err = r.query(ctx, whole, in.JQ, in.Offset, room)
	case in.Offset > len(whole):
		err = fmt.Errorf("offset %d is past the end: the result has %d bytes", in.Offset, len(whole))
	case in.Search != "":
		reply, err = search(ctx, whole, in, room)
	default:
		reply = page(whole, in.Offset, room)
	}
	if failure, ok := errors.AsType[*programError](err); ok {
		return "", errors.New("the jq program failed:\n" + mark(text.Short(failure.message, min(room, 500))))
	}
	switch {
	case err != nil:
		return "", err
	case reply.quote == "":
		return reply.note, nil
	case reply.note == "":
		return mark(reply.quote), nil
	}
	return mark(reply.quote) + "\n" + reply.note, nil
}

// page returns up to room bytes of whole, from the character that holds the byte at offset.
func page(whole string, offset, room int) excerpt {
	start := characterStart(whole, offset)
	quote := text.Head(whole[start:], room)
	end := start + len(quote)
	if end == len(whole) {
		return excerpt{quote, fmt.Sprintf("[Bytes %d to %d, which is the end.]", start, end)}
	}
	return excerpt{quote, fmt.Sprintf("[Bytes %d to %d of %d. Go on with offset=%[2]d.]", start, end, len(whole))}
}

// characterStart moves an offset in s back to the start of its character.
func characterStart(s string, offset int) int {
	for offset > 0 && offset < len(s) && !utf8.RuneStart(s[offset]) {
		offset--
	}
	return offset
}
