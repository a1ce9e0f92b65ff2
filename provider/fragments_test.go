package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// A fragment is an entry of tool_calls. An index below 0 and an empty id or name are left out.
type fragment struct {
	index          int
	id, name, args string
}

func (f fragment) event() string {
	entry := map[string]any{"function": map[string]string{"name": f.name, "arguments": f.args}}
	if f.index >= 0 {
		entry["index"] = f.index
	}
	if f.id != "" {
		entry["id"] = f.id
	}
	data, _ := json.Marshal(entry)
	return `data: {"choices":[{"delta":{"tool_calls":[` + string(data) + "]}}]}\n\n"
}

// runFragments streams one reply to an agent, and returns the calls that ran.
func runFragments(t *testing.T, fragments []fragment) (ran []string, err error) {
	server := new(stub)
	for _, f := range fragments {
		server.reply += f.event()
	}
	server.reply += sse(finish("tool_calls"), done)
	tools := nanoagent.NewRegistry()
	for _, name := range []string{"purge", "get_tide"} {
		if err := tools.Register(nanoagent.NewRawTool(name, "", []byte(`{"type":"object"}`), func(_ context.Context, args json.RawMessage) (string, error) {
			ran = append(ran, name+string(args))
			return "", nil
		})); err != nil {
			t.Fatal(err)
		}
	}
	agent := &nanoagent.Agent{Provider: server.provider(t, "custom/m", provider.Options{}), Tools: tools, Limits: nanoagent.Limits{Iterations: 1, Retries: -1}}
	for _, err = range agent.Stream(t.Context(), hello()) {
	}
	if errors.Is(err, nanoagent.ErrIterationLimit) {
		err = nil
	}
	return ran, err
}

func TestFragmentsOfCalls(t *testing.T) {
	const thumbs = `{"only":"thumbs"}`
	for name, c := range map[string]struct {
		fragments []fragment
		want      string // "" if nothing runs
	}{
		"the id changes":         {[]fragment{{0, "a", "purge", ""}, {0, "b", "", `{"only":`}, {0, "b", "", `"thumbs"}`}}, "purge" + thumbs},
		"id and index change":    {[]fragment{{0, "a", "purge", ""}, {1, "b", "", `{"only":`}, {2, "c", "", `"thumbs"}`}}, "purge" + thumbs},
		"a placeholder":          {[]fragment{{0, "a", "purge", "{}"}, {0, "", "", `{"only":`}, {0, "", "", `"thumbs"}`}}, "purge" + thumbs},
		"null as a placeholder":  {[]fragment{{0, "a", "purge", "null"}, {0, "", "", thumbs}}, "purge" + thumbs},
		"a placeholder after":    {[]fragment{{0, "a", "purge", thumbs}, {0, "", "", "{}"}}, "purge" + thumbs},
		"repeated at the end":    {[]fragment{{0, "a", "purge", `{"only": `}, {0, "", "", `"thumbs"}`}, {0, "a", "purge", thumbs}}, "purge" + thumbs},
		"doubled in one string":  {[]fragment{{0, "a", "purge", thumbs + thumbs}}, "purge" + thumbs},
		"all so far, each time":  {[]fragment{{0, "a", "purge", `{"only":`}, {0, "", "", `{"only":"th`}, {0, "", "", thumbs}}, "purge" + thumbs},
		"nested like its parent": {[]fragment{{0, "a", "purge", `{"a":`}, {0, "", "", `{"a":1}`}, {0, "", "", `}`}}, `purge{"a":{"a":1}}`},
		"overlaps stay":          {[]fragment{{0, "a", "purge", `{"a":"l`}, {0, "", "", "l"}, {0, "", "", `l"}`}}, `purge{"a":"lll"}`},
		"no ids, one index":      {[]fragment{{0, "", "purge", `{"a":1}`}, {0, "", "purge", `{"a":2}`}}, `purge{"a":1} purge{"a":2}`},
		"a late name":            {[]fragment{{0, "a", "get_tide", ""}, {1, "b", "", thumbs}, {1, "", "purge", ""}}, "get_tide{} purge" + thumbs},
		"the id, then the name":  {[]fragment{{0, "a", "", ""}, {0, "", "purge", ""}, {0, "", "", thumbs}}, "purge" + thumbs},
		"a name in pieces":       {[]fragment{{0, "a", "get_", ""}, {0, "", "tide", "{}"}}, "get_tide{}"},
		"two names, no labels":   {[]fragment{{-1, "", "get_tide", ""}, {-1, "", "purge", thumbs}}, "get_tide{} purge" + thumbs},
		"names and new ids":      {[]fragment{{0, "a", "purge", ""}, {0, "b", "purge", `{"only":`}, {0, "c", "purge", `"thumbs"}`}}, "purge" + thumbs},

		"one call or two":        {[]fragment{{0, "a", "purge", ""}, {0, "b", "purge", thumbs}}, ""},
		"two different objects":  {[]fragment{{0, "a", "purge", `{"a":1}{"a":2}`}}, ""},
		"arguments for nobody":   {[]fragment{{0, "a", "get_tide", `{"a":1}`}, {1, "b", "purge", `{"a":2}`}, {2, "c", "", thumbs}}, ""},
		"labels that contradict": {[]fragment{{0, "a", "get_tide", ""}, {1, "b", "purge", ""}, {0, "b", "", thumbs}}, ""},
	} {
		if ran, err := runFragments(t, c.fragments); strings.Join(ran, " ") != c.want {
			t.Errorf("%s: ran %q (%v), want %q", name, ran, err, c.want)
		}
	}
}

