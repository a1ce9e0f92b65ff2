package nanobot_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/assistant/internal/starter"
	"github.com/nanoagent/nanoagent/assistant/nanobot"
	"github.com/nanoagent/nanoagent/providertest"
)

var holds = hometest.Holds

func newHome(t *testing.T, source string) *hometest.Home {
	h := hometest.New(t)
	h.Must(os.CopyFS(h.Path(".nanobot"), os.DirFS(source)))
	return h
}

func run(t *testing.T, h *hometest.Home, owners ...string) *nanobot.Report {
	t.Helper()
	r, err := nanobot.Import(t.Context(), h.Path(".nanobot"), nanobot.Options{Config: config.Options{Getenv: h.Getenv}, Owners: owners})
	h.Must(err)
	return r
}

func snapshot(h *hometest.Home, dir string) map[string]string {
	files := map[string]string{}
	h.Must(fs.WalkDir(os.DirFS(h.Dir), dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			files[name] = h.Read(name)
		}
		return err
	}))
	return files
}

// carryOn says something in a chat, as the gateway would key it, and returns what a strict vendor was sent.
func carryOn(t *testing.T, h *hometest.Home, channel, id, sender string) string {
	t.Helper()
	cfg := h.Config()
	cfg.Tools.MCPServers = nil
	model := providertest.New(t, providertest.Reply("Yes."))
	a, err := assistant.New(t.Context(), cfg, assistant.Options{Provider: model})
	h.Must(err)
	defer a.Close()
	g, err := gateway.New(a.GatewayOptions())
	h.Must(err)
	chat := bus.Chat{Address: bus.Address{Channel: channel, Chat: id}}
	if sender != "" {
		chat.Owner = gateway.OwnerOf(channel, cfg.Channels.Platforms()[channel].Owners, sender, "")
	}
	_, err = g.Ask(t.Context(), chat, "Still there?", gateway.AskOptions{})
	h.Must(err)
	req := model.Requests()[0]
	return req.Instructions + "\n" + strings.Join(providertest.Transcript(req.Messages), "\n")
}

func storage(t *testing.T, h *hometest.Home) *assistant.Storage {
	s, err := assistant.OpenStorage(t.Context(), h.Config(), nil)
	h.Must(err)
	return s
}

func transcript(t *testing.T, h *hometest.Home, key nanoagent.Key) string {
	msgs, err := (&nanoagent.Agent{Store: storage(t, h).Sessions}).Session(key).Messages(t.Context())
	h.Must(err)
	return strings.Join(providertest.Transcript(msgs), "\n")
}

