package gateway_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/providertest"
)

// slowly streams ten words a second.
func slowly(text string) providertest.Step {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		for word := range strings.SplitAfterSeq(text, " ") {
			req.OnDelta(nanoagent.Delta{Text: word})
			time.Sleep(101 * time.Millisecond)
		}
		return &nanoagent.Response{Message: nanoagent.Assistant(text), Finish: nanoagent.FinishStop}, nil
	}
}

func TestRepliesStreamAtTheChannelsPace(t *testing.T) {
	scenario(t, func(w *world) {
		long := strings.Repeat("word ", 100)
		w.setModel(slowly(long))
		w.start()
		w.say("ann", "go")
		w.wait(1500 * time.Millisecond)
		w.with(func() { equal(w, "draft", w.sent[0].Text, strings.Repeat("word ", 10)) })
		w.wait(time.Minute)
		equal(w, "reply", strings.Join(w.news("ann"), ""), long)
		equal(w, "several edits", len(w.edits) > 2, true)
		for i := 1; i < len(w.edits); i++ {
			equal(w, "a second between edits", w.edits[i].Sub(w.edits[i-1]) >= time.Second, true)
		}
		equal(w, "typing", w.typing, []bool{true, true, true, false})
	})
}

func TestDraftGivesWay(t *testing.T) {
	half := slowly(strings.Repeat("half ", 20))
	for name, c := range map[string]struct {
		steps  []providertest.Step
		refuse error
		want   []string
	}{
		"to a retry":     {steps: []providertest.Step{providertest.Together(half, providertest.Fail(nanoagent.ErrCutStream)), providertest.Reply("whole")}, want: []string{"whole"}},
		"to an apology":  {steps: []providertest.Step{providertest.Together(half, providertest.Fail(nanoagent.ErrAuth))}, want: []string{"Sorry…"}},
		"to the answer":  {steps: []providertest.Step{providertest.Together(half, providertest.Call("look", "{}")), providertest.Reply("whole")}, want: []string{"whole"}},
		"to a question":  {steps: []providertest.Step{providertest.Together(half, providertest.Call("wipe", "{}"))}, want: []string{strings.Repeat("half ", 20), "May I…"}},
		"when it's gone": {steps: []providertest.Step{half}, refuse: bus.Permanent(errors.New("deleted")), want: []string{"half…", strings.Repeat("half ", 20)}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.setModel(providertest.New(w, c.steps...).Chat)
				w.setRefuse(func(m bus.Outbound) error { return map[string]error{"": c.refuse}[m.ID] })
				w.start()
				w.say("ann", "go")
				w.wait(time.Minute)
				w.expect("ann", c.want...)
			})
		})
	}
}

func TestProgressAndHints(t *testing.T) {
	for name, c := range map[string]struct {
		progress, hints, metered bool
		want                     []string
	}{
		"neither":  {want: []string{"Done."}},
		"progress": {progress: true, want: []string{"Let me look.", "Done."}},
		"hints":    {hints: true, want: []string{"`` look(\"a`b\") ``", "Done."}},
		"both":     {progress: true, hints: true, want: []string{"Let me look.", "`` look…", "Done."}},
		"metered":  {progress: true, hints: true, metered: true, want: []string{"Done."}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.opts.Routes[0].Progress, w.opts.Routes[0].ToolHints, w.info.Metered = c.progress, c.hints, c.metered
				look := providertest.Together(providertest.Reply("Let me look."), providertest.Call("look", "{\"path\":\"a`b\"}"))
				w.setModel(providertest.New(w, look, providertest.Reply("Done.")).Chat)
				w.start()
				w.say("ann", "go")
				w.expect("ann", c.want...)
			})
		})
	}
}

func TestAttachments(t *testing.T) {
	scenario(t, func(w *world) {
		const png = "\x89PNG\r\n\x1a\n...."
		w.files = map[string]string{"png": png, "doc": "notes", "big": strings.Repeat("x", 101), "ogg": "OggS"}
		w.opts.Limits.Attachment = 100
		w.opts.Transcribe = func(_ context.Context, name string, audio []byte) (string, error) {
			return "heard " + string(audio) + filepath.Ext(name), nil
		}
		script := providertest.New(w, providertest.Reply("ok"))
		w.setModel(script.Chat)
		w.start()
		msg := private("bob", "")
		msg.Quote = "earlier"
		msg.Attachments = []bus.Attachment{
			{Ref: "png", Name: "照片 1.png"}, {Ref: "doc", Name: `../..\AGENTS.md`}, {Ref: "doc", Name: "AGENTS.md"}, {Ref: "doc", Name: ".."},
			{Ref: "big", Name: "big.bin"}, {Ref: "lost", Name: "lost.txt"},
			{Ref: "ogg", Name: "voice.ogg", Voice: true}, {Ref: "silk", Voice: true, Transcript: "你好"},
		}
		w.receive(msg)
		w.wait(time.Minute)
		got := script.Requests()[0].Messages[0]
		contains(w, got.Text(), `[In reply to: "earlier"]`, "-照片_1.png]", "big.bin was not received: it is larger than 100 bytes",
			"lost.txt was not received", "[Voice message] heard OggS.ogg", "[Voice message] 你好")
		equal(w, "image", string(got.Parts[2].Data), png)

		saved, err := os.ReadDir(filepath.Join(w.workspace("im:bob"), "media"))
		w.must(err)
		equal(w, "files saved", len(saved), 5)
		for _, f := range saved[:4] {
			if !strings.HasSuffix(f.Name(), ".ogg") {
				contains(w, got.Text(), "media/"+f.Name())
			}
		}
	})
}

func TestAttachmentDoesNotFollowALinkOut(t *testing.T) {
	scenario(t, func(w *world) {
		outside := w.TempDir()
		if err := os.Symlink(outside, filepath.Join(w.workspace("im:bob"), "media")); err != nil {
			w.Skip(err)
		}
		w.files = map[string]string{"doc": "notes"}
		w.start()
		msg := private("bob", "here")
		msg.Attachments = []bus.Attachment{{Ref: "doc", Name: "a.txt"}}
		w.receive(msg)
		contains(w, w.transcript("im:bob", "im:bob"), "could not be saved")
		escaped, err := os.ReadDir(outside)
		w.must(err)
		equal(w, "files outside", len(escaped), 0)
	})
}