// A dialect is one server's way of sending calls.
type dialect struct {
	index, id                        string
	repeatsName, placeholder, echoes bool
	cumulative, interleaves          bool
}

func randomDialect(r *rand.Rand) dialect {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	d := dialect{
		index: pick("right", "right", "missing", "zero", "changing"), id: pick("first", "first", "each", "missing", "same", "changing"),
		repeatsName: r.IntN(4) == 0,
	}
	if d.repeatsName && (d.index == "changing" || d.id == "changing") {
		return d // a repeat with a name and a new label is byte for byte a second call
	}
	switch r.IntN(6) {
	case 0:
		d.placeholder = true
	case 1:
		d.echoes = true
	case 2:
		d.cumulative = true
	case 3:
		d.interleaves = d.index == "right" || d.id == "each"
	}
	return d
}

// trusty reports whether the dialect tells calls apart, so that none may be lost.
func (d dialect) trusty() bool { return d.index == "right" && d.id != "changing" && d.id != "same" }

func (d dialect) send(r *rand.Rand, names, args []string) (all []fragment) {
	var queues [][]fragment
	for n := range names {
		pieces := []string{""}
		if d.placeholder {
			pieces[0] = "{}"
		}
		for at := 0; at < len(args[n]); {
			from := at
			if at = min(at+1+r.IntN(12), len(args[n])); d.cumulative {
				from = 0
			}
			pieces = append(pieces, args[n][from:at])
		}
		if d.echoes {
			pieces = append(pieces, args[n])
		}
		// A bare name at index 0, and that name with whole arguments at index 1, are byte for byte two calls.
		twoCalls := len(pieces) == 2 && d.index == "changing" && d.repeatsName
		if len(pieces) > 1 && pieces[0] == "" && (twoCalls || r.IntN(2) == 0) {
			pieces = pieces[1:]
		}
		var queue []fragment
		for i, piece := range pieces {
			serial := 100*n + i
			f := fragment{args: piece, index: map[string]int{"right": n, "missing": -1, "zero": 0, "changing": serial}[d.index]}
			f.id = map[string]string{"each": fmt.Sprint("c", n), "same": "c", "changing": fmt.Sprint("c", serial)}[d.id]
			if i == 0 && d.id == "first" {
				f.id = fmt.Sprint("c", n)
			}
			if i == 0 || d.repeatsName {
				f.name = names[n]
			}
			queue = append(queue, f)
		}
		queues = append(queues, queue)
	}
	for begun := 0; len(queues) > 0; {
		n := 0
		if d.interleaves {
			n = r.IntN(min(begun+1, len(queues))) // calls begin in order
		}
		all, queues[n], begun = append(all, queues[n][0]), queues[n][1:], max(begun, n+1)
		if len(queues[n]) == 0 {
			queues, begun = slices.Delete(queues, n, n+1), begun-1
		}
	}
	return all
}

func TestEachStreamedCallRunsOnItsArgumentsOrNothingRuns(t *testing.T) {
	shapes := []string{`{"n":%d}`, `{"a":{"a":{"a":%d}}}`, `{"text":"}{\"%d\\","list":[{},[]]}`, `{"only":"thumbs and more thumbs","n":%d}`}
	const seeds = 2000
	refused := 0
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 7))
		d := randomDialect(r)
		var names, args, want []string
		for n := range 1 + r.IntN(3) {
			name, object := []string{"purge", "get_tide"}[r.IntN(2)], fmt.Sprintf(shapes[r.IntN(len(shapes))], n)
			sent := object
			// Without labels, a call with no arguments cannot be told from the start of the next to the same tool.
			if r.IntN(5) == 0 && d.trusty() {
				object, sent = "{}", []string{"", "{}"}[r.IntN(2)]
			}
			names, args, want = append(names, name), append(args, sent), append(want, name+object)
		}
		fragments := d.send(r, names, args)
		ran, err := runFragments(t, fragments)
		if len(ran) == 0 && !d.trusty() {
			refused++
		} else if !slices.Equal(ran, want) {
			t.Fatalf("seed %d, %+v: ran %q (%v), want %q\n%v", seed, d, ran, err, want, fragments)
		}
	}
	if t.Logf("%d of %d replies ran nothing", refused, seeds); refused > seeds/10 {
		t.Error("that is too many")
	}
}
