package main

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func decode(t *testing.T, body string) *request {
	t.Helper()
	var r request
	if err := json.Unmarshal([]byte(body), &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

func TestBillDiscountsOnlyTheRepeatedPrefix(t *testing.T) {
	// As a prompt, a tool is 7 bytes, the question 9 and the reply 13.
	const (
		toolA    = `{"function":{"name":"a","description":"d","parameters":{}}}`
		toolB    = `{"function":{"name":"b","description":"d","parameters":{}}}`
		question = `{"role":"user","content":"a<b"}`
		escaped  = `{"role":"user","content":[{"type":"text","text":"a\u003cb"}]}`
		reply    = `{"role":"assistant","content":"no"}`
	)
	var b bill
	for _, step := range []struct {
		name, body string
		extra      bool
		want       float64
	}{
		{"the first request", `{"tools":[` + toolA + `],"messages":[` + question + `]}`, false, 16},
		{"one more message, in another encoding", `{"messages":[` + escaped + `,` + reply + `],"tools":[` + toolA + `]}`, true, 1.6 + 13},
		{"one more tool", `{"tools":[` + toolA + `,` + toolB + `],"messages":[` + question + `,` + reply + `]}`, false, 0.7 + 7 + 22},
	} {
		before := b.total()
		b.add(decode(t, step.body), step.extra)
		if got := b.total() - before; math.Abs(got-step.want) > 1e-9 {
			t.Errorf("%s is billed %v, want %v", step.name, got, step.want)
		}
	}
	if want := 16 * 0.9; math.Abs(b.extraDiscount-want) > 1e-9 {
		t.Errorf("the extra step's discount is %v, want %v", b.extraDiscount, want)
	}
}

func TestModelCallsOnlyToolsWhoseSpecItHasSeen(t *testing.T) {
	task := newTask()
	first := task.steps[0].tool
	tools := decode(t, `{"tools":[{"function":{"name":"search_tools"}},{"function":{"name":"use_tool"}}]}`).Tools
	for found, wantCall := range map[string]bool{
		`[]`:                         false,
		`[{"name":"` + first + `"}]`: false,
		`[{"name":"` + first + `","schema":{"properties":{"since":{"type":"string"}}}}]`: true,
	} {
		m, r := model{task: task}, &request{Tools: tools}
		search, extra, err := m.reply(r)
		if err != nil || !extra {
			t.Fatalf("the first reply is %v, %v; want a search", search, err)
		}
		r.Messages = []message{search, {Role: "tool", ToolCallID: search.ToolCalls[0].ID, Content: content(found)}}
		if reply, _, err := m.reply(r); (err == nil) != wantCall {
			t.Errorf("after finding %s, the reply is %v, %v", found, reply, err)
		}
	}
}

func TestAnswerHoldsOnlyFactsThatWereShown(t *testing.T) {
	task := newTask()
	m := model{task: task}
	r := &request{Messages: []message{{Content: userPrompt}, {Content: content(task.steps[14].result)}}}
	if got := strings.Join(task.missingFacts(string(m.answer(r).Content)), " "); got != "REQ-7731 SHP-7731" {
		t.Errorf("with only the payments shown, the answer lacks %q", got)
	}
}

func TestTaskHasTheDocumentedSize(t *testing.T) {
	task := newTask()
	names, used, longResults := map[string]bool{}, map[string]bool{}, 0
	for _, spec := range task.tools {
		names[spec.name] = true
	}
	for _, s := range task.steps {
		used[s.tool] = true
		if len(s.result) >= 1e6 {
			longResults++
		}
	}
	if got, want := [4]int{len(names), len(used), len(task.steps) + 1, longResults}, [4]int{300, 12, 30, 3}; got != want {
		t.Errorf("tools, tools used, steps and long results are %v, want %v", got, want)
	}
}
