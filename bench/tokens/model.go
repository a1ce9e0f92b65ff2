package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A call's id begins with its purpose, by which the bill is itemized.
const (
	shortID  = "call_short_"
	longID   = "call_long_"
	searchID = "call_search_"
	readID   = "call_read_"
)

// A model follows the task's script. It is not told which library it serves: it goes by what each request shows.
type model struct {
	task *task

	// plansAhead makes it search once, at the start, for every tool that it will need.
	// Otherwise it searches for each tool when it comes to it.
	plansAhead bool

	done       int    // steps of the script
	lastCallID string // of the last of them
	hasRead    bool   // since then
	hasSought  bool   // since then
	calls      int
}

// reply returns the model's next message, and whether that is an extra step, which the script does not have.
func (m *model) reply(r *request) (reply message, extra bool, err error) {
	if m.done > 0 {
		last, shown := m.task.steps[m.done-1], r.resultOf(m.lastCallID)
		if last.fact == nil && shown != last.result {
			return message{}, false, fmt.Errorf("the result of step %d is %.200q", m.done, shown)
		}
		if last.fact != nil && !m.hasRead && r.find(last.fact) == "" {
			if read, ok := readCall(r, m.lastCallID, last.fact.key); ok {
				m.hasRead = true
				return m.call(readID, read), true, nil
			}
		}
	}
	if m.done == len(m.task.steps) {
		return m.answer(r), false, nil
	}

	next := m.task.steps[m.done]
	call, ok := stepCall(r, next)
	if !ok {
		search := searchCalls(r, m.wanted(r))
		if m.hasSought || search == nil {
			return message{}, false, fmt.Errorf("the model cannot find the spec of %s", next.tool)
		}
		m.hasSought = true
		return m.call(searchID, search...), true, nil
	}
	purpose := shortID
	if next.fact != nil {
		purpose = longID
	}
	reply = m.call(purpose, call)
	m.done, m.lastCallID, m.hasRead, m.hasSought = m.done+1, reply.ToolCalls[0].ID, false, false
	return reply, false, nil
}

func (m *model) call(purpose string, functions ...function) message {
	reply := message{Role: "assistant"}
	for _, f := range functions {
		m.calls++
		reply.ToolCalls = append(reply.ToolCalls, toolCall{fmt.Sprintf("%s%03d", purpose, m.calls), "function", f})
	}
	return reply
}

// answer states the facts that the last request shows.
func (m *model) answer(r *request) message {
	var lines []string
	for _, s := range m.task.steps {
		if s.fact != nil {
			lines = append(lines, s.fact.key+": "+cmp.Or(r.find(s.fact), "not found"))
		}
	}
	return message{Role: "assistant", Content: content(strings.Join(lines, "\n"))}
}

// wanted returns a step for each tool that the model should search for now.
func (m *model) wanted(r *request) []step {
	ahead := m.task.steps[m.done:]
	if !m.plansAhead {
		return ahead[:1]
	}
	var steps []step
	for _, s := range ahead {
		if _, known := stepCall(r, s); !known && !slices.ContainsFunc(steps, func(other step) bool { return other.tool == s.tool }) {
			steps = append(steps, s)
		}
	}
	return steps
}

// stepCall returns a step's call, if the request shows its tool's spec.
func stepCall(r *request, s step) (function, bool) {
	switch {
	case r.offers(s.tool):
		return function{s.tool, string(s.args)}, true
	case r.offers("use_tool") && r.hasSearchResultWith(s.tool):
		return function{"use_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, s.tool, s.args)}, true
	}
	return function{}, false
}

// searchCalls returns the calls that find the steps' tools, or nil if the request offers no search.
func searchCalls(r *request, steps []step) []function {
	var names []string
	var byWords []function
	for _, s := range steps {
		names = append(names, s.tool)
		byWords = append(byWords, function{"search_tools", fmt.Sprintf(`{"query":%q}`, s.query)})
	}
	switch {
	case r.offers("tool_search"): // eino's prompt lists every name, and selecting by name loads nothing needless
		return []function{{"tool_search", fmt.Sprintf(`{"query":"select:%s"}`, strings.Join(names, ","))}}
	case r.offers("search_tools"):
		return byWords
	}
	return nil
}

var savedPath = regexp.MustCompile(`Full output saved to: (\S+)`)

// readCall returns the call that searches a stored result for key, if the request offers one.
func readCall(r *request, callID, key string) (function, bool) {
	shown := r.resultOf(callID)
	if path := savedPath.FindStringSubmatch(shown); path != nil && r.offers("grep") {
		return function{"grep", fmt.Sprintf(`{"path":%q,"pattern":%q,"output_mode":"content"}`, path[1], key)}, true
	}
	if strings.Contains(shown, callID) && r.offers("read_result") {
		return function{"read_result", fmt.Sprintf(`{"id":%q,"search":%q}`, callID, key)}, true
	}
	return function{}, false
}
