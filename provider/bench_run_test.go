package provider_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// A drain reads each request to its end, and calls a tool until the run's last step.
type drain struct {
	protocol      provider.Protocol
	steps, served int
	bytes         int64
}

func (d *drain) RoundTrip(req *http.Request) (*http.Response, error) {
	n, err := io.Copy(io.Discard, req.Body)
	d.served, d.bytes = d.served+1, d.bytes+n
	forms := map[provider.Protocol][2]string{
		provider.Chat:      {whole("'tool_calls':[{'id':'c#','function':{'name':'tool0','arguments':{'N':#}}}]"), whole("'content':'ok'")},
		provider.Responses: {"{'status':'completed','output':[{'type':'function_call','call_id':'c#','name':'tool0','arguments':{'N':#}}]}", "{'status':'completed','output':[{'type':'message','content':[{'text':'ok'}]}]}"},
		provider.Anthropic: {"{'content':[{'type':'tool_use','id':'c#','name':'tool0','input':{'N':#}}],'stop_reason':'tool_use'}", "{'content':[{'type':'text','text':'ok'}],'stop_reason':'end_turn'}"},
		provider.Gemini:    {parts("{'functionCall':{'name':'tool0','args':{'N':#}}}", geminiStop), parts("{'text':'ok'}", geminiStop)},
	}[d.protocol]
	reply := strings.ReplaceAll(forms[0], "#", fmt.Sprint(d.served))
	if d.served%d.steps == 0 {
		reply = forms[1]
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(js(reply)))}, err
}

// BenchmarkShapes times whole runs with no socket, at a usual size and ten times that.
func BenchmarkShapes(b *testing.B) {
	english, chinese := strings.Repeat("a line of a tool's result here.\n", 128), strings.Repeat("这是工具结果中的一行。\n", 120)
	image := nanoagent.File([]byte("\x89PNG\r\n\x1a\n" + strings.Repeat("0123456789", 20_000)))
	for _, shape := range []struct {
		name                 string
		steps, tools, images int
		result               string
	}{
		{"steps=10", 10, 20, 0, english}, {"steps=100", 100, 20, 0, english},
		{"chinese=10", 10, 20, 0, chinese}, {"chinese=100", 100, 20, 0, chinese},
		{"tools=50", 10, 50, 0, english}, {"tools=500", 10, 500, 0, english},
		{"images=2", 10, 20, 2, english}, {"images=20", 10, 20, 20, english},
	} {
		var tools []nanoagent.Tool
		for i := range shape.tools {
			tools = append(tools, nanoagent.NewTool(fmt.Sprint("tool", i), "Does a thing.", func(context.Context, struct{ N int }) (string, error) { return shape.result, nil }))
		}
		msgs := hello()
		for range shape.images {
			msgs[0].Parts = append(msgs[0].Parts, image)
		}
		for _, protocol := range protocols {
			b.Run(shape.name+"/"+string(protocol), func(b *testing.B) {
				d := &drain{protocol: protocol, steps: shape.steps}
				model := must(b, "custom/m", provider.Options{BaseURL: "http://127.0.0.1", Protocol: protocol, HTTPClient: &http.Client{Transport: d}})
				agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(tools...), Limits: nanoagent.Limits{Iterations: shape.steps}}
				for b.Loop() {
					if res, err := agent.Run(b.Context(), msgs); err != nil || len(res.Messages) != 2*shape.steps-1 {
						b.Fatal(err)
					}
				}
				b.SetBytes(d.bytes / int64(b.N))
			})
		}
	}
}
