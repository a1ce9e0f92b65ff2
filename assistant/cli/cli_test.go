package cli_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/cli"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

var holds = hometest.Holds

// A user runs the command from the folder "project" of their home.
type user struct {
	*hometest.Home
	t     testing.TB
	stdin string
}

func newUser(t testing.TB) *user { return &user{Home: hometest.New(t), t: t} }

// guide is the config that guides in circulation give.
func guide(url, key, model string) string {
	return fmt.Sprintf(`{
  "providers": {"default": {"type": "litellm", "base_url": %q, "api_key": %q, "model": %q, "max_tokens": 4096, "temperature": 0.7, "reasoning_effort": "medium"}},
  "agent": {"memory_window": 6, "max_iterations": 20, "workspace": "./workspace", "restrict_to_workspace": true},
  "channels": {"cli": {"enabled": true, "send_tool_hints": true, "send_progress": true}},
  "tools": {"exec": {"timeout": 30, "path_append": ""}}
}`, url, key, model)
}

// withVendor puts the guide's config, for a fake vendor, in the current folder.
func (u *user) withVendor(answer providertest.Step) *providertest.Server {
	server := providertest.NewServerFunc(u.t, answer)
	server.SetKey("sk-hush")
	u.Write("project/config.json", guide(server.URL, "sk-hush", "claude-sonnet-4-5"))
	return server
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (u *user) env(out, errs *output) cli.Env {
	return cli.Env{In: strings.NewReader(u.stdin), Out: out, Err: errs, Getenv: u.Getenv, Dir: u.Path("project")}
}

// exit runs the command, and checks its exit code.
func (u *user) exit(want int, args ...string) (stdout, stderr string) {
	u.t.Helper()
	var out, errs output
	if got := cli.Run(u.t.Context(), args, u.env(&out, &errs)); got != want {
		u.t.Errorf("%q exits with %d, want %d:\n%s%s", args, got, want, &out, &errs)
	}
	holds(u.t, out.String()+errs.String(), "!sk-hush")
	return out.String(), errs.String()
}

func (u *user) run(args ...string) string {
	u.t.Helper()
	stdout, _ := u.exit(0, args...)
	return stdout
}

func (u *user) fail(args ...string) string {
	u.t.Helper()
	stdout, stderr := u.exit(1, args...)
	return stdout + stderr
}

// start runs a command that lasts, until the test ends.
func (u *user) start(args ...string) *output {
	ctx, cancel := context.WithCancel(context.Background())
	out, code := new(output), make(chan int)
	go func() { code <- cli.Run(ctx, args, u.env(out, out)) }()
	u.t.Cleanup(func() {
		if cancel(); <-code != 0 {
			u.t.Errorf("%q failed:\n%s", args, out)
		}
	})
	return out
}

func (u *user) await(want string, read func() string) {
	u.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(read(), want); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.t.Fatalf("no %q came in:\n%s", want, read())
		}
	}
}

func TestNewUserFollowsTheGuide(t *testing.T) {
	u := newUser(t)
	server := u.withVendor(hometest.Model)
	u.Write("project/workspace/README.md", "Figs need sun.")
	u.stdin = "hello\ncall read_file {\"path\": \"README.md\"}\nthree\nfour\nfive\n"
	out := u.run()
	if want := "Base URL:  " + server.URL + "\nModel:     claude-sonnet-4-5\n"; !strings.HasPrefix(out, want) {
		t.Errorf("want the start %q:\n%s", want, out)
	}
	holds(t, out, "echo: hello", `read_file("README.md")`, "Figs need sun.", "echo: five")
	holds(t, u.Read("project/workspace/memory/MEMORY.md"), "Likes tea")
	holds(t, u.Read("project/workspace/memory/HISTORY.md"), "They said hello.")
	holds(t, string(server.Requests()[0].Body), `"max_tokens":4096`, `"temperature":0.7`)
}

func TestLlamaCpp(t *testing.T) {
	url := os.Getenv("NANOAGENT_LLAMA_URL")
	if url == "" {
		t.Skip(`set NANOAGENT_LLAMA_URL to a llama.cpp server with the key "test" and the model "tiny"`)
	}
	u := newUser(t)
	// The tiny model calls a tool at random, so it is not given the network or a shell.
	u.Write(".nanoagent/config.json", `{"tools": {"web": {"enable": false}, "exec": {"enable": false}}}`)
	u.Write("project/config.json", guide(url+"/v1", "test", "tiny"))
	holds(t, u.run("doctor"), "the model answered")
	holds(t, u.run("models"), "tiny")
	holds(t, u.run("-m", "hello"), "ok")
	holds(t, u.run("sessions", "show", "cli:direct"), "↳", "assistant: ok")
}

