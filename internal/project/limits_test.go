//go:build linux

package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/files"
	"github.com/nanoagent/nanoagent/tools/shell"
)

// memoryCap is what a case may add to a fresh process.
const memoryCap = 512 << 20

// capped runs body in a child process, which dies if it passes memoryCap.
func capped(t *testing.T, name string, body func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		if os.Getenv("NANOAGENT_CAPPED") != "" {
			capMemory(t)
			body(t)
			return
		}
		if out, err := runCapped(t); err != nil || !strings.Contains(out, "--- PASS: "+t.Name()) {
			t.Errorf("%v\n%.3000s", err, out)
		}
	})
}

func runCapped(t *testing.T) (string, error) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's own memory would count; run without -race")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), "NANOAGENT_CAPPED=1", "GOMAXPROCS=2") // each thread's stack counts too
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func capMemory(t *testing.T) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		t.Fatal(err)
	}
	var pages, other uint64
	if _, err := fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &pages); err != nil {
		t.Fatal(err)
	}
	limit := pages*uint64(os.Getpagesize()) + memoryCap
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		t.Fatal(err)
	}
}

func TestLimitsTheCapItselfHolds(t *testing.T) {
	if os.Getenv("NANOAGENT_CAPPED") != "" {
		capMemory(t)
		var hoard [][]byte
		for range 2 * memoryCap >> 20 {
			hoard = append(hoard, make([]byte, 1<<20))
		}
		t.Log(len(hoard))
	} else if out, err := runCapped(t); err == nil || !strings.Contains(out, "runtime.") {
		t.Errorf("twice the cap was allowed: %v\n%.1000s", err, out)
	}
}

// says checks that a message is short enough to read and names its cause.
func says(t *testing.T, message string, most int, want string) {
	t.Helper()
	if len(message) > most || !strings.Contains(message, want) {
		t.Errorf("want at most %d bytes that hold %q, got %d: %.500q", most, want, len(message), message)
	}
}

func TestLimitsOfReplies(t *testing.T) {
	const sse, chat = "text/event-stream", provider.Chat
	text := strings.Repeat("x", 32<<10)
	event := func(format string) string { return "data: " + fmt.Sprintf(format, text) + "\n\n" }
	for _, c := range []struct {
		name                     string
		protocol                 provider.Protocol
		contentType, head, again string
	}{
		{"body", chat, "application/json", `{"choices":[{"message":{"content":"`, text},
		{"line", chat, sse, `data: {"choices":[{"delta":{"content":"`, text},
		{"event", chat, sse, "", "data: " + text + "\n"},
		{"chat_text", chat, sse, "", event(`{"choices":[{"delta":{"content":%q}}]}`)},
		{"chat_arguments", chat, sse, "", event(`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":%q}}]}}]}`)},
		{"responses_text", provider.Responses, sse, "", event(`{"type":"response.output_text.delta","output_index":0,"delta":%q}`)},
		{"anthropic_text", provider.Anthropic, sse,
			`data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}` + "\n\n",
			event(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":%q}}`)},
		{"gemini_text", provider.Gemini, sse, "", event(`{"candidates":[{"content":{"parts":[{"text":%q}]}}]}`)},
		{"gemini_calls", provider.Gemini, sse, "",
			`data: {"candidates":[{"content":{"parts":[` + strings.Repeat(`{"functionCall":{"name":"f"}},`, 1000) + `{}]}}]}` + "\n\n"},
	} {
		capped(t, c.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				for _, err := io.WriteString(w, c.head); err == nil; {
					_, err = io.WriteString(w, c.again)
				}
			}))
			defer server.Close()
			model, err := provider.New(modelOf[c.protocol], provider.Options{Protocol: c.protocol, BaseURL: server.URL, APIKey: "test"})
			if err != nil {
				t.Fatal(err)
			}
			agent, question := &nanoagent.Agent{Provider: model}, []nanoagent.Message{nanoagent.User("Hello")}
			if c.contentType == sse {
				for _, last := range agent.Stream(t.Context(), question) {
					err = last
				}
			} else {
				_, err = agent.Run(t.Context(), question)
			}
			if !errors.Is(err, nanoagent.ErrBadReply) {
				t.Fatalf("got %.1000v", err)
			}
			says(t, err.Error(), 1000, "MaxReplyBytes")
		})
	}
}

