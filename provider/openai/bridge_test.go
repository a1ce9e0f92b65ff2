package openai_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/openai"
	"github.com/nanoagent/nanoagent/providertest"
)

// A spy notes where a request would have gone.
type spy struct{ saw string }

func (s *spy) Do(r *http.Request) (*http.Response, error) {
	s.saw = fmt.Sprintf("%s %q %q %q", r.URL, r.Header["Authorization"], r.Header["Api-Key"], r.Header["Openai-Organization"])
	return nil, errors.ErrUnsupported
}

func TestFromConfigSendsWhereGoOpenAIWould(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "not-this")
	t.Setenv("CUSTOM_API_KEY", "not-this")
	plain, azure := goopenai.DefaultConfig("key"), goopenai.DefaultAzureConfig("key", "https://azure.test/")
	org, keyless, entra := plain, goopenai.DefaultConfig(""), azure
	org.OrgID, keyless.BaseURL = "org", "http://local.test/v1/"
	entra.APIType, entra.AzureModelMapperFunc = goopenai.APITypeAzureAD, func(string) string { return "mapped" }
	for _, config := range []goopenai.ClientConfig{plain, org, keyless, azure, entra} {
		theirs, ours := &spy{}, &spy{}
		config.HTTPClient = theirs
		_, _ = goopenai.NewClientWithConfig(config).CreateChatCompletion(t.Context(), goopenai.ChatCompletionRequest{Model: "gpt-5"})
		config.HTTPClient = ours
		p, err := openai.FromConfig(config, "gpt-5")
		if err != nil || ours.saw != "" {
			t.Fatalf("got %v after sending %q", err, ours.saw)
		}
		if _, err = p.Chat(t.Context(), &nanoagent.Request{}); !errors.Is(err, errors.ErrUnsupported) || ours.saw != theirs.saw {
			t.Errorf("got %v\n ours: %s\ntheirs: %s", err, ours.saw, theirs.saw)
		}
	}
	for _, config := range []goopenai.ClientConfig{{}, goopenai.DefaultAnthropicConfig("key", "")} {
		if _, err := openai.FromConfig(config, "m"); err == nil {
			t.Errorf("the type %q was accepted", config.APIType)
		}
	}
}

func image(url string) []goopenai.ChatMessagePart {
	return []goopenai.ChatMessagePart{{Type: "text", Text: "See."}, {Type: "image_url", ImageURL: &goopenai.ChatMessageImageURL{URL: url}}}
}

func TestMessagesConvertBothWays(t *testing.T) {
	history := []goopenai.ChatCompletionMessage{
		{Role: "system", Content: "Be brief."},
		{Role: "user", MultiContent: image("data:image/png;base64,iVBORw0KGgo=")},
		{Role: "assistant", ReasoningContent: "hm", ToolCalls: []goopenai.ToolCall{{ID: "1", Type: "function", Function: goopenai.FunctionCall{Name: "f", Arguments: `{"a":1}`}}}},
		{Role: "tool", ToolCallID: "1", Content: "done"},
		{Role: "user", Content: "More."},
	}
	instructions, msgs, err := openai.FromMessages(history)
	if err = errors.Join(err, providertest.CheckHistory(msgs)); err != nil || msgs[2].ToolName != "f" {
		t.Fatalf("got %+v, %v", msgs, err)
	}
	back, err := openai.ToMessages(instructions, msgs)
	if diff := cmp.Diff(history, back); diff != "" || err != nil {
		t.Errorf("got %v and (-want +got):\n%s", err, diff)
	}

	shot := nanoagent.Message{Role: nanoagent.RoleTool, Parts: msgs[0].Parts}
	back, err = openai.ToMessages("", []nanoagent.Message{shot, msgs[2]})
	if err != nil || len(back) != 3 || back[1].Role != "tool" || len(back[2].MultiContent) != 2 {
		t.Errorf("a tool's image became %+v, %v", back, err)
	}

	_, msgs, err = openai.FromMessages([]goopenai.ChatCompletionMessage{
		history[4], {Role: "assistant", FunctionCall: &goopenai.FunctionCall{Name: "f", Arguments: "{a"}}, {Role: "function", Name: "f", Content: "done"},
	})
	if err = errors.Join(err, providertest.CheckHistory(msgs)); err != nil || msgs[1].ToolCalls()[0].RawArgs != "{a" {
		t.Errorf("a function call became %+v, %v", msgs, err)
	}
}

func TestConversionLosesNothingSilently(t *testing.T) {
	_, _, remote := openai.FromMessages([]goopenai.ChatCompletionMessage{{Role: "user", MultiContent: image("https://example.com/a.png")}})
	_, _, role := openai.FromMessages([]goopenai.ChatCompletionMessage{{Role: "critic"}})
	_, pdf := openai.ToMessages("", []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.File([]byte("%PDF-1.7"))}}})
	for want, err := range map[string]error{"data URL": remote, "critic": role, "application/pdf": pdf} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
