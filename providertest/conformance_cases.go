package providertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	awkwardText = "  Zoë said \"<b>&\\n\"\n\ndata: [DONE]\r\n\u2028 你好 🙂"
	awkwardArgs = `{"id":9007199254740993,"q":"<é> \"x\"\n"}`
	pixel       = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x00\x00\x00\x00\x3a\x7e\x9b\x55" +
		"\x00\x00\x00\nIDAT\x78\x9c\x63\x60\x00\x00\x00\x02\x00\x01\x48\xaf\xa4\x71\x00\x00\x00\x00IEND\xae\x42\x60\x82"
)

func conformanceCases() []conformanceCase {
	return []conformanceCase{
		{name: "text", run: checkText},
		{name: "request", run: checkRequest},
		{name: "settings", run: checkSettings},
		{name: "tool_choice", run: checkToolChoice},
		{name: "files", run: checkFiles},
		{name: "tool_loop", run: checkToolLoop},
		{name: "reasoning", run: checkReasoning},
		{name: "usage", run: checkUsage},
		{name: "length", run: checkLength},
		{name: "refusal", run: checkRefusal},
		{name: "broken_arguments", run: checkBrokenArguments},
		{name: "cut_reply", run: checkCutReply},
		{name: "errors", run: checkErrors},
		{name: "retry_after", run: checkRetryAfter},
		{name: "cancel", run: checkCancel},
		{name: "live_deltas", run: checkLiveDeltas, streamOnly: true},
		{name: "cache", run: checkCache},
		{name: "concurrency", run: checkConcurrency},
	}
}

func question(text string) *nanoagent.Request {
	return &nanoagent.Request{
		Messages: []nanoagent.Message{nanoagent.User(text)},
		Tools: []nanoagent.ToolSpec{
			{Name: "find", Description: "Finds things.", Schema: json.RawMessage(`{"type":"object","properties":{"id":{"type":"integer"},"q":{"type":"string"}}}`)},
			{Name: "ping"},
		},
	}
}

func finish(reason nanoagent.Finish) Step { return Respond(nanoagent.Response{Finish: reason}) }

func checkText(t *trial) {
	resp := t.reply(question("Hello."), Reply("Hi."+awkwardText))
	t.equal("the text", "Hi."+awkwardText, resp.Message.Text())
	t.equal("the role", nanoagent.RoleAssistant, resp.Message.Role)
	t.equal("the finish", nanoagent.FinishStop, resp.Finish)
}

func checkRequest(t *trial) {
	req := question("Hello.")
	req.Instructions = "Be brief."
	req.Messages = append(req.Messages, nanoagent.Assistant("Hi."), nanoagent.User("So:"+awkwardText))
	t.reply(req, Reply("Yes."))
	got := t.received()
	t.equal("the instructions", req.Instructions, got.Instructions)
	t.equal("the history", Transcript(req.Messages), Transcript(got.Messages))
	var tools []string
	for _, tool := range got.Tools {
		tools = append(tools, fmt.Sprintf("%s %q %t", tool.Name, tool.Description, strings.Contains(string(tool.Schema), `"q"`)))
	}
	t.equal("the tools, each with whether its schema has q", []string{`find "Finds things." true`, `ping "" false`}, tools)
}

func checkSettings(t *trial) {
	req := question("Hello.")
	t.reply(req, Reply("Hi."))
	t.equal("an unset temperature", (*float64)(nil), t.received().Settings.Temperature)
	req.Settings = nanoagent.Settings{Temperature: new(0.0), MaxTokens: 321}
	t.reply(req, Reply("Hi."))
	got := t.received().Settings
	t.equal("the temperature", new(0.0), got.Temperature)
	t.equal("the token limit", 321, got.MaxTokens)
}

func checkToolChoice(t *trial) {
	for _, choice := range []string{"required", "find", "none"} {
		req := question("Hello.")
		req.Settings.ToolChoice = choice
		t.reply(req, Reply("Hi."))
		if got := t.received(); choice != "none" || len(got.Tools) > 0 {
			t.equal("the tool choice", choice, got.Settings.ToolChoice)
		}
	}
}

func checkFiles(t *trial) {
	image, pdf := nanoagent.File([]byte(pixel)), nanoagent.File([]byte("%PDF-1.4\n%%EOF\n"))
	call := nanoagent.ToolCall{ID: "call_a", Name: "ping", Args: json.RawMessage("{}")}
	req := question("Look.")
	req.Messages = append(req.Messages, nanoagent.Assistant("", call), nanoagent.ToolResult(call, "A picture."))
	req.Messages[0].Parts = append(req.Messages[0].Parts, image, pdf)
	req.Messages[2].Parts = append(req.Messages[2].Parts, image)
	t.reply(req, Reply("Seen."))
	var files []nanoagent.Part
	for _, m := range t.received().Messages {
		for _, p := range m.Parts {
			if p.Kind == nanoagent.PartFile {
				files = append(files, p)
			}
		}
	}
	t.equal("the files", []nanoagent.Part{image, pdf, image}, files)
}