func TestLimitsOfArguments(t *testing.T) {
	type list struct {
		Items []int `json:"items"`
	}
	for _, c := range []struct {
		name, head, open, close, tail string
		times                         int
		want                          string
	}{
		{"deep", `{"items":`, "[", "]", "}", 4 << 20, "too large"},
		{"deep_and_small", `{"items":`, "[", "]", "}", 500, "nested"},
		{"deep_and_malformed", `{items:`, "[", "]", ",}", 10_000, "too large"},
		{"deep_and_open", "", `{"items":`, "", "", 1 << 20, "too large"},
		{"deep_in_a_string", `{"items":"`, "[", "]", `"}`, 100_000, "items"},
		{"huge_and_malformed", `{items:[`, "1,", "", "]}", 12 << 20, "too large"},
		{"huge_and_wrong", `{"items":[`, "{},", "", "{}]}", 8 << 20, "invalid arguments"},
		{"large_and_wrong", `{"items":[`, "{},", "", "{}]}", 1 << 20, "invalid arguments"},
	} {
		capped(t, c.name, func(t *testing.T) {
			args := c.head + strings.Repeat(c.open, c.times) + strings.Repeat(c.close, c.times) + c.tail
			tool := nanoagent.NewTool("sum", "", func(context.Context, list) (string, error) { return "", nanoagent.Abort(errors.New("the tool ran")) })
			model := providertest.New(t, providertest.Call("sum", args), providertest.Reply("Sorry."))
			agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(tool)}
			res, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Add them.")})
			if err != nil {
				t.Fatal(err)
			}
			says(t, res.Messages[1].Text(), 4096, c.want)
		})
	}
}

func TestLimitsOfSchemas(t *testing.T) {
	for name, schema := range map[string]func() string{
		"wide": func() string {
			var b strings.Builder
			for i := range 500_000 {
				fmt.Fprintf(&b, `"p%d":{"type":"string"},`, i)
			}
			return `{"type":"object","properties":{` + b.String() + `"last":{}}}`
		},
		"deep": func() string {
			return strings.Repeat(`{"type":"object","properties":{"a":`, 4000) + "{}" + strings.Repeat("}}", 4000)
		},
	} {
		capped(t, name, func(t *testing.T) {
			tool := nanoagent.NewRawTool("big", "", json.RawMessage(schema()), func(context.Context, json.RawMessage) (string, error) { return "", nil })
			says(t, fmt.Sprint(new(nanoagent.Registry).Register(tool)), 1000, "schema")
		})
	}
}

func TestLimitsOfTools(t *testing.T) {
	for _, c := range []struct{ name, tool, args, want string }{
		{"read_zeros", "read_file", `{"path":"zeros"}`, "binary"},
		{"read_text", "read_file", `{"path":"text"}`, "offset"},
		{"read_one_line", "read_file", `{"path":"line"}`, "skip_bytes"},
		{"edit", "edit_file", `{"path":"text","old_text":"a","new_text":"b"}`, "32 MiB"},
		{"exec", "exec", `{"command":"yes","timeout":1}`, "timed out"},
		{"exec_past_the_cap", "exec", `{"command":"yes | head -c 600000000","timeout":240}`, "bytes"},
	} {
		capped(t, c.name, func(t *testing.T) {
			dir := t.TempDir()
			for name, head := range map[string]string{"zeros": "", "text": strings.Repeat("a line\n", 20_000), "line": strings.Repeat("a", 200_000)} {
				path := filepath.Join(dir, name)
				if err := errors.Join(os.WriteFile(path, []byte(head), 0o600), os.Truncate(path, 10<<30)); err != nil {
					t.Fatal(err)
				}
			}
			tools, err1 := files.New(files.Options{Workspace: dir})
			command, err2 := shell.New(shell.Options{Workspace: dir, Home: t.TempDir(), Approval: shell.ApproveNever})
			if err := errors.Join(err1, err2); err != nil {
				t.Fatal(err)
			}
			out, err := nanoagent.NewRegistry(append(tools, command)...).Call(t.Context(), c.tool, json.RawMessage(c.args))
			if err != nil {
				out.Parts = append(out.Parts, nanoagent.Text(err.Error()))
			}
			says(t, out.Text(), 64<<10, c.want)
		})
	}
}
