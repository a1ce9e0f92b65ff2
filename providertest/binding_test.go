package providertest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/providertest"
)

// A claudeChat is a conversation in raw JSON, so that these tests depend on no provider.
type claudeChat struct {
	t       *testing.T
	url     string
	model   string
	extra   string   // members of the request, each with its comma
	header  []string // names and values
	replies [][]json.RawMessage
}

const (
	toolA = `{"name":"a","description":"A.","input_schema":{"type":"object","properties":{}}}`
	toolB = `{"name":"b","input_schema":{"type":"object","properties":{}}}`
)

// newClaudeChat has four turns, each answered with a thinking block and a text. The third block is redacted.
func newClaudeChat(t *testing.T, tb providertest.TB, model string) (*claudeChat, *providertest.Server) {
	server := providertest.NewServerFunc(tb, func(ctx context.Context, req *request) (*response, error) {
		thought := fmt.Sprint("Thought ", len(req.Messages))
		if len(req.Messages) == 5 {
			thought = ""
		}
		return providertest.Together(providertest.Think(thought), providertest.Reply("Answer."))(ctx, req)
	})
	t.Cleanup(server.Close)
	c := &claudeChat{t: t, url: server.URL, model: model}
	for _, kept := range [][]int{{}, {0}, {0, 1}, {0, 1, 2}} {
		c.goOn(c.body(kept...))
	}
	return c, server
}

// body is the next request, with the thinking of only these replies.
func (c *claudeChat) body(kept ...int) string {
	var messages strings.Builder
	for i, blocks := range c.replies {
		if !slices.Contains(kept, i) {
			blocks = blocks[1:]
		}
		content, _ := json.Marshal(blocks)
		fmt.Fprintf(&messages, `{"role":"user","content":"Question %d"},{"role":"assistant","content":%s},`, i, content)
	}
	return fmt.Sprintf(`{%s"model":%q,"max_tokens":100,"system":"Be brief.","tools":[%s,%s],"messages":[%s{"role":"user","content":"Question %d"}]}`,
		c.extra, c.model, toolA, toolB, &messages, len(c.replies))
}

func (c *claudeChat) send(body string) (status int, reply string) {
	return post(c.t, http.DefaultClient, c.url+"/v1/messages", body, append([]string{"Anthropic-Version", "2023-06-01"}, c.header...)...)
}

// goOn sends body and keeps the reply.
func (c *claudeChat) goOn(body string) {
	c.t.Helper()
	var reply struct{ Content []json.RawMessage }
	if status, raw := c.send(body); status != http.StatusOK || json.Unmarshal([]byte(raw), &reply) != nil {
		c.t.Fatal(status, raw)
	}
	c.replies = append(c.replies, reply.Content)
}

// expect checks that body gets a 400 that says all of want, or is accepted if there is none.
func (c *claudeChat) expect(body string, want ...string) {
	c.t.Helper()
	status, reply := c.send(body)
	if len(want) == 0 && status != http.StatusOK || len(want) > 0 && status != http.StatusBadRequest {
		c.t.Errorf("got %d %s for\n%s", status, reply, body)
	}
	contains(c.t, reply, want...)
}

const boundElsewhere = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."