func TestOneAnswer(t *testing.T) {
	u := newUser(t)
	server := providertest.NewServerFunc(t, hometest.Model)
	u.Env["OPENAI_API_KEY"], u.Env["OPENAI_BASE_URL"] = "sk-hush", server.URL
	if out, errs := u.exit(0, "-m", "-one"); out != "echo: -one\n" || errs != "" {
		t.Errorf("got %q and %q", out, errs)
	}
	u.stdin = `call list_dir {"path": "."}`
	out, errs := u.exit(0, "--verbose", "-m", "-")
	holds(t, errs, "list_dir(", "level=")
	holds(t, out, "result:", "!list_dir", "!level=")
	requests := server.Requests()
	holds(t, string(requests[len(requests)-1].Body), "echo: -one")
}

func TestPipedInputJoinsTheMessage(t *testing.T) {
	u := newUser(t)
	server := u.withVendor(providertest.Reply("ok"))
	u.stdin = "/new\npanic: ```nil map```\n"
	u.run("-m", "explain")
	holds(t, server.Requests()[0].Request.Messages[0].Text(), "````\n/new\npanic: ```nil map```\n````\n\nexplain")
	holds(t, u.run("-m", "/help"), "/new starts")
}

func TestFailuresLeaveStandardOutputEmpty(t *testing.T) {
	for want, step := range map[string]providertest.Step{
		"providers.default.api_key in":  providertest.Fail(nanoagent.ErrAuth),
		"token limit; raise max_tokens": providertest.Together(providertest.Stream("Half"), providertest.Respond(nanoagent.Response{Finish: nanoagent.FinishLength})),
	} {
		u := newUser(t)
		u.withVendor(step)
		out, errs := u.exit(1, "-m", "hello")
		if holds(t, errs, want); out != "" {
			t.Errorf("got %q", out)
		}
	}
}

