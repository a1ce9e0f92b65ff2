package openai

import (
	"strings"

	"github.com/nanoagent/nanoagent/internal/codec"
)

// A callDelta is an entry of tool_calls. It points into its chunk.
type callDelta struct{ index, id, name, args, extra codec.Value }

func readCall(s *codec.Scanner) (c callDelta) {
	for name := range s.Object {
		switch string(name) {
		case "index":
			c.index = s.Raw()
		case "id":
			c.id = s.Raw()
		case "extra_content":
			if s.Is('{') {
				c.extra = s.Raw()
			}
		case "function":
			for name := range s.Object {
				if string(name) == "name" {
					c.name = s.Raw()
				} else if string(name) == "arguments" {
					c.args = s.Raw()
				}
			}
		}
	}
	return c
}

// A fragment is a run of neighbouring deltas that plainly belong together.
type fragment struct {
	index, id   string // empty if missing
	name, extra string
	args        strings.Builder
}

// fragments collects a reply's calls as they come. They are put together only at the
// end, because what a fragment means can depend on those after it.
type fragments []*fragment

// add takes a delta of a stream, or else a whole call. It returns the fragment
// that the delta went to, or nil if it was empty, and the arguments that it brought.
func (fs *fragments) add(r *codec.Reply, d *callDelta, streamed bool) (f *fragment, piece string) {
	id, name := d.id.Text(), d.name.Text()
	if id == "" && name == "" && d.extra == nil && (!d.args.Present() || string(d.args) == `""`) {
		return nil, ""
	}
	if !d.index.Present() {
		d.index = nil
	}
	if len(*fs) > 0 && streamed {
		f = (*fs)[len(*fs)-1]
	}
	if f != nil && f.args.Len() == 0 && f.name == name && f.id == id && f.index == string(d.index) {
		name = "" // a repeat of the call's start is no progress
	}
	if f == nil || name != "" || d.opensObject() || f.index != string(d.index) || f.id != id {
		next := &fragment{index: string(d.index), id: id, name: name}
		if r.Keep(len(d.index) + len(id) + len(name)); f != nil {
			r.Continue(&f.args, &next.args)
		}
		f, *fs = next, append(*fs, next)
	}
	if d.extra != nil {
		r.Keep(len(d.extra))
		f.extra = string(d.extra)
	}
	return f, r.AddArgs(&f.args, d.args)
}

// opensObject reports whether the arguments start with a brace, and so may start afresh.
func (d *callDelta) opensObject() bool {
	return len(d.args) > 1 && (d.args[0] == '{' || d.args[1] == '{')
}