// carryOn answers resp's calls after a trip through JSON, as a session does, and returns what the vendor got.
func (t *trial) carryOn(req *nanoagent.Request, resp *nanoagent.Response) *nanoagent.Request {
	var stored nanoagent.Message
	data, err := json.Marshal(resp.Message)
	if err = errors.Join(err, json.Unmarshal(data, &stored)); err != nil {
		t.Errorf("the reply does not survive encoding/json: %v", err)
	}
	req.Messages = append(req.Messages, stored)
	for i, p := range stored.Parts {
		if p.Call == nil {
			continue
		}
		if p.Call.ID == "" { // the loop would make one
			p.Call.ID = fmt.Sprint("made_", i)
		}
		req.Messages = append(req.Messages, nanoagent.ToolResult(*p.Call, "Result of "+p.Call.Name))
	}
	t.reply(req, Reply("Done."))
	return t.received()
}

func checkToolLoop(t *trial) {
	req := question("Hello.")
	resp := t.reply(req, Reply("Let me see."), Call("find", awkwardArgs), Call("ping", "{}"))
	t.equal("the finish", nanoagent.FinishToolCalls, resp.Finish)
	got := resp.Message.Clone()
	for _, p := range got.Parts {
		if p.Call != nil && len(p.Call.Args) > 0 && p.Call.Args[0] == '{' {
			p.Call.Args, _ = jsonx.Object(p.Call.Args) // spaces and escapes may differ
		}
	}
	calls := "assistant: Let me see. find(" + awkwardArgs + ") ping({})"
	t.equal("the reply", []string{calls}, Transcript([]nanoagent.Message{got}))
	t.equal("the next request", []string{"user: Hello.", calls, "tool: Result of find", "tool: Result of ping"}, Transcript(t.carryOn(req, resp).Messages))
}

func checkReasoning(t *trial) {
	req := question("Hello.")
	req.Settings.ReasoningEffort = "low"
	resp := t.reply(req, Think("First "), Think("look."), Reply("Looking."), Call("ping", "{}"))
	t.equal("the reasoning", "First look.", resp.Message.Reasoning())
	t.equal("the text", "Looking.", resp.Message.Text())
	t.equal("the next request", []string{"user: Hello.", "assistant: Looking. ping({})", "tool: Result of ping"}, Transcript(t.carryOn(req, resp).Messages))

	foreign := nanoagent.Assistant("Hi.")
	foreign.Model = "another/model"
	foreign.Parts = append([]nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: "Hm.", Signature: "Zm9yZWlnbg=="}}, foreign.Parts...)
	req.Messages = []nanoagent.Message{nanoagent.User("Hello."), foreign, nanoagent.User("Again.")}
	t.reply(req, Reply("Yes."))
	if sent, _ := json.Marshal(t.received().Messages); strings.Contains(string(sent), foreign.Parts[0].Signature) {
		t.Errorf("another model's signature was sent")
	}
}

func checkUsage(t *trial) {
	want := nanoagent.Usage{InputTokens: 100, CachedTokens: 60, OutputTokens: 30, ReasoningTokens: 10}
	resp := t.reply(question("Hello."), Reply("Hi there."), Respond(nanoagent.Response{Usage: want}))
	if resp.Message.Model == "" {
		t.Errorf(`the reply's Message.Model is empty; it should be "vendor/model", by which Agent.Prices is looked up`)
	}
	got := resp.Usage
	if got.ReasoningTokens == 0 { // not every vendor counts them apart
		want.ReasoningTokens = 0
	}
	t.equal("the usage, whose input includes cached tokens and whose output includes reasoning", want, got)
}

func checkLength(t *trial) {
	resp := t.reply(question("Hello."), Reply("It was a"), finish(nanoagent.FinishLength))
	t.equal("the finish", nanoagent.FinishLength, resp.Finish)
	t.equal("the text", "It was a", resp.Message.Text())
	for _, args := range []string{`{"q":"cu`, `{}`} {
		resp = t.reply(question("Hello."), Call("find", args), finish(nanoagent.FinishLength))
		t.equal("the finish of a call that was cut at "+args, nanoagent.FinishLength, resp.Finish)
	}
}

func checkRefusal(t *trial) {
	t.equal("the finish", nanoagent.FinishContentFilter, t.reply(question("Hello."), finish(nanoagent.FinishContentFilter)).Finish)
}

func checkBrokenArguments(t *trial) {
	t.play(Call("find", `{q: 'marker',}`))
	out := t.chat(context.Background(), question("Hello."))
	if errors.Is(out.err, nanoagent.ErrBadCall) {
		return // some vendors refuse to pass them on
	}
	if out.err != nil {
		t.Errorf("broken arguments must be a Response, and Chat failed: %v", out.err)
	} else if calls := out.resp.Message.ToolCalls(); len(calls) != 1 || string(calls[0].Args) != "{}" || !strings.Contains(calls[0].RawArgs, "q: 'marker'") {
		t.Errorf("want one call with {} in Args and the model's text in RawArgs, got %q", calls)
	}
}

