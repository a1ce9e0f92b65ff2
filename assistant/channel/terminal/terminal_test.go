package terminal

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/ask"
)

func check[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func serve(t *testing.T, term *Terminal, steps ...providertest.Step) {
	type args struct {
		Path string `json:"path"`
	}
	tool := nanoagent.NewTool("open", "", func(context.Context, args) (string, error) { return "ok", nil })
	slow := nanoagent.NewTool("slow", "", func(ctx context.Context, _ struct{}) (string, error) {
		nanoagent.Progress(ctx, "half\x1b[2J\nway")
		return "ok", nil
	})
	tool.NeedsApproval = func(a args) bool { return a.Path == "vault" }
	agent := &nanoagent.Agent{Provider: providertest.New(t, steps...), Store: &memstore.Sessions{}, Tools: nanoagent.NewRegistry(tool, slow, ask.Tool(ask.Options{}))}
	g, err := gateway.New(gateway.Options{Dir: t.TempDir(), Routes: []gateway.Route{{Channel: term}},
		Agent: func(_ context.Context, chat bus.Chat) (*nanoagent.Agent, string, error) {
			if chat != gateway.Direct() {
				t.Errorf("the chat is %#v", chat)
			}
			return agent, "", nil
		}})
	if err == nil {
		err = g.Run(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}

func echo(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	return providertest.Reply("re: "+req.Messages[len(req.Messages)-1].Parts[0].Text)(ctx, req)
}

func TestPipe(t *testing.T) {
	look := providertest.Together(providertest.Reply("Looking."), providertest.Call("open", `{"path":"a\u001b[2J"}`))
	for name, c := range map[string]struct {
		in    string
		opts  Options
		steps []providertest.Step
		want  string
	}{
		"lines":    {in: "\ufeffone\r\n\r\n/stop\r\n**two**", steps: []providertest.Step{echo, echo}, want: "re: one\nThere was nothing to stop.\nre: **two**\n"},
		"utf-16":   {in: "\xff\xfe\x60\x4f\n\x00", steps: []providertest.Step{echo}, want: "re: 你\n"},
		"exit":     {in: "exit\nunread\n"},
		"escapes":  {in: "go", steps: []providertest.Step{providertest.Stream("a\x1b[", "2Jb\x07\rc")}, want: "abc\n"},
		"quiet":    {in: "go", steps: []providertest.Step{look, providertest.Reply("Done.")}, want: "Done.\n"},
		"progress": {in: "go", opts: Options{Progress: true, ToolHints: true}, steps: []providertest.Step{look, providertest.Reply("Done.")}, want: "Looking.\n↳ open(\"a\\x1b[2J\")\nDone.\n"},
		"retry":    {in: "go", steps: []providertest.Step{providertest.Together(echo, providertest.Fail(nanoagent.ErrCutStream)), echo}, want: "re: go\n"},
		"failure":  {in: "go", steps: []providertest.Step{providertest.Fail(nanoagent.ErrAuth)}, want: "Sorry, something went wrong and I could not finish. Please try again.\nthe key was not accepted\n"},
		"a tool's progress": {in: "go", opts: Options{Progress: true}, steps: []providertest.Step{providertest.Call("slow", "{}"), providertest.Reply("Done.")},
			want: "  slow: half way\nDone.\n"},
		"question": {in: "go\nred\n", steps: []providertest.Step{
			providertest.Together(providertest.Reply("Two fit."), providertest.Call("ask_user", `{"question":"Which?","choices":["red"]}`)), providertest.Reply("Fine."), echo},
			want: "Two fit.\nWhich?\n- red\n(declined: the input is not a terminal)\nFine.\nre: red\n"},
		"approval": {in: "go\nyes\n", steps: []providertest.Step{providertest.Call("open", `{"path":"vault"}`), providertest.Reply("Fine."), echo},
			want: "May I run `open`?\n```\n{\n  \"path\": \"vault\"\n}\n```\nReply yes or no.\n(declined: the input is not a terminal)\nFine.\nre: yes\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var out strings.Builder
				c.opts.In, c.opts.Out = strings.NewReader(c.in), &out
				serve(t, New(c.opts), c.steps...)
				check(t, out.String(), c.want)
			})
		})
	}
}

// A display keeps the text on a screen whose input never takes a second row.
type display struct {
	mu   sync.Mutex
	rows []string
}

func (d *display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, erase := strings.CutPrefix(string(p), "\r\x1b[J")
	if erase {
		d.rows[len(d.rows)-1] = ""
	}
	s, _, _ = strings.Cut(strings.ReplaceAll(s, "\r\n", "\n"), "\r")
	rows := strings.Split(strings.NewReplacer(pasteOn, "", pasteOff, "").Replace(s), "\n")
	d.rows[len(d.rows)-1] += rows[0]
	d.rows = append(d.rows, rows[1:]...)
	return len(p), nil
}

