package nanoagent

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// findCall returns the tool that a call goes to, or nil. While the call waited,
// its tool may have moved into a catalogue or out of one.
func (r *Registry) findCall(call ToolCall) *entry {
	if call.Via != "" {
		if e := r.findVia(call.Via, call.Name); e != nil {
			return e
		}
	}
	return r.findAnywhere(call.Name)
}

// findAnywhere returns the named tool of r or of one of its catalogues, or nil.
func (r *Registry) findAnywhere(name string) *entry {
	if e := r.find(name); e != nil {
		return e
	}
	return r.findVia(r.catalogWith(r.sharedSpecs(), name), name)
}

func (r *Registry) findVia(via, name string) *entry {
	if e := r.find(via); e != nil {
		return e.catalog.find(name)
	}
	return nil
}

// catalogWith returns the offered tool whose catalogue holds a tool that is not offered itself, or "".
func (r *Registry) catalogWith(offered []ToolSpec, name string) string {
	if r.find(name) != nil { // if it is not among those offered, the host has hidden it
		return ""
	}
	for _, spec := range offered {
		if e := r.find(spec.Name); e != nil && e.catalog.find(name) != nil {
			return spec.Name
		}
	}
	return ""
}

// resolveCatalogCalls turns each call of a normalized reply that names a tool of a catalogue into a call of that tool.
func resolveCatalogCalls(m Message, tools *Registry) {
	for _, p := range m.Parts {
		call := p.Call
		if call == nil || call.Fault != "" || call.Via != "" {
			continue
		}
		via := tools.find(call.Name)
		if via == nil || via.catalog == nil {
			continue
		}
		var named struct {
			Name      string
			Arguments json.RawMessage
		}
		var members map[string]json.RawMessage
		_, _ = jsonx.Unmarshal(call.Args, &named), jsonx.Unmarshal(call.Args, &members) // a name of the wrong type is no tool's
		delete(members, "name")
		delete(members, "arguments")
		switch {
		case via.catalog.find(named.Name) == nil:
			call.Fault = fmt.Sprintf("unknown tool %q; search for the tool, and use its exact name", text.Short(named.Name, 100))
		case len(members) > 0: // or the tool would run without them
			call.Fault = fmt.Sprintf(`not run: %s takes only "name" and "arguments". Put all of the tool's arguments inside "arguments"`, call.Name)
		default:
			call.Via, call.Name, call.Args = call.Name, named.Name, named.Arguments
			normalizeArgs(call)
		}
	}
}

// asMade returns a call in the form that the model gave it, through Via.
func (c ToolCall) asMade() ToolCall {
	if c.Via != "" {
		c.Args = slices.Concat(jsonx.AppendString([]byte(`{"name":`), c.Name), []byte(`,"arguments":`), c.Args, []byte("}"))
		c.Name, c.Via = c.Via, ""
	}
	return c
}