func checkCutReply(t *trial) {
	for _, step := range []Step{Cut(Reply("It was a")), Cut(Call("find", `{"q":"x"}`)), Together(Reply("It was a"), Drop()), Drop()} {
		if err := t.failure(step); !nanoagent.Retryable(err) {
			t.Errorf("a reply that broke off must be an error that the loop retries, got %v", err)
		}
	}
}

func checkErrors(t *trial) {
	for _, kind := range []error{
		nanoagent.ErrUnavailable, nanoagent.ErrRateLimit, nanoagent.ErrAuth, nanoagent.ErrQuota,
		nanoagent.ErrUnknownModel, nanoagent.ErrContextFull, nanoagent.ErrBadRequest, nanoagent.ErrBadReply,
	} {
		if err := t.failure(Fail(kind)); !errors.Is(err, kind) || nanoagent.Retryable(err) != nanoagent.Retryable(kind) {
			t.Errorf("want an error of the kind %q, got %v", kind, err)
		}
	}
	if err := t.failure(Reply("It was a"), Fail(nanoagent.ErrUnavailable)); !nanoagent.Retryable(err) {
		t.Errorf("an overload in the middle of a reply must be an error that the loop retries, got %v", err)
	}
}

func checkRetryAfter(t *trial) {
	err := t.failure(Status(429, 7*time.Second))
	if e, ok := errors.AsType[*nanoagent.ProviderError](err); !ok || e.RetryAfter != 7*time.Second {
		t.Errorf("want a ProviderError whose RetryAfter is 7s, got %v", err)
	}
}

func checkCancel(t *trial) {
	for _, first := range []string{"", "It was a"} {
		ctx, cancel := context.WithCancel(context.Background())
		t.play(Reply(first), func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			cancel()
			return t.await(nil)(ctx, req)
		})
		for range 2 { // the second time, ctx has already ended
			if err := t.chat(ctx, question("Hello.")).err; !errors.Is(err, context.Canceled) {
				t.Errorf("want an error that wraps context.Canceled, got %v", err)
			}
		}
		cancel()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	t.play(t.await(nil))
	if err := t.chat(ctx, question("Hello.")).err; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("want an error that wraps context.DeadlineExceeded, got %v", err)
	}
}

// checkLiveDeltas holds back the end of a reply until its start has reached the caller.
func checkLiveDeltas(t *trial) {
	arrived := make(chan struct{})
	signal := sync.OnceFunc(func() { close(arrived) })
	req := question("Hello.")
	req.OnDelta = func(nanoagent.Delta) { signal() }
	t.equal("the text", "One two", t.reply(req, Stream("One "), t.await(arrived), Stream("two")).Message.Text())
}

// checkCache edits a request in place between calls that share a Cache.
func checkCache(t *trial) {
	call := nanoagent.ToolCall{ID: "call_a", Name: "find", Args: json.RawMessage(`{"id":1}`)}
	req := question("One.")
	req.Messages = append(req.Messages, nanoagent.Assistant("", call), nanoagent.ToolResult(call, "Found."))
	req.Cache = &sync.Map{}
	for _, edit := range []func(){
		func() {},
		func() { req.Messages = append(req.Messages, nanoagent.Assistant("So."), nanoagent.User("More.")) },
		func() { req.Messages[0].Parts[0].Text = "Two." },
		func() { req.Messages[1].Parts[0].Call.Args = json.RawMessage(`{"id":2}`) },
		func() { req.Instructions = "Be brief." },
		func() { req.Tools[0].Description = "Seeks things." },
		func() { req.Messages = req.Messages[4:] },
	} {
		edit()
		t.reply(req, Reply("Yes."))
		got := t.received()
		t.equal("the history", Transcript(req.Messages), Transcript(got.Messages))
		t.equal("the instructions", req.Instructions, got.Instructions)
		if len(got.Tools) > 0 {
			t.equal("the tool's description", req.Tools[0].Description, got.Tools[0].Description)
		}
	}
}

// checkConcurrency keeps every call open until all have reached the vendor.
func checkConcurrency(t *trial) {
	const calls = 8
	arrivals, all := make(chan struct{}, calls), make(chan struct{})
	release := sync.OnceFunc(func() { close(all) })
	defer time.AfterFunc(patience/5, release).Stop() // a provider may take fewer at once
	t.play(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		select {
		case arrivals <- struct{}{}:
		default:
		}
		if len(arrivals) == calls {
			release()
		}
		return Together(Reply("Echo: "), t.await(all), Reply(strings.Join(Transcript(req.Messages), "")))(ctx, req)
	})
	var wg sync.WaitGroup
	for i := range calls {
		wg.Go(func() {
			if out := t.chat(context.Background(), question(fmt.Sprint("Number ", i))); out.err != nil {
				t.Errorf("Chat failed: %v", out.err)
			} else {
				t.equal("the text", fmt.Sprint("Echo: user: Number ", i), out.resp.Message.Text())
			}
		})
	}
	wg.Wait()
}
