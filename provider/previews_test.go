package provider_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// previews makes one call, and returns the pieces of arguments by "id name".
func previews(t *testing.T, p nanoagent.LLMProvider, req nanoagent.Request) (map[string][]string, *nanoagent.Response, error) {
	pieces := map[string][]string{}
	req.Messages, req.OnDelta = hello(), func(d nanoagent.Delta) {
		if d.Call != nil {
			label := d.Call.ID + " " + d.Call.Name
			pieces[label] = append(pieces[label], d.Args)
		}
	}
	resp, err := p.Chat(t.Context(), &req)
	return pieces, resp, err
}

func expectPreviewsAddUp(t *testing.T, pieces map[string][]string, resp *nanoagent.Response) {
	t.Helper()
	calls := resp.Message.ToolCalls()
	if len(pieces) != len(calls) {
		t.Errorf("the previews are %q, and the reply is %s", pieces, summary(resp))
	}
	for _, call := range calls {
		shown := pieces[call.ID+" "+call.Name]
		if diff := cmp.Diff(call, nanoagent.NewToolCall(call.ID, call.Name, strings.Join(shown, ""))); diff != "" || shown == nil {
			t.Errorf("the previews are %q (-reply +preview):\n%s", pieces, diff)
		}
	}
}

func TestArgumentsStreamOnEveryProtocol(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			sent := []string{`{"q": "🙂`, ` \"x\"", "in":`, `{}`, `}`}
			server := pt.NewServer(t, pt.Together(pt.Reply("Let me see."), pt.Call("ping", "{}"), pt.StreamCall("find", sent...), pt.Call("find", `{"q":2}`)))
			pieces, resp, err := previews(t, must(t, "custom/m", provider.Options{BaseURL: server.URL, Protocol: protocol}), nanoagent.Request{})
			if err != nil {
				t.Fatal(err)
			}
			expect(t, summary(resp), `Let me see. ping({}) find({"q":"🙂 \"x\"","in":{}}) find({"q":2}) tool_calls`)
			expectPreviewsAddUp(t, pieces, resp)
			if got := pieces[resp.Message.ToolCalls()[1].ID+" find"]; protocol != provider.Gemini && !slices.Equal(got, sent) {
				t.Errorf("got the pieces %q, want %q", got, sent)
			}
		})
	}
}

func TestArgumentsArriveBeforeTheReplyEnds(t *testing.T) {
	for _, protocol := range protocols[:3] { // Gemini sends calls whole
		server := pt.NewServer(t, pt.Together(pt.StreamCall("find", `{"q":`), pt.Hang()))
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		p := must(t, "custom/m", provider.Options{BaseURL: server.URL, Protocol: protocol})
		_, err := p.Chat(ctx, &nanoagent.Request{Messages: hello(), OnDelta: func(nanoagent.Delta) { cancel() }})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", protocol, err)
		}
	}
}

func TestPreviewsOfOddServersKeepToTheirCalls(t *testing.T) {
	// Each tool's arguments are written in a letter of its own, so any piece shows whose it is.
	letters := map[string]string{"purge": "P", "get_tide": "T"}
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 8))
		d := randomDialect(r)
		var names, args []string
		for n := range 1 + r.IntN(3) {
			name := []string{"purge", "get_tide"}[r.IntN(2)]
			names, args = append(names, name), append(args, fmt.Sprintf(`{"%s":"%s"}`, letters[name], strings.Repeat(letters[name], 20+n)))
		}
		server := new(stub)
		for _, f := range d.send(r, names, args) {
			server.reply += f.event()
		}
		server.reply += sse(finish("tool_calls"), done)
		pieces, resp, err := previews(t, server.provider(t, "custom/m", provider.Options{}), nanoagent.Request{})
		for label, shown := range pieces {
			if _, name, _ := strings.Cut(label, " "); strings.Trim(strings.Join(shown, ""), `{}":`+letters[name]) != "" {
				t.Errorf("%s shows %q", label, shown)
			}
		}
		if d.trusty() && !d.cumulative && err == nil {
			expectPreviewsAddUp(t, pieces, resp)
		}
		if t.Failed() {
			t.Fatalf("seed %d, %+v", seed, d)
		}
	}
}