func TestThinkingIsBoundToItsPrefix(t *testing.T) {
	for model, binds := range map[string]bool{
		"claude-sonnet-5-5": true, "claude-haiku-5-5": true, "us.anthropic.claude-opus-5-5": true, "claude-fable-5-1": true,
		"claude-fable-5": false, "claude-opus-5": false, "claude-sonnet-4-5": false,
	} {
		t.Run(model, func(t *testing.T) {
			c, _ := newClaudeChat(t, nil, model)
			for _, edit := range []struct{ old, new, block, why string }{
				{"Be brief.", "Be kind.", "messages.1.content.0", "The `system` prompt differs"},
				{`"A."`, `"Another."`, "messages.1.content.0", "The `tools` list differs"},
				{"," + toolB, "", "messages.1.content.0", "The `tools` list differs"},
				{"Question 1", "Question one", "messages.3.content.0", "Content before this block differs"},
				{"Question 2", "Question two", "messages.5.content.0", "Content before this block differs"},
				{"Answer.", "Reply.", "messages.3.content.0", "Content before this block differs"},

				{old: "Question 4", new: "The last question"},
				{old: toolA + "," + toolB, new: toolB + "," + toolA},
				{old: `"type":"object","properties":{}`, new: `"properties": {}, "type": "object"`},
				{old: `"Question 0"`, new: `[{"type":"text","text":" Question 0\n","cache_control":{"type":"ephemeral"}}]`},
				{old: `"max_tokens":100`, new: `"max_tokens":200,"tool_choice":{"type":"none"}`},
			} {
				body := strings.Replace(c.body(0, 1, 2, 3), edit.old, edit.new, 1)
				if binds && edit.why != "" {
					c.expect(body, edit.block+": "+boundElsewhere, edit.why)
				} else {
					c.expect(body)
				}
				c.expect(strings.Replace(c.body(), edit.old, edit.new, 1))
			}
		})
	}
}

func TestThinkingMustBeAnUnbrokenRun(t *testing.T) {
	c, _ := newClaudeChat(t, nil, "claude-sonnet-5-5")
	for set := range 1 << 4 {
		kept := slices.DeleteFunc([]int{0, 1, 2, 3}, func(i int) bool { return set&(1<<i) == 0 })
		if len(kept) == 0 || kept[len(kept)-1]-kept[0] == len(kept)-1 {
			c.expect(c.body(kept...))
		} else {
			c.expect(c.body(kept...), boundElsewhere, "that preceded this one when it was created is missing")
		}
	}

	c.goOn(c.body(1, 2))
	c.expect(c.body(1, 2, 4))
	c.expect(c.body(2, 4))
	c.expect(c.body(1, 2, 3, 4), boundElsewhere) // a block is put back at the end
	c.expect(c.body(0, 1, 2, 4), boundElsewhere) // and at the start
}

func TestThinkingThatTheVendorDrops(t *testing.T) {
	c, server := newClaudeChat(t, nil, "claude-sonnet-5-5")
	expectThoughts := func(want string) {
		t.Helper()
		requests, got := server.Requests(), ""
		for _, m := range requests[len(requests)-1].Request.Messages {
			got += m.Reasoning()
		}
		if got != want {
			t.Errorf("the model sees the thoughts %q, want %q", got, want)
		}
	}
	c.expect(strings.Replace(c.body(0, 1, 2, 3), "claude-sonnet-5-5", "claude-opus-5", 1))
	expectThoughts("")

	c.extra = `"thinking":{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}},`
	edited := strings.Replace(c.body(0, 1, 2, 3), "Question 1", "Question one", 1)
	c.expect(edited, "thinking.block_binding: Extra inputs are not permitted")
	c.header = []string{"Anthropic-Beta", "thinking-binding-controls-2026-08-01"}
	c.expect(edited)
	expectThoughts("Thought 1")
}

func TestOnlyAnUncorrectedRejectionFailsTheTest(t *testing.T) {
	for name, test := range map[string]struct {
		next  func(*claudeChat) string
		fails bool
	}{
		"corrected":            {func(c *claudeChat) string { return c.body() }, false},
		"sent again unchanged": {func(c *claudeChat) string { return c.body(0, 2) }, true},
		"another conversation": {func(c *claudeChat) string { return strings.Replace(c.body(), "Question 0", "Hello", 1) }, true},
	} {
		var v verdict
		c, server := newClaudeChat(t, &v, "claude-sonnet-5-5")
		c.expect(c.body(0, 2), boundElsewhere)
		c.send(test.next(c))
		requests := server.Requests()
		if requests[3].Rejection != "" || !strings.Contains(requests[4].Rejection, boundElsewhere) {
			t.Errorf("%s: the rejections are %q and %q", name, requests[3].Rejection, requests[4].Rejection)
		}
		if failures := v.end(); strings.Contains(failures, boundElsewhere) != test.fails || v.Failed() != test.fails {
			t.Errorf("%s: the test's failures are %q", name, failures)
		}
	}
}
