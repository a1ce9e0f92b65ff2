package provider_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

type weatherArgs struct {
	City string `json:"city" jsonschema:"enum=Oslo,enum=Rome"`
}

func weatherAgent(p nanoagent.LLMProvider) *nanoagent.Agent {
	weather := nanoagent.NewTool("weather", "Weather in a city.", func(_ context.Context, in weatherArgs) (string, error) { return "mild in " + in.City, nil })
	return &nanoagent.Agent{Provider: p, Instructions: "Be brief.", Tools: nanoagent.NewRegistry(weather)}
}

func run(t testing.TB, a *nanoagent.Agent, msgs []nanoagent.Message, stream bool) (res *nanoagent.Result, err error) {
	if !stream {
		return a.Run(t.Context(), msgs)
	}
	for e, failed := range a.Stream(t.Context(), msgs) {
		res, err = e.Result, failed
	}
	return res, err
}

func TestConformance(t *testing.T) {
	for model, protocol := range map[string]provider.Protocol{
		"custom/chat": provider.Chat, "custom/responses": provider.Responses, "custom/messages": provider.Anthropic, "custom/gemini": provider.Gemini,
		"openai/gpt-4.1": provider.Chat, "deepseek/deepseek-chat": "", "anthropic/claude-sonnet-4-5": "", "gemini/gemini-2.5-flash": "", "gemini/gemini-3-pro-preview": "",
	} {
		t.Run(strings.ReplaceAll(model, "/", "_"), func(t *testing.T) {
			var skip []string
			if strings.HasPrefix(model, "deepseek") {
				skip = []string{"files"}
			}
			providertest.Conformance(t, func(t *testing.T, vendor providertest.Step) nanoagent.LLMProvider {
				server := providertest.NewServerFunc(t, vendor)
				server.SetKey(testKey)
				return must(t, model, provider.Options{BaseURL: server.URL, APIKey: testKey, Protocol: protocol})
			}, skip...)
		})
	}
	t.Run("fallback", func(t *testing.T) {
		providertest.Conformance(t, func(t *testing.T, vendor providertest.Step) nanoagent.LLMProvider {
			return fallback(must(t, "custom/m", provider.Options{BaseURL: providertest.NewServerFunc(t, vendor).URL}))
		})
	})
}

func TestEveryVendorCompletesAToolLoop(t *testing.T) {
	for _, spec := range provider.Specs() {
		t.Run(spec.Name, func(t *testing.T) {
			srv := providertest.NewServer(t, providertest.Call("weather", weatherArgs{"Oslo"}), providertest.Reply("Mild."))
			srv.SetKey(testKey)
			model := spec.Name
			if spec.DefaultModel == "" {
				model += "/m"
			}
			a := weatherAgent(must(t, model, provider.Options{BaseURL: srv.URL, APIKey: testKey}))
			a.Settings = nanoagent.Settings{Temperature: new(0.0), MaxTokens: 2000, ReasoningEffort: "low", ToolChoice: "required"}
			if res, err := run(t, a, hello(), true); err != nil || res.Text() != "Mild." {
				t.Errorf("got %q, %v", res.Text(), err)
			}
		})
	}
}

// The fake vendor applies these families' rules on signatures and ids.
var strictModels = map[provider.Protocol]string{
	provider.Chat: "deepseek/deepseek-reasoner", provider.Responses: "openai/gpt-5",
	provider.Anthropic: "anthropic/claude-sonnet-4-5", provider.Gemini: "gemini/gemini-3-pro-preview",
}

