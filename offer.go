package nanoagent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nanoagent/nanoagent/internal/text"
)

func offers(tools []ToolSpec, name string) bool {
	return slices.ContainsFunc(tools, func(t ToolSpec) bool { return t.Name == name })
}

// keepToOffer faults each call of m to a tool that req, the request which the model answered,
// did not offer. The fault is stored with the call, so it holds after a pause or a crash too.
func keepToOffer(m Message, req *Request, tools *Registry) Message {
	forbidden := req.Settings.ToolChoice == "none"
	if !slices.ContainsFunc(m.Parts, func(p Part) bool {
		return p.Call != nil && (forbidden || p.Call.Via != "" || !offers(req.Tools, p.Call.Name))
	}) {
		return m
	}
	m = m.Clone()
	for _, p := range m.Parts {
		if p.Call == nil {
			continue
		}
		p.Call.Via = ""                                                                // only the loop sets it
		if via := tools.catalogWith(req.Tools, p.Call.Name); via != "" && !forbidden { // it called a tool that it had found by its own name
			p.Call.Via = via
		} else if name, ok := offeredName(req.Tools, p.Call.Name); !ok {
			p.Call.Fault = unknownTool(p.Call.Name, req.Tools).Error()
		} else if p.Call.Name = name; forbidden {
			p.Call.Fault = "not run: tools are turned off. Answer without them"
		}
	}
	return m
}

// offeredName returns the tool that a model meant by name. Servers leave debris on names,
// such as "tide\n", "functions.tide:0" or "tide<|channel|>commentary". That is dropped
// if exactly one tool fits. A name that a tool could have is never taken for another.
func offeredName(tools []ToolSpec, name string) (string, bool) {
	if validName(name) || offers(tools, name) {
		return name, offers(tools, name)
	}
	name = strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	for _, prefix := range []string{"functions.", "function.", "default_api.", "default_api:", "tools.", "call:"} {
		name = strings.Replace(name, prefix, "", 1)
	}
	words := strings.FieldsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
	found := ""
	for _, word := range words {
		if offers(tools, word) {
			if found != "" && found != word {
				return "", false
			}
			found = word
		}
	}
	// Debris starts at a mark. After a space or a dot, as in "delete all" or "files.read", the name goes on.
	before, after, _ := strings.Cut(name, found)
	before, after = strings.TrimRight(before, " "), strings.TrimLeft(after, " ")
	clean := (before == "" || strings.ContainsAny(before[len(before)-1:], "\r\n\t>]\"'`=")) &&
		(after == "" || strings.ContainsAny(after[:1], "\r\n\t<[({\"'`>") || after[0] == ':' && strings.Trim(after, ":0123456789") == "")
	return found, found != "" && clean
}

func unknownTool(name string, available []ToolSpec) error {
	var names []string
	for _, spec := range available {
		names = append(names, spec.Name)
	}
	list := text.Short(cmp.Or(strings.Join(names, ", "), "none"), 2000)
	return fmt.Errorf("unknown tool %q; available tools: %s", text.Short(name, 100), list)
}