func TestApprovalsAreDeclinedWithNoTerminal(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"tools": {"exec": {"needs_approval": true}}}`)
	u.stdin = "y\n"
	holds(t, u.run("-m", `call exec {"command": "echo x > made"}`), "declined")
	if _, err := os.Stat(u.Path("project/workspace/made")); err == nil {
		t.Error("the command ran")
	}
}

func TestInterrupt(t *testing.T) {
	u := newUser(t)
	ctx, cancel := context.WithCancel(t.Context())
	u.withVendor(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		cancel()
		return providertest.Hang()(ctx, req)
	})
	if code := cli.Run(ctx, []string{"-m", "hello"}, u.env(new(output), new(output))); code != 130 {
		t.Errorf("got the exit code %d", code)
	}
}

func TestEmptyEnvironment(t *testing.T) {
	u := newUser(t)
	clear(u.Env)
	holds(t, u.run("version")+u.run("--version"), "nanoagent ")
	holds(t, u.run("help")+u.run("-h")+u.run("cron", "--help"), "nanoagent doctor")
	holds(t, u.fail("-m", "hello"), "is not set", "NANOAGENT_HOME")
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	for want, args := range map[string][]string{
		"is not a command": {"hello"}, `"world" is not`: {"-m", "hello", "world"}, "empty": {"-m", " "}, "not defined": {"--colour"},
		"does not go with": {"sessions", "--listen", "x"}, "needs a session's id": {"sessions", "show"}, `argument "frob"`: {"cron", "frob"},
		`--every does not go with "nanoagent cron"`: {"cron", "--every", "1h"}, "Europe/Berlin": {"cron", "add", "x", "--cron", "@daily", "--tz", "Mars"},
		"needs --at": {"cron", "add", "x"}, "has passed": {"cron", "add", "x", "--at", "2001-01-01 10:00"},
		"needs nanobot's home": {"import"}, "unexpected argument": {"init", "x"}, "wechat": {"login"},
	} {
		_, errs := newUser(t).exit(2, args...)
		holds(t, errs, want)
	}
}

func TestFlagsGoAnywhere(t *testing.T) {
	u := newUser(t)
	u.Write("other.json", `{"providers": {"mine": {"base_url": "https://llm.example"}}}`)
	holds(t, u.run("--config", u.Path("other.json"), "providers"), "mine (in use)")
	holds(t, u.run("providers", "-c="+u.Path("other.json"), "-v"), "mine (in use)")
}

func TestInitAndImportNeedNoKey(t *testing.T) {
	u := newUser(t)
	holds(t, u.run("init"), "config.json", "SOUL.md", "api_key")
	u.Write(".nanoagent/workspace/SOUL.md", "Mine")
	holds(t, u.run("init")+u.Read(".nanoagent/workspace/SOUL.md"), "Mine", "!Wrote")
	holds(t, u.fail("-m", "hello"), "no model is configured")
	holds(t, u.run("providers"), "none (DEEPSEEK_API_KEY)")
	holds(t, u.run("import", "../nanobot/testdata/home", "--owner", "telegram:41"), "  config.json", "session telegram:41 (owner: you)", "Not carried over")
	holds(t, u.run("sessions"), "cli:direct", "telegram:41", "discord:900")
	holds(t, u.run("cron"), "0 6 * * 0", "no running scheduler")
	holds(t, u.fail("-m", "hello"), "providers.deepseek.api_key: the variable BOAT_KEY is not set")
}

func TestSessions(t *testing.T) {
	u := newUser(t)
	u.withVendor(providertest.Reply("\x1b[2Jplain"))
	u.run("-m", "hello")
	holds(t, u.run("sessions", "show", "cli:direct", "--owner", "you"), "user: hello", "assistant: plain", "!\x1b")
	holds(t, u.fail("sessions", "show", "cli:direct", "--owner", "other"), "no session")
	u.run("sessions", "delete", "cli:direct")
	holds(t, u.run("sessions"), "!cli:direct")
	holds(t, u.fail("sessions", "delete", "cli:direct"), "no session")
}

func TestCronJobsFireInTheGateway(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	out, errs := u.exit(0, "cron", "add", "water the figs", "--every", "1s")
	holds(t, errs, "no running scheduler")
	id := strings.Fields(out)[1]
	u.run("cron", "disable", id)
	holds(t, u.run("cron"), "disabled")
	u.run("cron", "enable", id)
	holds(t, u.run("cron", "add", "later", "--at", "2099-01-02 03:04", "--tz", "UTC"), "2099-01-0")
	u.start("gateway")
	u.await("cli:direct", func() string { return u.run("sessions") })
	u.await("water the figs", func() string { return u.run("sessions", "show", "cli:direct") })
	holds(t, u.run("cron"), "!no running scheduler")
	u.run("cron", "remove", id)
	holds(t, u.fail("cron", "remove", id)+u.fail("cron", "enable", id), "no such job")
	_, errs = u.exit(2, "cron", "add", "tea", "--every", "60")
	holds(t, errs, "needs a unit")
}

func Example() {
	code := cli.Run(context.Background(), []string{"frob"}, cli.Env{In: os.Stdin, Out: os.Stdout, Err: os.Stdout, Getenv: os.Getenv})
	fmt.Println(code)
	// Output:
	// nanoagent: "frob" is not a command; to ask something, write nanoagent -m "the whole question". See "nanoagent help".
	// 2
}

// BenchmarkRun is -m without the start of a process, which cmd/nanoagent measures.
func BenchmarkRun(b *testing.B) {
	u := newUser(b)
	server := providertest.NewServerFunc(b, hometest.Model)
	u.Env["CUSTOM_BASE_URL"], u.Env["MODEL"] = server.URL, "m"
	for b.Loop() {
		u.run("-m", "hello")
	}
}

// One schema that the server cannot compile would spoil every call. No tool runs here.
func TestLlamaTakesAllDefaultTools(t *testing.T) {
	url := os.Getenv("NANOAGENT_LLAMA_URL")
	if url == "" {
		t.Skip(`set NANOAGENT_LLAMA_URL to a llama.cpp server with the key "test" and the model "tiny"`)
	}
	u := newUser(t)
	server := providertest.NewServer(t, providertest.Reply("hi"))
	u.Env["OPENAI_API_KEY"], u.Env["OPENAI_BASE_URL"] = "sk-hush", server.URL
	u.exit(0, "-m", "hello")

	req := &nanoagent.Request{Messages: []nanoagent.Message{nanoagent.User("hello")},
		Tools: server.Requests()[0].Request.Tools, Settings: nanoagent.Settings{MaxTokens: 300}}
	llama, err := provider.New("llamacpp/tiny", provider.Options{BaseURL: url, APIKey: "test"})
	if err != nil {
		t.Fatal(err)
	}
	if resp, err := llama.Chat(t.Context(), req); err != nil || len(req.Tools) != 14 || len(resp.Message.ToolCalls()) == 0 {
		t.Errorf("with %d tools: %+v, %v", len(req.Tools), resp, err)
	}
}

func TestAnswerHoldsNoEscapeCode(t *testing.T) {
	u := newUser(t)
	u.withVendor(providertest.Reply("a\x07\x1b[31m\tb\n你"))
	if got := u.run("-m", "hello"); got != "a\tb\n你\n" {
		t.Errorf("got %q", got)
	}
}

func TestChatWarnsOfAMemoryThatItCannotRead(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	u.Write("project/workspace/memory/MEMORY.md", "- caf\xe9")
	_, errs := u.exit(0)
	holds(t, errs, "MEMORY.md", "UTF-8")
}

func TestATimeThatTheClocksSkipRunsAtTheChange(t *testing.T) {
	u := newUser(t)
	u.run("cron", "add", "tea", "--at", "2099-03-29 02:30", "--tz", "Europe/Berlin")
	holds(t, u.run("cron"), "2099-03-29T03:00:00+02:00")
}

func TestProvidersSayWhatAnEntryLacks(t *testing.T) {
	u := newUser(t)
	u.Write(".nanoagent/config.json", `{"providers": {"default": {"api_key": "sk-hush"}}}`)
	holds(t, u.run("providers"), "needs a base_url")
	holds(t, u.fail("models", "nobody"), `"nobody" is neither`, "!agent.provider")
}
