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

func TestHalfOfASplitCallNeverRuns(t *testing.T) {
	for protocol, reply := range map[provider.Protocol]string{
		provider.Chat:      `{'choices':[{'message':{'tool_calls':[{'id':'a','function':{'name':'purge'}},{'id':'b','function':{'arguments':{'only':'thumbs'}}}]}}]}`,
		provider.Responses: `{'output':[{'type':'function_call','call_id':'a','name':'purge'},{'type':'function_call','call_id':'b','arguments':{'only':'thumbs'}}]}`,
		provider.Anthropic: `{'content':[{'type':'tool_use','id':'a','name':'purge','input':{}},{'type':'tool_use','id':'b','input':{'only':'thumbs'}}]}`,
	} {
		server := &stub{reply: js(reply)}
		if _, err := chat(t, server.provider(t, "custom/m", provider.Options{Protocol: protocol}), false); !errors.Is(err, nanoagent.ErrBadCall) {
			t.Errorf("%s: got %v, want ErrBadCall", protocol, err)
		}
	}
}

func TestResponsesArgumentsReplaceAPlaceholder(t *testing.T) {
	const item = `'item':{'type':'function_call','call_id':'a','name':'purge','arguments':'{}'}}`
	server := &stub{reply: sse(
		`{'type':'response.output_item.added',`+item,
		`{'type':'response.function_call_arguments.done','arguments':'{\'only\':1}'}`,
		`{'type':'response.output_item.done',`+item,
		`{'type':'response.completed','response':{}}`,
	)}
	resp, err := chat(t, server.provider(t, "custom/m", provider.Options{Protocol: provider.Responses}), true)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, summary(resp), "purge({'only':1})")
}

func TestCommentaryIsNoPartOfAFinalAnswer(t *testing.T) {
	const commentary = `{'type':'message','id':'m1','phase':'commentary','content':[{'text':'Done!'}]}`
	server := &stub{reply: js(`{'output':[{'type':'reasoning','id':'rs','summary':[],'encrypted_content':'E'},` + commentary +
		`,{'type':'message','id':'m2','phase':'final_answer','content':[{'text':'Done.'}]}]}`)}
	p := server.provider(t, "custom/m", provider.Options{Protocol: provider.Responses})
	resp, err := chat(t, p, false)
	if err != nil || resp.Message.Text() != "Done." {
		t.Fatalf("got %+v, %v", resp, err)
	}
	if _, err := p.Chat(t.Context(), &nanoagent.Request{Messages: append(hello(), resp.Message, nanoagent.User("more"))}); err != nil {
		t.Fatal(err)
	}
	expect(t, server.body, "'encrypted_content':'E'},"+commentary, "'id':'m2','phase':'final_answer'")
}

func TestACutBodyIsBilled(t *testing.T) {
	reply := js(`{'choices':[{'message':{'tool_calls':[{'function':{'name':'f','arguments':'`) + strings.Repeat("word ", 6000)
	lostConnection := func(r io.Reader) io.Reader { return io.MultiReader(r, iotest.ErrReader(io.ErrUnexpectedEOF)) }
	for _, server := range []*stub{{reply: reply}, {reply: reply, wrap: lostConnection}} {
		resp, err := chat(t, server.provider(t, "custom/m", provider.Options{}), false)
		if !errors.Is(err, nanoagent.ErrCutStream) || resp == nil || resp.Usage.OutputTokens < 6000 {
			t.Errorf("got %+v, %v", resp, err)
		}
	}
}

func TestAnEmptyGeminiFragmentLeavesBrokenArgumentsBroken(t *testing.T) {
	server := &stub{reply: js(`{'candidates':[{'content':{'parts':[` +
		`{'functionCall':{'name':'purge','args':'{only'}},{'functionCall':{'args':{}}}]},'finishReason':'STOP'}]}`)}
	resp, err := chat(t, server.provider(t, "gemini", provider.Options{}), false)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, summary(resp), "{only")
}