func TestInteractive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, keys := io.Pipe()
		d := &display{rows: []string{""}}
		history := filepath.Join(t.TempDir(), "history")
		term := New(Options{In: in, Out: d, Progress: true, History: history})
		term.screen.size = func() (int, int) { return 80, 24 }
		var wg sync.WaitGroup
		wg.Go(func() {
			serve(t, term, providertest.Together(providertest.Stream("Once upon"), providertest.Hang()),
				providertest.Call("open", `{"path":"vault"}`), providertest.Reply("Opened."), echo)
		})
		press := func(s, wantEnd string) {
			t.Helper()
			_, _ = io.WriteString(keys, s)
			synctest.Wait()
			if got := strings.Join(d.rows, "\n"); !strings.HasSuffix(got, wantEnd) {
				t.Errorf("after %q the screen is:\n%s\nwant it to end:\n%s", s, got, wantEnd)
			}
		}
		press("讲个故事吗\x7f\r", "> 讲个故事\nOnce upon")
		press("/help\r", "/help shows this.\n")
		press("\x03", "Stopped.\n> ")
		press("junk\x03\x03", "(Ctrl-D leaves)\n> ")
		press("open it\r", "Reply yes or no.\n> ")
		press("y\r", "> y\nOpened.\n> ")
		press("\x1b[A\x1b[A again\r", "re: open it again\n> ")
		press("\x04", "re: open it again\n")
		wg.Wait()
		lines, err := loadHistory(history)
		check(t, err, nil)
		check(t, lines, []string{"讲个故事", "/help", "open it", "y", "open it again"})
	})
}

func TestConsolidationShowsOnlyOnAScreen(t *testing.T) {
	for want, size := range map[string]func() (int, int){"Hi.\n": nil, "Hi.\n(updating memory)\n": func() (int, int) { return 80, 24 }} {
		d := &display{rows: []string{""}}
		term := New(Options{Out: d, Progress: true})
		term.screen.size = size
		term.Event(chatID, nanoagent.Event{Kind: nanoagent.EventText, Text: "Hi."})
		term.Event(chatID, nanoagent.Event{Kind: nanoagent.EventConsolidate})
		term.Event(chatID, nanoagent.Event{Kind: nanoagent.EventResult, Result: &nanoagent.Result{}})
		check(t, strings.Join(d.rows, "\n"), want)
	}
}

func TestEditing(t *testing.T) {
	for typed, want := range map[string]string{
		"你好世界\x1b[D\x1b[D\x7f":                         "你|世界",
		"a👩‍👩‍👧e\u0301\x7f\x7f":                        "a|",
		"one two three\x17\x01\x1b[3~\x1bf":            "ne| two ",
		"one two\x1b[1;5D\x0b\x02\x15":                 "| ",
		"a\x1b\rb\x1b[15~\x1bx":                        "a\nbx|",
		"new\x1b[A\x1b[A\x1b[A\x1b[B\x1b[B\x1b[B":      "new|",
		pasteStart + "a\r\nb\r\x03\x1b[2Jc" + pasteEnd: "a\nb\nc|",
	} {
		e := editor{history: []string{"old", "older"}}
		var k keyboard
		for i := range len(typed) {
			for _, key := range k.feed(typed[i : i+1]) {
				e.apply(key)
			}
		}
		check(t, e.line[:e.pos]+"|"+e.line[e.pos:], want)
	}
}

func TestLayoutCountsCells(t *testing.T) {
	rows, row, col := layout("a你好世界\nb", len("a你好世"), 9)
	check(t, rows, []string{"> a你好", "  世界", "  b"})
	check(t, []int{row, col}, []int{1, 4})
}

func TestHistory(t *testing.T) {
	lines, err := loadHistory("testdata/history-v1")
	check(t, err, nil)
	check(t, lines, []string{"first", "你好\nsecond line"})

	path := filepath.Join(t.TempDir(), "history")
	check(t, os.WriteFile(path, []byte(historyHeader+strings.Repeat("\"x\"\n", 3*maxHistory)), 0o600), nil)
	lines, err = loadHistory(path)
	check(t, err, nil)
	check(t, len(lines), maxHistory)
	data, _ := os.ReadFile(path)
	check(t, string(data), historyHeader+strings.Repeat("\"x\"\n", maxHistory))
}

func style(pieces ...string) string {
	var s styler
	var out string
	for _, piece := range pieces {
		out += s.write(piece)
	}
	return strings.NewReplacer(bold, "<b>", dim, "<d>", cyan, "<c>", reset, "</>").Replace(out + s.end())
}

func TestStyler(t *testing.T) {
	for in, want := range map[string]string{
		"## Title `x`\n- **one** and `a*b`":    "<b>Title <c>x</><b></>\n• <b>one</> and <c>a*b</>",
		"这是**重点**。":                            "这是<b>重点</>。",
		"2**3 + 4**2, f(**kw), a ** b, `open":  "2**3 + 4**2, f(**kw), a ** b, `open",
		"```sh\n# not **a** title\n```\n#hash": "<d>```sh</>\n# not **a** title\n<d>```</>\n#hash",
	} {
		check(t, style(strings.Split(in, "")...), want)
	}
	check(t, new(styler).write("no waiting"), "no waiting")
}

func FuzzStyler(f *testing.F) {
	f.Add("\r", "```")
	f.Add("# a **b", "** `c`\n```\n- d\n```")
	f.Fuzz(func(t *testing.T, a, b string) {
		got := style(a, b)
		check(t, got, style(a+b))
		check(t, strings.Count(got, "x"), strings.Count(a+b, "x"))
	})
}

func FuzzKeys(f *testing.F) {
	f.Add("你\x1b[D\x1b[200~a\r", "\x1b[201~\x17\xff\x1bO")
	f.Fuzz(func(t *testing.T, a, b string) {
		var e editor
		var k keyboard
		for _, key := range append(k.feed(a), k.feed(b)...) {
			e.apply(key)
		}
		if rows, row, _ := layout(e.line, e.pos, 10); row >= len(rows) || strings.ContainsAny(strings.Join(rows, ""), "\x1b\r\n\t") {
			t.Errorf("row %d of %q", row, rows)
		}
	})
}
