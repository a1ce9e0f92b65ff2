package provider_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

const sampleSummary = `[r] aé f({"x":1}) tool_calls`

// samples say the same in each protocol: as events, each a name and its data, and whole.
var samples = map[provider.Protocol]struct {
	events [][2]string
	whole  string
}{
	provider.Chat: {[][2]string{
		{"", delta("'reasoning_content':'r'")}, {"", delta("'content':'a'")}, {"", delta("'content':'é'")},
		{"", calls(`{'index':0,'id':'1','function':{'name':'f','arguments':'{\'x\':'}}`)},
		{"", calls("{'index':0,'function':{'arguments':'1}'}}")}, {"", finish("tool_calls")},
		{"", "{'choices':[],'usage':{'prompt_tokens':1}}"}, {"", done},
	}, whole("'reasoning':'r','content':'aé','refusal':null,'tool_calls':[{'function':{'name':'f','arguments':{'x':1}}}]")},
	provider.Responses: {[][2]string{
		{"response.reasoning_text.delta", "{'type':'response.reasoning_text.delta','delta':'r'}"},
		{"response.output_item.done", itemDone("{'type':'reasoning','summary':[{'text':'r'}]}")},
		{"response.output_text.delta", "{'type':'response.output_text.delta','delta':'aé'}"},
		{"response.output_item.done", itemDone("{'type':'message','content':[{'text':'aé'}]}")},
		{"response.output_item.done", itemDone("{'type':'function_call','name':'f','arguments':{'x':1}}")},
		{"response.completed", completed},
	}, "{'output':[{'type':'reasoning','summary':[{'text':'r'}]},{'type':'message','content':'aé'},{'type':'function_call','name':'f','arguments':{'x':1}}]}"},
	provider.Anthropic: {[][2]string{
		{"message_start", messageStart},
		{"content_block_start", "{'type':'content_block_start','index':0,'content_block':{'type':'thinking','thinking':'r'}}"},
		{"content_block_start", textStart},
		{"content_block_delta", "{'type':'content_block_delta','index':0,'delta':{'text':'é'}}"},
		{"content_block_start", toolStart},
		{"content_block_delta", `{'type':'content_block_delta','index':0,'delta':{'partial_json':'{\'x\':1}'}}`},
		{"message_delta", stopReason("tool_use")}, {"message_stop", "{'type':'message_stop'}"},
	}, "{'content':[{'type':'thinking','thinking':'r'},{'type':'text','text':'aé'},{'type':'tool_use','name':'f','input':{'x':1}}]}"},
	provider.Gemini: {[][2]string{
		{"", parts("{'text':'r','thought':true}", "")}, {"", parts("{'text':'aé'}", "")},
		{"", parts("{'functionCall':{'name':'f','args':{'x':1}}}", geminiStop)},
	}, parts("{'text':'r','thought':true},{'text':'aé'},{'functionCall':{'name':'f','args':{'x':1}}}", geminiStop)},
}

// framings write one event, with NAME and DATA in their places.
var framings = []string{
	"event: NAME\ndata: DATA\n\n",
	"data: DATA\n\n",
	"event:NAME\r\ndata:DATA\r\n\r\n",
	"event: NAME\rdata: DATA\r\r",
	"data: DATA\n",
	"event: NAME\ndata: DATA\n",
	"data: DATA\nevent: NAME\n\n",
	"\n\t\tevent: NAME \n\t\tdata:  DATA \n\t\t\n",
	": ping\nid: 1\nretry: 5\nevent: NAME\n: ping\ndata: DATA\ndata:\n\nevent: ping\ndata: {}\n\n",
}

func frame(framing string, events [][2]string) string {
	var b strings.Builder
	for _, e := range events {
		b.WriteString(strings.NewReplacer("NAME", e[0], "DATA", e[1]).Replace(framing))
	}
	return js(b.String())
}

func TestFraming(t *testing.T) {
	for protocol, sample := range samples {
		for _, framing := range framings {
			s := &stub{reply: frame(framing, sample.events), wrap: iotest.OneByteReader}
			resp, err := chat(t, s.provider(t, "custom/m", provider.Options{Protocol: protocol}), true)
			if err != nil || summary(resp) != sampleSummary {
				t.Errorf("%s as %q: got %+v, %v", protocol, framing, resp, err)
			}
		}
	}
}

func TestCutAtEachByte(t *testing.T) {
	reset := func(r io.Reader) io.Reader { return io.MultiReader(r, iotest.ErrReader(io.ErrUnexpectedEOF)) }
	for protocol, sample := range samples {
		for _, reply := range []string{js(sample.whole), frame(framings[0], sample.events), frame(framings[4], sample.events)} {
			for _, s := range []*stub{{}, {wrap: reset}} {
				p := s.provider(t, "custom/m", provider.Options{Protocol: protocol})
				finished := false
				for n := range len(reply) + 1 {
					s.reply = reply[:n]
					resp, err := chat(t, p, true)
					if err == nil && summary(resp) != sampleSummary || err != nil && (finished || !errors.Is(err, nanoagent.ErrCutStream)) {
						t.Fatalf("%s cut as %q: got %+v, %v", protocol, s.reply, resp, err)
					}
					finished = err == nil
				}
				if !finished && s.wrap == nil {
					t.Errorf("%s: %q is not whole", protocol, reply)
				}
			}
		}
	}
}
