package openai

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
)

// A server says which call a fragment belongs to by an index and an id. Either may be
// missing, the same for all calls, or different in each fragment. So the fragments are grouped
// in each way that a server could mean, and a grouping counts if it gives each call one name
// and one JSON object. If those that count disagree, the reply fails and no call runs.

// A call is a group of fragments.
type call struct {
	index, id, name, extra string
	pieces                 []string
	mixed                  bool // its fragments name different tools

	args  string // what the pieces come to
	valid bool   // args is one JSON object
}

func (c *call) add(f *fragment, offered []nanoagent.ToolSpec) {
	c.index, c.id = cmp.Or(c.index, f.index), cmp.Or(c.id, f.id)
	if f.extra != "" {
		c.extra = f.extra
	}
	if f.name != "" && f.name != c.name {
		c.mixed = c.mixed || c.name != "" && !c.nameGoesOn(f, offered)
		if !c.mixed {
			c.name += f.name
		}
	}
	if f.args.Len() > 0 {
		c.pieces = append(c.pieces, f.args.String())
	}
}

// nameGoesOn reports whether f brings the next piece of the call's name.
func (c *call) nameGoesOn(f *fragment, offered []nanoagent.ToolSpec) bool {
	return len(c.pieces) == 0 && (f.id == "" || f.id == c.id) &&
		slices.ContainsFunc(offered, func(t nanoagent.ToolSpec) bool { return strings.HasPrefix(t.Name, c.name+f.name) })
}

func (c *call) same(other *call) bool { return c.name == other.name && c.args == other.args }

// A grouping is one reading of a reply's calls.
type grouping []*call

// finish joins each call's arguments. It returns nil unless every call has one name.
func (g grouping) finish() grouping {
	g = slices.DeleteFunc(g, func(c *call) bool { return c.name == "" && len(c.pieces) == 0 })
	for _, c := range g {
		if c.name == "" || c.mixed {
			return nil
		}
		c.args, c.valid = codec.JoinArguments(c.pieces)
	}
	return g
}

func (g grouping) valid() bool {
	return len(g) > 0 && !slices.ContainsFunc(g, func(c *call) bool { return !c.valid })
}

// agrees reports whether the two have the same calls, apart from repeats. A call that
// comes twice under two labels is two calls, though the other label makes it look like an echo.
func (g grouping) agrees(other grouping) bool {
	return slices.EqualFunc(slices.CompactFunc(slices.Clone(g), (*call).same), slices.CompactFunc(slices.Clone(other), (*call).same), (*call).same)
}

// assemble puts a stream's fragments together into calls.
func (fs fragments) assemble(offered []nanoagent.ToolSpec) (grouping, error) {
	index, id := func(f *fragment) string { return f.index }, func(f *fragment) string { return f.id }
	readings := []grouping{fs.groupBy(index, id, offered), fs.groupBy(id, index, offered)}
	if !slices.ContainsFunc(readings, grouping.valid) {
		readings = append(readings, fs.groupInOrder(offered))
	}
	// Where no reading is valid the model wrote broken arguments, which the loop repairs or tells it of.
	anyValid := slices.ContainsFunc(readings, grouping.valid)
	var best grouping
	for _, g := range readings {
		switch {
		case len(g) == 0 || anyValid && !g.valid():
		case best != nil && !g.agrees(best):
			return nil, badFragments("they have more than one reading")
		case len(g) > len(best):
			best = g
		}
	}
	if best == nil || !anyValid && len(best) > 1 && len(readings[0])+len(readings[1]) == 0 {
		return nil, badFragments("some belong to no call")
	}
	if best.mayBeSplit() {
		return nil, badFragments("a name came without arguments, and then again with some")
	}
	return best, nil
}

// mayBeSplit reports whether a call without arguments may be only the start of the next,
// to the same tool. It is believed only if the indexes count the calls, as the protocol says.
func (g grouping) mayBeSplit() bool {
	for i := 1; i < len(g); i++ {
		c, next := g[i-1], g[i]
		counted := c.index == strconv.Itoa(i-1) && next.index == strconv.Itoa(i)
		if c.name == next.name && len(c.pieces) == 0 && next.args != "{}" && !counted {
			return true
		}
	}
	return false
}

func badFragments(why string) error {
	return &nanoagent.ProviderError{Kind: nanoagent.ErrBadCall, Message: "the fragments of its calls cannot be put together: " + why}
}

// groupBy makes a call of the fragments that share a label. One that lacks it goes with the
// last that shared its other label, or else with the one before. It returns nil if none has the label.
func (fs fragments) groupBy(label, other func(*fragment) string, offered []nanoagent.ToolSpec) grouping {
	var g grouping
	var c *call
	byLabel, byOther := map[string]*call{}, map[string]*call{}
	for _, f := range fs {
		switch own := label(f); {
		case own == "" && byOther[other(f)] != nil:
			c = byOther[other(f)]
		case byLabel[own] != nil:
			c = byLabel[own]
		case c == nil || own != "" && len(byLabel) > 0:
			c = new(call)
			g = append(g, c)
		}
		if own := label(f); own != "" {
			byLabel[own] = c
		}
		if other(f) != "" {
			byOther[other(f)] = c
		}
		c.add(f, offered)
	}
	if len(byLabel) == 0 {
		return nil
	}
	return g.finish()
}

// groupInOrder ignores the labels. A call begins with another tool's name, or with
// the same name after whole arguments, unless those same arguments follow.
func (fs fragments) groupInOrder(offered []nanoagent.ToolSpec) grouping {
	var g grouping
	var c *call
	var brackets bracketCounter
	for _, f := range fs {
		if c == nil || f.name != "" && c.name != "" && (f.name != c.name && !c.nameGoesOn(f, offered) || brackets.whole() && !c.repeatedBy(f)) {
			c, brackets = new(call), bracketCounter{}
			g = append(g, c)
		}
		c.add(f, offered)
		brackets.add(f.args.String())
	}
	return g.finish()
}

func (c *call) repeatedBy(f *fragment) bool {
	sofar, _ := codec.JoinArguments(c.pieces)
	again, _ := codec.JoinArguments([]string{f.args.String()})
	c.pieces = []string{sofar} // so that many repeats cost no more than one each
	return again == sofar
}

// A bracketCounter follows JSON as it grows, so that no fragment is read twice.
type bracketCounter struct {
	depth             int
	inString, escaped bool
	hasMember         bool // so it is more than a placeholder
}

func (b *bracketCounter) whole() bool { return b.hasMember && b.depth == 0 && !b.inString }

func (b *bracketCounter) add(s string) {
	for _, c := range []byte(s) {
		switch {
		case b.escaped:
			b.escaped = false
		case b.inString:
			b.escaped, b.inString = c == '\\', c != '"'
		case c == '"':
			b.inString, b.hasMember = true, true
		case c == '{':
			b.depth++
		case c == '}':
			b.depth--
		}
	}
}
