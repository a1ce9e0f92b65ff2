package provider_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

const chatEnvelope = "{'id':'chatcmpl-0123456789abcdefghijklmnopqrs','object':'chat.completion.chunk','created':1760000000,'model':'gpt-4.1-2025-04-14','system_fingerprint':'fp_0123456789','choices':[{'index':0,'delta':{%s},'logprobs':null,'finish_reason':null}]}"

func named(name, event string) string {
	return "event: " + name + "\n" + sse("{'type':'"+name+"',"+event+"}")
}

// textStream returns n deltas of " word", each as large on the wire as the vendor's own.
func textStream(protocol provider.Protocol, n int) string {
	switch protocol {
	case provider.Responses:
		return strings.Repeat(named("response.output_text.delta", "'sequence_number':123,'item_id':'msg_0123456789abcdefghijklmnopqrstuvwxyz0123456789abcd','output_index':0,'content_index':0,'delta':' word','logprobs':[]"), n) +
			sse(itemDone("{'type':'message','content':[{'text':'"+strings.Repeat(" word", n)+"'}]}"), completed)
	case provider.Anthropic:
		return sse(messageStart, strings.Replace(textStart, "'a'", "''", 1)) + strings.Repeat(named("content_block_delta", "'index':0,'delta':{'type':'text_delta','text':' word'}"), n) + sse(stopReason("end_turn"))
	case provider.Gemini:
		return strings.Repeat(sse("{'candidates':[{'content':{'parts':[{'text':' word'}],'role':'model'},'index':0}],'usageMetadata':{'promptTokenCount':54,'totalTokenCount':118},'modelVersion':'gemini-2.5-pro','responseId':'0123456789abcdefghijklm'}"), n) + sse(parts("", geminiStop))
	default:
		return strings.Repeat(sse(fmt.Sprintf(chatEnvelope, "'content':' word'")), n) + sse(done)
	}
}

func BenchmarkStream2000Deltas(b *testing.B) {
	const n = 2000
	for _, protocol := range protocols {
		b.Run(string(protocol), func(b *testing.B) {
			agent := &nanoagent.Agent{Provider: (&stub{reply: textStream(protocol, n)}).provider(b, "custom/m", provider.Options{Protocol: protocol})}
			b.ReportAllocs()
			for b.Loop() {
				if res, err := run(b, agent, hello(), true); err != nil || len(res.Text()) != n*len(" word") {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/delta")
		})
	}
}

func BenchmarkStreamedArguments(b *testing.B) {
	const open, piece, end = `{\'a\':\'`, "0123456789abcdef", `\'}`
	for _, mb := range []int{1, 10} {
		n := mb << 20 / len(piece)
		stream := func(event func(args string) string) string {
			return event(open) + strings.Repeat(event(piece), n) + event(end)
		}
		for protocol, reply := range map[provider.Protocol]string{
			provider.Chat: stream(func(args string) string {
				return sse(calls("{'index':0,'function':{'name':'f','arguments':'" + args + "'}}"))
			}) + sse(done),
			provider.Anthropic: sse(messageStart, toolStart) + stream(func(args string) string {
				return named("content_block_delta", "'index':0,'delta':{'type':'input_json_delta','partial_json':'"+args+"'}")
			}) + sse(stopReason("tool_use")),
			provider.Responses: stream(func(args string) string { return named("response.function_call_arguments.delta", "'delta':'"+args+"'") }) +
				sse(itemDone("{'type':'function_call','name':'f','arguments':'"+open+strings.Repeat(piece, n)+end+"'}"), completed),
			provider.Gemini: sse(parts("{'functionCall':{'name':'f','args':{'a':'"+strings.Repeat(piece, n)+"'}}}", geminiStop)),
		} {
			b.Run(fmt.Sprintf("%s/%dMB", protocol, mb), func(b *testing.B) {
				p := (&stub{reply: reply}).provider(b, "custom/m", provider.Options{Protocol: protocol})
				b.ReportAllocs()
				for b.Loop() {
					if resp, err := chat(b, p, true); err != nil || len(resp.Message.ToolCalls()[0].Args) < mb<<20 {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkRun100Steps has 20 tools and results of 4 KB. "raw" sends the same
// bytes, ready made, through net/http. Both include the server's time.
func BenchmarkRun100Steps(b *testing.B) {
	const steps = 100
	var served atomic.Int64
	var bodies [steps][]byte
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := served.Add(1) - 1
		if n < steps {
			bodies[n], _ = io.ReadAll(r.Body)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		if n%steps == steps-1 {
			_, _ = io.WriteString(w, `{"choices":[{"message":{"content":"done"},"finish_reason":"stop"}]}`)
			return
		}
		_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"tool_calls":[{"id":"call_%d","function":{"name":"tool0","arguments":"{\"N\":%[1]d}"}}]},"finish_reason":"tool_calls"}]}`, n)
	}))
	defer srv.Close()

	result := strings.Repeat("a line of a tool's result here.\n", 128)
	var tools []nanoagent.Tool
	for i := range 20 {
		tools = append(tools, nanoagent.NewTool(fmt.Sprint("tool", i), "Does a thing.", func(context.Context, struct{ N int }) (string, error) { return result, nil }))
	}
	agent := &nanoagent.Agent{Provider: must(b, "custom/m", provider.Options{BaseURL: srv.URL}), Tools: nanoagent.NewRegistry(tools...), Limits: nanoagent.Limits{Iterations: steps}}
	once := func(b *testing.B) {
		if res, err := agent.Run(b.Context(), hello()); err != nil || len(res.Messages) != 2*steps-1 {
			b.Fatal(err)
		}
	}
	once(b)
	b.Run("agent", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			once(b)
		}
	})
	b.Run("raw", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			for i := range bodies {
				resp, err := srv.Client().Post(srv.URL, "application/json", bytes.NewReader(bodies[i]))
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
			}
		}
	})
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		must(b, "deepseek/deepseek-chat", provider.Options{APIKey: testKey})
	}
}