func TestHistoryContinuesOnEveryProtocol(t *testing.T) {
	step := providertest.Together(providertest.Think("hm"), providertest.Reply("Looking."),
		providertest.Call("weather", weatherArgs{"Oslo"}), providertest.Call("weather", weatherArgs{"Rome"}))
	for i, from := range protocols {
		for j, to := range protocols {
			t.Run(fmt.Sprint(from, "-", to), func(t *testing.T) {
				srv := providertest.NewServer(t, step, providertest.Reply("Mild."), step, providertest.Reply("Still mild."))
				agent := func(protocol provider.Protocol) *nanoagent.Agent {
					a := weatherAgent(must(t, strictModels[protocol], provider.Options{BaseURL: srv.URL, Protocol: protocol}))
					a.Settings = nanoagent.Settings{ReasoningEffort: "low", Temperature: new(0.5)}
					return a
				}
				first, err := run(t, agent(from), hello(), i%2 == j%2)
				if err != nil {
					t.Fatal(err)
				}
				// The second vendor takes over in the middle of the tool loop.
				second, err := run(t, agent(to), throughJSON(t, append(hello(), first.Messages[:3]...)), i < j)
				if err != nil || second.Text() != "Still mild." {
					t.Fatalf("got %q, %v", second.Text(), err)
				}
				turn := []string{`assistant: Looking. weather({"city":"Oslo"}) weather({"city":"Rome"})`, "tool: mild in Oslo", "tool: mild in Rome"}
				srv.Expect(append(append([]string{"user: hi"}, turn...), turn...)...)

				requests := srv.Requests()
				before, after := string(requests[2].Body), string(requests[3].Body)
				if stable := before[:strings.LastIndex(before, "mild in Rome")]; !strings.HasPrefix(after, stable) {
					t.Errorf("a request does not extend the one before it:\n%s\n%s", before, after)
				}
			})
		}
	}
}

func llama(t *testing.T, each func(t *testing.T, a *nanoagent.Agent, opts provider.Options, stream bool)) {
	url := os.Getenv("NANOAGENT_LLAMA_URL")
	if url == "" {
		t.Skip(`set NANOAGENT_LLAMA_URL to a llama.cpp server with the key "test" and the model "tiny"`)
	}
	for _, protocol := range protocols[:3] {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(protocol, "/stream=", stream), func(t *testing.T) {
				opts := provider.Options{BaseURL: url, APIKey: "test", Protocol: protocol}
				each(t, weatherAgent(must(t, "llamacpp/tiny", opts)), opts, stream)
			})
		}
	}
}

func TestLlamaToolLoop(t *testing.T) {
	llama(t, func(t *testing.T, a *nanoagent.Agent, _ provider.Options, stream bool) {
		history := hello()
		history[0].Parts = append(history[0].Parts, nanoagent.File([]byte(png))) // which this model cannot take
		res, err := run(t, a, history, stream)
		if err != nil || len(res.Messages) != 3 || res.Usage.InputTokens == 0 || res.Usage.OutputTokens == 0 {
			t.Fatalf("got %+v, %v", res, err)
		}
		expect(t, strings.Join(providertest.Transcript(res.Messages), "\n"), "assistant: weather({'city':", "tool: mild in", "assistant: ok")
		if res, err = run(t, a, append(append(hello(), res.Messages...), nanoagent.User("again")), stream); err != nil || res.Text() != "ok" {
			t.Errorf("the next turn gave %q, %v", res.Text(), err)
		}
	})
}

func TestLlamaCutCallNeverRuns(t *testing.T) {
	llama(t, func(t *testing.T, a *nanoagent.Agent, _ provider.Options, stream bool) {
		a.Settings.MaxTokens, a.Limits.Iterations = 40, 1
		var finishes []nanoagent.Finish
		p := a.Provider
		a.Provider = nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			resp, err := p.Chat(ctx, req)
			if err == nil {
				finishes = append(finishes, resp.Finish)
			}
			return resp, err
		})
		res, err := run(t, a, hello(), stream)
		if diff := cmp.Diff([]nanoagent.Finish{nanoagent.FinishLength}, finishes); diff != "" || err == nil {
			t.Errorf("got %v and (-want +got):\n%s", err, diff)
		}
		expect(t, strings.Join(providertest.Transcript(res.Messages), "\n"), "!mild")
	})
}

func TestLlamaErrors(t *testing.T) {
	llama(t, func(t *testing.T, a *nanoagent.Agent, opts provider.Options, stream bool) {
		_, err := run(t, a, []nanoagent.Message{nanoagent.User(strings.Repeat("a ", 40000))}, stream)
		expect(t, fmt.Sprint(err), nanoagent.ErrContextFull.Error())

		opts.Getenv = env()
		names, err := provider.Models(t.Context(), "llamacpp", opts)
		expect(t, fmt.Sprint(names, err), "[tiny] <nil>")

		opts.APIKey = testKey
		_, err = run(t, weatherAgent(must(t, "llamacpp/tiny", opts)), hello(), stream)
		expect(t, fmt.Sprint(err), nanoagent.ErrAuth.Error())
	})
}