func TestConversationsContinue(t *testing.T) {
	h := newHome(t, "testdata/home")
	h.Write(".nanobot/auth.json", `{"OPENAI_API_KEY": "${AUTH}", "tokens": {"a": 1}}`)
	h.Write("elsewhere", "x")
	linked := os.Symlink(h.Path("elsewhere"), h.Path(".nanobot/workspace/link")) == nil
	before := snapshot(h, ".nanobot")
	r := run(t, h, "telegram:41")
	notes := strings.Join(append(r.Notes, r.Advice...), "\n")
	holds(t, notes, "botName", "channels.slack", "tokens", "line 9 is unreadable", `"Chore"`, `"Broken"`, `user name "sailor"`)
	if linked {
		holds(t, notes, "workspace/link")
	}
	holds(t, h.Read(".nanoagent/config.json"), "${BOAT_KEY}", "!.nanobot", "!botName")
	holds(t, h.Read(".nanoagent/auth.json"), "${AUTH}")
	for _, name := range []string{"config.json", "auth.json"} {
		if info, err := os.Stat(h.Path(".nanoagent/" + name)); err != nil || info.Mode() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	holds(t, h.Read(".nanoagent/workspace/memory/HISTORY.md"), "[2026-02-01 09:00] Planned a trip.\nTwo days.", "no date", "[2026-08-02 10:30] Bought a flare.")
	holds(t, transcript(t, h, nanoagent.Key{ID: "telegram:41"}), "Ahoy there.", "At 14:05.", "!/status")
	holds(t, carryOn(t, h, "telegram", "41", "41"), "Owns a dinghy.", "Tying knots.", "Fears fog", "They met.", "High tide?", "dock.png", "tool: 14:05", "!Ahoy")
	holds(t, carryOn(t, h, "cli", "direct", ""), "Write the log", "outcome is unknown")
	holds(t, carryOn(t, h, "discord", "900", "77"), "Force 3.", "!dinghy", "!Fears fog")

	jobs, err := storage(t, h).Cron.List(t.Context())
	if err != nil || len(jobs) != 1 || jobs[0].Chat.Key() != (nanoagent.Key{ID: "telegram:41"}) || jobs[0].Schedule.TZ != "Europe/Oslo" {
		t.Errorf("got %+v, %v", jobs, err)
	}
	if diff := cmp.Diff(before, snapshot(h, ".nanobot")); diff != "" {
		t.Errorf("the source changed: %s", diff)
	}
	for name := range snapshot(h, ".nanoagent/workspace") {
		holds(t, name, "!.jsonl", "!/log")
	}
}

func TestRepeatKeepsNewerWork(t *testing.T) {
	h := newHome(t, "testdata/home")
	run(t, h)
	carryOn(t, h, "cli", "direct", "")
	h.Write(".nanoagent/workspace/USER.md", "Sold the dinghy.")
	h.Write(".nanoagent/workspace/memory/MEMORY.md", "- Sails on Sundays\n")
	h.Write(".nanoagent/config.json", "{}")
	h.Must(os.RemoveAll(h.Path(".nanoagent/workspace/skills/knots/SKILL.md")))
	h.Must(cron.Remove(t.Context(), storage(t, h).Cron, "j1"))
	h.Must(storage(t, h).Sessions.Delete(t.Context(), nanoagent.Key{Owner: "discord:900", ID: "discord:900"}))
	before := snapshot(h, ".nanoagent")
	run(t, h)
	if diff := cmp.Diff(before, snapshot(h, ".nanoagent")); diff != "" {
		t.Error(diff)
	}
}

func TestRepeatBringsWhatIsNew(t *testing.T) {
	h := newHome(t, "testdata/home")
	run(t, h)
	const session = ".nanobot/sessions/discord_900.jsonl"
	h.Write(session, h.Read(session)+`{"role": "user", "content": "And now?"}`)
	h.Write(".nanobot/workspace/USER.md", "Owns a yawl.")
	h.Write(".nanobot/workspace/memory/MEMORY.md", "- Fears fog\n- Likes rum")
	run(t, h)
	if got := transcript(t, h, nanoagent.Key{Owner: "discord:900", ID: "discord:900"}); got != "user: Wind?\nassistant: Force 3.\nuser: And now?" {
		t.Errorf("got %q", got)
	}
	if got := h.Read(".nanoagent/workspace/memory/MEMORY.md"); got != "# Memory\n\n- Sails on Sundays\n- Fears fog\n- Likes rum\n" {
		t.Errorf("got %q", got)
	}
	holds(t, h.Read(".nanoagent/workspace/USER.md"), "yawl")
}

func TestOwnersOutlastARepeat(t *testing.T) {
	h := newHome(t, "testdata/home")
	run(t, h)
	run(t, h, "telegram:41")
	run(t, h)
	h.Write(".nanobot/config.json", `{"tools": {"web": {"search": {"provider": "kagi", "apiKey": "hush"}}}}`)
	holds(t, strings.Join(run(t, h).Notes, "\n"), "tools.web.search.provider")
	holds(t, h.Read(".nanoagent/config.json"), `"owners"`, "!BOAT_KEY", "!hush")
	holds(t, carryOn(t, h, "telegram", "41", "41"), "At 14:05.", "dinghy")
}

// testdata/imported.json is a ledger as version 1 wrote it.
func TestLedgerVersions(t *testing.T) {
	sample, err := os.ReadFile("testdata/imported.json")
	h := newHome(t, "testdata/home")
	h.Must(err)
	h.Write(".nanoagent/state/imported.json", string(sample))
	run(t, h)
	holds(t, h.Read(".nanoagent/state/imported.json"), "0c4f1e7a9b2d4c6e8f0a1b3c5d7e9f21", "7d2b9e4f6a8c0e1d3b5f7a9c2e4d6b80")
	h.Write(".nanoagent/state/imported.json", `{"version": 2}`)
	_, err = nanobot.Import(t.Context(), h.Path(".nanobot"), nanobot.Options{Config: config.Options{Getenv: h.Getenv}})
	holds(t, fmt.Sprint(err), "upgrade nanoagent")
}

func TestRepeatAfterACrashDuplicatesNothing(t *testing.T) {
	h := newHome(t, "testdata/home")
	run(t, h)
	before := snapshot(h, ".nanoagent")
	h.Must(os.Remove(h.Path(".nanoagent/state/imported.json")))
	run(t, h)
	if diff := cmp.Diff(before, snapshot(h, ".nanoagent")); diff != "" {
		t.Error(diff)
	}
}

func TestIntoAHomeInUse(t *testing.T) {
	h := newHome(t, "testdata/home")
	h.Write(".nanobot/auth.json", `{"OPENAI_BASE_URL": "https://llm.example"}`)
	_, err := starter.Write(h.Config().Home, h.Config().Agent.Workspace)
	h.Must(err)
	h.Write(".nanoagent/config.json", `{"agent": {"memory_window": 70}}`)
	carryOn(t, h, "cli", "direct", "")
	holds(t, strings.Join(run(t, h).Notes, "\n"), "config.json: the one here differs", "kept as cli:direct#nanobot")
	if cfg := h.Config(); cfg.Agent.MemoryWindow != 70 || len(cfg.Files) != 1 {
		t.Errorf("got %+v", cfg)
	}
	holds(t, h.Read(".nanoagent/imported/config.json"), "BOAT_KEY")
	holds(t, h.Read(".nanoagent/workspace/USER.md"), "dinghy") // init's was never edited
	holds(t, transcript(t, h, nanoagent.Key{ID: "cli:direct#nanobot"}), "Write the log")
}

func TestBrokenConfigCostsOnlyItself(t *testing.T) {
	for _, src := range []string{`{"agents": `, `{"agents": {"defaults": {"timezone": "Nowhere"}}}`} {
		h := newHome(t, "testdata/home")
		h.Write(".nanobot/config.json", src)
		r := run(t, h)
		holds(t, strings.Join(r.Notes, "\n"), "config.json")
		if len(r.Sessions) != 3 || h.Config().Files != nil {
			t.Errorf("got %+v", r)
		}
	}
}

func TestRefusals(t *testing.T) {
	h := newHome(t, "testdata/home")
	before := snapshot(h, ".")
	for want, try := range map[string][3]string{
		"not a nanobot home": {".nanobot/cron", ".nanoagent", "telegram:1"},
		"change its source":  {".nanobot", ".nanobot/new", "telegram:1"},
		"not an account":     {".nanobot", ".nanoagent", "1"},
		"absent":             {"absent", ".nanoagent", "telegram:1"},
	} {
		_, err := nanobot.Import(t.Context(), h.Path(try[0]), nanobot.Options{Config: config.Options{Home: h.Path(try[1])}, Owners: try[2:]})
		holds(t, fmt.Sprint(err), want)
	}
	if diff := cmp.Diff(before, snapshot(h, ".")); diff != "" {
		t.Error(diff)
	}
}

func TestSampleHomes(t *testing.T) {
	dir := os.Getenv("NANOAGENT_NANOBOT_DIR")
	if dir == "" {
		t.Skip("set NANOAGENT_NANOBOT_DIR to a folder of sample nanobot homes")
	}
	for date, tt := range map[string]struct{ sessions, jobs, history int }{"2026-03": {3, 3, 3}, "2026-08": {3, 1, 3}} {
		h := newHome(t, filepath.Join(dir, date))
		r := run(t, h, "telegram:7001002003")
		if len(r.Sessions) != tt.sessions || r.Jobs != tt.jobs || r.History != tt.history || h.Config().Warnings != nil {
			t.Errorf("%s: got %+v", date, r)
		}
		for _, key := range r.Sessions {
			whole := strings.Split(transcript(t, h, key), "\n")
			channel, id, _ := strings.Cut(key.ID, ":")
			sent := carryOn(t, h, channel, id, map[bool]string{true: id}[channel != "cli"])
			holds(t, sent, whole[len(whole)-1])
			if channel == "telegram" {
				holds(t, sent, "Prefers metric units", "!"+whole[0])
			}
		}
		if again := run(t, h, "telegram:7001002003"); len(again.Sessions)+again.Files+again.Facts+again.History+again.Jobs > 0 {
			t.Errorf("%s: a repeat gave %+v", date, again)
		}
	}
}

func TestAttachmentsGoToTheirChatsOwner(t *testing.T) {
	h := hometest.New(t)
	h.Write(".nanobot/config.json", `{"channels": {"telegram": {"allowFrom": ["7"]}}}`)
	h.Write(".nanobot/media/telegram/a b.png", "picture")
	h.Write(".nanobot/media/telegram/other.png", "someone else's")
	h.Write(".nanobot/sessions/telegram_7.jsonl", `{"role": "user", "content": "[file: /h/.nanobot/media/../config.json]", "media": ["C:\\Users\\u\\.nanobot\\media\\telegram\\a b.png"]}
{"role": "assistant", "content": "[image: /h/.nanobot/media/telegram/other.png]"}
{"role": "user", "content": "[image: /h/.nanobot/media/gone.png]"}
{"role": "assistant", "content": "Fine."}`)
	holds(t, strings.Join(run(t, h).Notes, "\n"), "the attachment media/gone.png")
	want := map[string]string{".nanoagent/people/telegram%3a7/media/telegram/a b.png": "picture"}
	if diff := cmp.Diff(want, snapshot(h, ".nanoagent/people")); diff != "" {
		t.Error(diff)
	}
	holds(t, carryOn(t, h, "telegram", "7", "7"), "[attachment: media/telegram/a b.png]")
	run(t, h, "telegram:7")
	holds(t, h.Read(".nanoagent/workspace/media/telegram/a b.png"), "picture")
}