func TestPreviewsOfMislabelledCalls(t *testing.T) {
	added := func(id, name string) string {
		return "{'type':'response.output_item.added','output_index':0,'item':{'type':'function_call','id':'fc_" + id + "','call_id':'" + id + "','name':'" + name + "'}}"
	}
	argsOf := func(id, args string) string {
		return "{'type':'response.function_call_arguments.delta','output_index':0,'item_id':'fc_" + id + "','delta':'" + args + "'}"
	}
	ended := func(id, name, args string) string {
		return itemDone("{'type':'function_call','call_id':'" + id + "','name':'" + name + "','arguments':'" + args + "'}")
	}
	input := func(args string) string {
		return "{'type':'content_block_delta','index':0,'delta':{'type':'input_json_delta','partial_json':'" + args + "'}}"
	}
	const one, two = `{\'n\':1}`, `{\'n\':2}`
	for protocol, reply := range map[provider.Protocol]string{
		provider.Responses: sse(added("a", "f"), added("b", "g"), argsOf("a", one), argsOf("b", two), ended("a", "f", one), ended("b", "g", two), completed),
		provider.Anthropic: sse(messageStart, toolStart, input(one), toolStart, input(two), stopReason("tool_use")),
		provider.Chat:      fragment{0, "a", "f", ""}.event() + fragment{1, "b", "", `{"n":1}`}.event() + fragment{1, "", "g", ""}.event() + sse(done),
	} {
		pieces, resp, err := previews(t, (&stub{reply: reply}).provider(t, "custom/m", provider.Options{Protocol: protocol}), nanoagent.Request{})
		if err != nil {
			t.Fatal(protocol, err)
		}
		expectPreviewsAddUp(t, pieces, resp)
	}
}

func TestFallbackCoversACallOfWhichNothingWasShown(t *testing.T) {
	onlyNames := func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		req.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{ID: "a", Name: "first"}})
		return nil, nanoagent.ErrUnavailable
	}
	cutAfterName := &stub{reply: fragment{0, "a", "first", ""}.event()}
	f := fallback(pt.New(t, onlyNames), cutAfterName.provider(t, "custom/m", provider.Options{}), pt.New(t, pt.StreamCall("second", "{", "}")))
	pieces, resp, err := previews(t, f, nanoagent.Request{})
	if err != nil {
		t.Fatal(err)
	}
	expectPreviewsAddUp(t, pieces, resp)
}

func TestFallbackTakesBackAPreview(t *testing.T) {
	agent := &nanoagent.Agent{
		Provider: fallback(pt.New(t, pt.Cut(pt.StreamCall("find", `{"q":`))), pt.New(t, pt.Reply("Hi."))),
		Limits:   nanoagent.Limits{RetryDelay: time.Millisecond},
	}
	var kinds []nanoagent.EventKind
	for e, err := range agent.Stream(t.Context(), hello()) {
		if kinds = append(kinds, e.Kind); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, fmt.Sprint(kinds), "[step tool_input reset retry text result]")
}

func TestLlamaStreamsArguments(t *testing.T) {
	llama(t, func(t *testing.T, a *nanoagent.Agent, _ provider.Options, stream bool) {
		if !stream {
			t.Skip("only a stream has deltas")
		}
		// The loop is used, and not Chat alone, since it retries a connection that the server has closed.
		pieces, started := map[string][]string{}, 0
		for e, err := range a.Stream(t.Context(), hello()) {
			switch {
			case err != nil:
				t.Fatal(err)
			case e.Kind == nanoagent.EventReset:
				clear(pieces)
			case e.Kind == nanoagent.EventToolInput:
				pieces[e.Call.ID] = append(pieces[e.Call.ID], e.Text)
			case e.Kind == nanoagent.EventToolStart:
				started++
				shown := pieces[e.Call.ID]
				if got := nanoagent.NewToolCall("", "", strings.Join(shown, "")); len(shown) < 2 || string(got.Args) != string(e.Call.Args) {
					t.Errorf("the preview is %q, and the arguments are %s", shown, e.Call.Args)
				}
			}
		}
		if started == 0 {
			t.Error("the model called no tool")
		}
	})
}
