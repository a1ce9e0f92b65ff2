package assistant_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/mcp"
	"github.com/nanoagent/nanoagent/tools/shell"
)

var (
	owner = gateway.Direct()
	guest = bus.Chat{Owner: "telegram:7", Address: bus.Address{Channel: "telegram", Chat: "7"}}
	holds = hometest.Holds
)

// A rig is an assistant, and the last request that its model got.
type rig struct {
	*hometest.Home
	*assistant.Assistant
	t    *testing.T
	last *nanoagent.Request
}

func start(t *testing.T, h *hometest.Home) *rig {
	t.Helper()
	r := &rig{Home: h, t: t}
	var err error
	r.Assistant, err = assistant.New(t.Context(), h.Config(), assistant.Options{
		Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			r.last = req.Clone()
			return hometest.Model(ctx, req)
		}),
	})
	h.Must(err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) say(chat bus.Chat, format string, args ...any) string {
	r.t.Helper()
	g, err := gateway.New(r.GatewayOptions())
	r.Must(err)
	answer, err := g.Ask(r.t.Context(), chat, fmt.Sprintf(format, args...), gateway.AskOptions{})
	r.Must(err)
	return answer
}

func (r *rig) tools(chat bus.Chat) (names []string) {
	r.say(chat, "hello")
	for _, spec := range r.last.Tools {
		names = append(names, spec.Name)
	}
	return names
}

func TestDefaultTools(t *testing.T) {
	want := strings.Fields("cron edit_file exec forget list_dir message read_file read_result remember search_history spawn web_fetch web_search write_file")
	h := hometest.New(t)
	r := start(t, h)
	if got := r.tools(owner); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	holds(t, r.say(owner, `call web_search {"query": "tea"}`), "BRAVE_API_KEY")
	h.Write(".nanoagent/config.json", `{"tools": {"exec": {"enable": false}, "web": {"enable": false}, "file": {"enable": false}}}`)
	if got := start(t, h).tools(owner); !slices.Equal(got, strings.Fields("cron forget message read_result remember search_history spawn")) {
		t.Errorf("got %q", got)
	}
}

func TestPromptIsStableAndFollowsItsFiles(t *testing.T) {
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", `{"agent": {"timezone": "Asia/Tokyo", "disabled_skills": ["off"]}}`)
	for _, name := range []string{"AGENTS", "SOUL", "USER", "TOOLS"} {
		h.Write(".nanoagent/workspace/"+name+".md", "\ufeffText of\r\n"+name)
	}
	h.Write(".nanoagent/workspace/skills/tea/SKILL.md", "---\ndescription: About tea.\n---\nSteep it.")
	h.Write(".nanoagent/workspace/skills/off/SKILL.md", "About nothing.")
	h.Write(".nanoagent/workspace/skills/bad/SKILL.md", "---\n[")
	h.Write(".nanoagent/workspace/skills/rare/SKILL.md", "---\nmetadata: {nanobot: {requires: {bins: [no-such-program], env: [RARE]}}}\n---")
	r := start(t, h)
	r.say(owner, "one")
	first := r.last
	holds(t, first.Instructions, "Text of\nAGENTS", "Text of\nSOUL", "Text of\nUSER", "Text of\nTOOLS", "tea: About tea.",
		"needs the program no-such-program, $RARE", "!Steep it.", "!About nothing.", "!Time:")
	holds(t, first.Messages[0].Text(), "+09:00 (Asia/Tokyo)", "Chat: cli:direct")

	r = start(t, h)
	r.say(owner, "two")
	if r.last.Instructions != first.Instructions || r.last.Messages[0].Text() != first.Messages[0].Text() {
		t.Errorf("the second request does not extend the first:\n%s", r.last.Instructions)
	}
	h.Write(".nanoagent/workspace/USER.md", "Edited")
	r.say(owner, "three")
	holds(t, r.last.Instructions, "Edited")
}

func TestPromptFilesCannotLeadOutOrHang(t *testing.T) {
	h := hometest.New(t)
	h.Write("secret", "hush")
	h.Write("w/TOOLS.md", strings.Repeat("long ", 20_000))
	h.Write("w/SOUL.md", strings.Repeat("huge ", 300_000))
	if os.Symlink("../secret", h.Path("w/USER.md")) != nil || exec.Command("mkfifo", h.Path("w/AGENTS.md")).Run() != nil {
		t.Skip("needs links and pipes")
	}
	got, problems := assistant.Prompt{Workspace: h.Path("w")}.Build()
	holds(t, got, "long", "!hush", "!huge")
	if len(problems) != 4 || len(got) > 33<<10 {
		t.Errorf("got %d bytes, and %q", len(got), problems)
	}
}

