package nanoagent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// Past either of these, the files that the model has already seen are left out.
	maxContextFiles     = 20
	maxContextFileBytes = 16 << 20

	maxMessageFiles = 1000

	oldFile = "it was shown earlier"
)

// replaceParts returns msgs with each part of msgs[from:to] swapped for what swap returns,
// unless that is nil. A part without a kind is left out. It returns nil if nothing changed.
func replaceParts(msgs []Message, from, to int, swap func(Role, Part) *Part) (out []Message) {
	for i := from; i < to; i++ {
		var parts []Part
		for j, p := range msgs[i].Parts {
			if p := swap(msgs[i].Role, p); p != nil {
				if parts == nil {
					parts = slices.Clone(msgs[i].Parts)
				}
				parts[j] = *p
			}
		}
		if parts == nil {
			continue
		}
		if out == nil {
			out = slices.Clone(msgs)
		}
		out[i].Parts = slices.DeleteFunc(parts, func(p Part) bool { return p.Kind == "" })
	}
	return out
}

// withoutSignatures returns msgs with no signed reasoning and no signature, or nil if there is none.
func withoutSignatures(msgs []Message) []Message {
	return replaceParts(msgs, 0, len(msgs), func(_ Role, p Part) *Part {
		if p.Signature == "" {
			return nil
		}
		if p.Signature = ""; p.Kind == PartReasoning || p.Call == nil && text.Blank(p.Text) {
			return &Part{}
		}
		return &p
	})
}

func noteForFile(p Part, why string) *Part {
	if p.Kind != PartFile {
		return nil
	}
	kind, _, _ := strings.Cut(strings.TrimPrefix(p.MediaType, "application/"), "/")
	return new(Text(fmt.Sprintf("[An attached %s is left out here: %s.]", kind, why)))
}

// omitFiles returns msgs with a note in place of each file in msgs[from:to], or nil if there is none.
func omitFiles(msgs []Message, from, to int, why string) []Message {
	return replaceParts(msgs, from, to, func(_ Role, p Part) *Part { return noteForFile(p, why) })
}

// omitBulk returns msgs with, from the given one on, no long arguments and no files in results, or nil if there are none.
func omitBulk(msgs []Message, from int) []Message {
	return replaceParts(msgs, from, len(msgs), func(role Role, p Part) *Part {
		if role == RoleTool {
			return noteForFile(p, couldNotTake)
		}
		if p.Call == nil || len(p.Call.Args) <= 1000 {
			return nil
		}
		return withoutArgs(p)
	})
}

func withoutArgs(p Part) *Part {
	p.Call = new(*p.Call)
	p.Call.Args, p.Call.RawArgs = []byte(`{"note":"The arguments were given, and are left out here."}`), ""
	return &p
}

func countFiles(parts []Part) (n int) {
	for i := range parts {
		if parts[i].Kind == PartFile {
			n++
		}
	}
	return n
}

// withFewerFiles keeps the first maxMessageFiles files of a tool's result, and says so if there were more.
func withFewerFiles(parts []Part) []Part {
	files := countFiles(parts)
	if files <= maxMessageFiles {
		return parts
	}
	seen := 0
	parts = slices.DeleteFunc(slices.Clone(parts), func(p Part) bool {
		if p.Kind == PartFile {
			seen++
		}
		return p.Kind == PartFile && seen > maxMessageFiles
	})
	return append(parts, Text(fmt.Sprintf("[Only the first %d of %d files are shown.]", maxMessageFiles, files)))
}

// clipped keeps the files of parts, and at most limit bytes of their text.
func clipped(parts []Part, limit int) []Part {
	if whole := (Output{Parts: parts}).Text(); len(whole) > limit {
		return withText(parts, text.Clip(whole, limit))
	}
	return parts
}

// withText returns the files of parts, after s in place of all their text.
func withText(parts []Part, s string) []Part {
	files := slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return p.Kind != PartFile })
	return append([]Part{Text(s)}, files...)
}

func (r *run) dropOldFiles() {
	var files, size, keepFrom int
	for i, m := range slices.Backward(r.state.Context) {
		for _, p := range m.Parts {
			if p.Kind == PartFile {
				files, size = files+1, size+len(p.Data)
			}
		}
		if files <= maxContextFiles/4 && size <= maxContextFileBytes/4 {
			keepFrom = i
		} else if keepFrom == 0 {
			keepFrom = len(r.state.Context)
		}
	}
	if files <= maxContextFiles && size <= maxContextFileBytes {
		return
	}
	if msgs := omitFiles(r.state.Context, 0, min(keepFrom, afterLastReply(r.state.Context)), oldFile); msgs != nil {
		r.record(Record{Checkpoint: new(r.withContext(msgs))})
	}
}
