package provider_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

type recordedCall struct {
	Name      string
	Arguments any
}

type recording struct {
	Status        int
	ErrorContains string `json:"error_contains"`
	Text          *string
	Reasoning     *string
	ToolCalls     *[]recordedCall `json:"tool_calls"`
	Finish        *nanoagent.Finish
	InputTokens   *int `json:"input_tokens"`
	OutputTokens  *int `json:"output_tokens"`
}

var recordedKinds = map[string]error{
	"error-context": nanoagent.ErrContextFull, "error-429": nanoagent.ErrRateLimit, "groq-error": nanoagent.ErrBadCall,
	"error-flat": nanoagent.ErrUnknownModel, "error-string": nanoagent.ErrUnknownModel,
	"openai-error-midstream": nanoagent.ErrQuota, "openrouter-error-midstream": nanoagent.ErrBadRequest,
}

func TestRecordings(t *testing.T) {
	dir := os.Getenv("NANOAGENT_WIRE_DIR")
	if dir == "" {
		t.Skip("set NANOAGENT_WIRE_DIR to a folder of recorded replies")
	}
	wants, _ := filepath.Glob(filepath.Join(dir, "*", "*.want.json"))
	if len(wants) == 0 {
		t.Fatal("no recordings in " + dir)
	}
	for _, path := range wants {
		base, protocol := strings.TrimSuffix(path, ".want.json"), filepath.Base(filepath.Dir(path))
		t.Run(protocol+"/"+filepath.Base(base), func(t *testing.T) {
			var want recording
			data, _ := os.ReadFile(path)
			if err := json.Unmarshal(data, &want); err != nil {
				t.Fatal(err)
			}
			contentType := "text/event-stream"
			body, err := os.ReadFile(base + ".sse")
			if err != nil {
				contentType = "application/json"
				body, _ = os.ReadFile(base + ".json")
			}
			for stream, wrap := range map[bool]func(io.Reader) io.Reader{true: iotest.OneByteReader, false: iotest.DataErrReader} {
				s := &stub{status: want.Status, header: http.Header{"Content-Type": {contentType}}, reply: string(body), wrap: wrap}
				resp, err := chat(t, s.provider(t, "custom/m", provider.Options{Protocol: provider.Protocol(protocol)}), stream)
				want.check(t, resp, err)
			}
		})
	}
}

func (want recording) check(t *testing.T, resp *nanoagent.Response, err error) {
	if want.ErrorContains != "" {
		if err == nil || !strings.Contains(err.Error(), want.ErrorContains) {
			t.Errorf("got the error %v, want %q", err, want.ErrorContains)
		}
		for name, kind := range recordedKinds {
			if strings.Contains(t.Name(), name) && !errors.Is(err, kind) {
				t.Errorf("got %v, want the kind %q", err, kind)
			}
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	calls := []recordedCall{}
	for _, c := range resp.Message.ToolCalls() {
		call := recordedCall{Name: c.Name}
		if err := json.Unmarshal(c.Args, &call.Arguments); err != nil {
			t.Error(err)
		}
		calls = append(calls, call)
	}
	for _, s := range []*string{want.Text, want.Reasoning} {
		if s != nil {
			*s = strings.TrimSpace(*s)
		}
	}
	same(t, want.Text, strings.TrimSpace(resp.Message.Text()))
	same(t, want.Reasoning, strings.TrimSpace(resp.Message.Reasoning()))
	same(t, want.ToolCalls, calls)
	same(t, want.Finish, resp.Finish)
	same(t, want.InputTokens, resp.Usage.InputTokens)
	same(t, want.OutputTokens, resp.Usage.OutputTokens)
	if strings.Contains(t.Name(), "refusal") && (resp.Finish != nanoagent.FinishContentFilter || resp.Message.Text() == "") {
		t.Errorf("got %s, want a refusal with its text", summary(resp))
	}
}

func same[T any](t *testing.T, want *T, got T) {
	t.Helper()
	if want != nil {
		if diff := cmp.Diff(*want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