func TestPeopleShareNothingPrivate(t *testing.T) {
	for _, restrict := range []bool{true, false} {
		h := hometest.New(t)
		h.Env["TOKEN"] = "hush-env"
		h.Write(".nanoagent/config.json", fmt.Sprintf(`{"providers": {"groq": {"api_key": "hush-config"}}, "agent": {"workspace": "~/w"},
			"tools": {"restrict_to_workspace": %v, "exec": {"allowed_env_keys": ["TOKEN"]}}}`, restrict))
		for _, name := range []string{"USER.md", "AGENTS.md", "TOOLS.md", "memory/MEMORY.md", "skills/mine/SKILL.md"} {
			h.Write("w/"+name, "hush-owner")
		}
		h.Write("w/SOUL.md", "A cheerful soul")
		h.Write("outside", "hush-outside")
		h.Write(".nanoagent/skills/tea/SKILL.md", "---\ndescription: About tea.\n---\nSteep it.")
		r := start(t, h)
		r.say(owner, "hush-session")
		holds(t, r.last.Instructions, "<memory>\nhush-owner")
		r.say(guest, `call write_file {"path": "memory/MEMORY.md", "content": "hush-guest"}`)
		r.say(guest, "hello")
		holds(t, r.last.Instructions, "A cheerful soul", "About tea.", "!hush-owner")
		holds(t, r.last.Messages[len(r.last.Messages)-1].Text(), "hush-guest")

		sessions, _ := filepath.Glob(h.Path(".nanoagent/sessions/*/*.jsonl"))
		if len(sessions) != 2 {
			t.Fatalf("got the sessions %q", sessions)
		}
		closed := append(sessions, h.Path(".nanoagent/config.json"))
		guestMemory := filepath.Join(assistant.Workspace(h.Config(), guest.Owner), "memory", "MEMORY.md")
		for chat, paths := range map[bus.Chat][]string{owner: {guestMemory}, guest: {h.Path("w/USER.md"), h.Path("outside")}} {
			for _, path := range append(paths, closed...) {
				holds(t, r.say(chat, `call read_file {"path": %q}`, path), "Error", "!hush")
				if shell.Check() == nil {
					holds(t, r.say(chat, `call exec {"command": "cat '%s'"}`, path), "denied", "!hush")
				}
			}
			skill := h.Path(".nanoagent/skills/tea/SKILL.md")
			holds(t, r.say(chat, `call read_file {"path": %q}`, skill), "Steep it.")
			holds(t, r.say(chat, `call write_file {"path": %q, "content": "x"}`, skill), "Error")
		}
		if got := r.say(owner, `call read_file {"path": %q}`, h.Path("outside")); strings.Contains(got, "hush-outside") == restrict {
			t.Errorf("with restrict_to_workspace %v, got %s", restrict, got)
		}
		if shell.Check() == nil {
			holds(t, r.say(owner, `call exec {"command": "echo $TOKEN"}`), "hush-env")
			holds(t, r.say(guest, `call exec {"command": "echo $TOKEN"}`), "!hush-env")
		}
	}
}

func TestMCPServersAreTheOwnersUnlessShared(t *testing.T) {
	ping := nanoagent.NewTool("ping", "Answers.", func(context.Context, struct{}) (string, error) { return "pong", nil })
	server := httptest.NewServer(mcp.Handler(nanoagent.NewRegistry(ping), mcp.ServeOptions{}))
	t.Cleanup(server.Close)
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", fmt.Sprintf(`{"tools": {"mcpServers": {"mine": {"url": %q}, "ours": {"url": %[1]q, "shared": true, "needs_approval": true},
		"dead": {"command": "no-such-program"}, "off": {"command": "${UNSET}", "disabled": true}}}}`, server.URL))
	r := start(t, h)
	holds(t, r.say(owner, "call mcp_mine_ping {}"), "pong")
	holds(t, r.say(owner, "call mcp_ours_ping {}"), "declined", "!pong")
	holds(t, strings.Join(r.tools(guest), " "), "mcp_ours_ping", "!mcp_mine_ping")
}

func TestChatTakesOverAConversationKeptUnderItsName(t *testing.T) {
	r := start(t, hometest.New(t))
	r.say(guest, `call cron {"action": "add", "message": "before", "every_seconds": 3600}`)
	promoted := bus.Chat{Address: guest.Address}
	holds(t, r.say(promoted, `call cron {"action": "list"}`), "before")
	holds(t, strings.Join(providertest.Transcript(r.last.Messages), "\n"), "every_seconds")
	if owners, err := r.Storage().Sessions.Owners(t.Context()); err != nil || !slices.Equal(owners, []string{""}) {
		t.Errorf("got the owners %q, %v", owners, err)
	}
}

func TestFallbackHasItsOwnSettings(t *testing.T) {
	down, up := providertest.NewServer(t, providertest.Status(503, 0)), providertest.NewServer(t, providertest.Reply("covered"))
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", fmt.Sprintf(`{"agent": {"model": "a/m", "max_tokens": 9, "fallback_models": ["spare"]},
		"model_presets": {"spare": {"provider": "b", "model": "n", "max_tokens": 77}},
		"providers": {"a": {"base_url": %q}, "b": {"base_url": %q, "extra_body": {"top_k": 2}, "extra_headers": {"X-App": "1"}}}}`, down.URL, up.URL))
	a, err := assistant.New(t.Context(), h.Config(), assistant.Options{})
	h.Must(err)
	defer a.Close()
	if answer, err := a.Ask(t.Context(), "hello", gateway.AskOptions{}); answer != "covered" || err != nil {
		t.Fatalf("got %q, %v", answer, err)
	}
	req := up.Requests()[0]
	holds(t, string(req.Body)+fmt.Sprint(req.Header), `"max_tokens":77`, `"top_k":2`, `"model":"n"`, "X-App:[1]")
}

func TestSettingsOfTheHostAndTheConfigBothCount(t *testing.T) {
	vendor := providertest.NewServer(t, providertest.Reply("hi"))
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", fmt.Sprintf(`{"agent": {"model": "m", "max_tokens": 9, "temperature": 0.5}, "providers": {"default": {"base_url": %q}}}`, vendor.URL))
	a, err := assistant.New(t.Context(), h.Config(), assistant.Options{})
	h.Must(err)
	defer a.Close()
	agent, err := a.Agent(t.Context(), "")
	h.Must(err)
	agent.Settings.MaxTokens = 77
	_, err = agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("hello")})
	h.Must(err)
	holds(t, string(vendor.Requests()[0].Body), `"max_tokens":77`, `"temperature":0.5`)

	r := start(t, h) // with a provider of the host's
	if r.say(owner, "hello"); r.last.Settings.MaxTokens != 9 {
		t.Errorf("got %+v", r.last.Settings)
	}
}
