package channeltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
)

// Run runs the suite. It calls fake for a new platform in each case, and fake
// closes its server with t.Cleanup. Run ends by looking for leaked goroutines, so
// do not call it from a parallel test.
func Run(t *testing.T, fake func(t *testing.T, screen *Screen) Platform) {
	before := goleak.IgnoreCurrent()
	t.Run("cases", func(t *testing.T) {
		for name, check := range map[string]func(*rig){
			"redelivery": redelivery, "not stored": notStored, "restart": restart, "429": throttled,
			"dropped connection": dropped, "stranger": stranger, "long reply": longReply,
			"approval by reply": approvalByReply, "approval by button": approvalByButton,
			"files in": filesIn, "files out": filesOut, "voice": voice,
			"progress": progress, "streaming": streaming, "typing": typing,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(newRig(t, fake))
			})
		}
	})
	err := goleak.Find(before)
	for began := time.Now(); err != nil && time.Since(began) < patience/4; {
		err = goleak.Find(before)
	}
	if err != nil {
		t.Error(err)
	}
}

func redelivery(r *rig) {
	r.start()
	r.chat("one")
	r.Redeliver()
	r.say("two")
	r.chat("three")
	r.shows("heard one", "heard two", "heard three")
}

// notStored checks that no cursor moves past a message that the host could not keep.
func notStored(r *rig) {
	host := &Host{Refuse: errors.New("the disk is full")}
	r.say("precious")
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if err := r.Channel().Run(ctx, host); err == nil || errors.Is(err, bus.ErrPermanent) {
		r.Fatalf("Run returned %v, want an error worth a retry", err)
	}
	host.Refuse = nil
	stop := host.Start(r.T, r.Channel())
	if got := host.Await(r.T, 1)[0]; got.Text != "precious" || got.Sender.ID != User {
		r.Errorf("received %+v", got)
	}
	r.must(stop())
}

func restart(r *rig) {
	r.start()
	r.chat("one")
	r.must(r.stop())
	r.Redeliver()
	r.say("two")
	r.start()
	r.await("heard two")
	r.shows("heard one", "heard two")
}

func throttled(r *rig) {
	r.screen.with(func() { r.screen.fault = Throttle })
	r.start()
	r.chat("one")
	r.shows("heard one")
	r.screen.with(func() {
		if tries := r.screen.tries; len(tries) != 2 || tries[1].Sub(tries[0]) < Wait {
			r.Errorf("attempts came at %v, want two at least %v apart", tries, Wait)
		}
	})
}

func dropped(r *rig) {
	r.screen.with(func() { r.screen.fault = Cut })
	r.start()
	r.chat("one")
	r.must(r.stop()) // a send whose reply is cut off may be repeated, so let it end
	r.start()
	r.Write(Message{From: Stranger, Text: "hello"})
	Until(r.T, "the channel to be connected", func() bool {
		log, _ := os.ReadFile(filepath.Join(r.dir, "log"))
		return bytes.Contains(log, []byte("id="+Stranger))
	})
	r.Drop()
	r.say("two")
	r.chat("three")
	r.shows("heard one", "heard two", "heard three")
}

func stranger(r *rig) {
	r.start()
	r.Write(Message{From: Stranger, Text: "let me in"})
	r.Write(Message{From: Stranger, Text: "/help"})
	r.chat("one")
	r.shows("heard one")
}

func longReply(r *rig) {
	var reply strings.Builder
	var words []string
	for i := 0; len([]rune(reply.String())) < 20_000; i++ {
		if i == 100 || i == 400 { // a code block longer than any message
			reply.WriteString("```\n")
		}
		words = append(words, fmt.Sprintf("word%04d", i))
		fmt.Fprintf(&reply, "%s 你好 😀 a&b < c.\n", words[i])
	}
	r.steps["long"] = providertest.Reply(reply.String())
	r.start()
	r.say("long")
	Until(r.T, "the whole reply", func() bool {
		held := false
		if r.screen.with(func() { held, r.screen.held = r.screen.held, false }); held {
			r.say("go on")
		}
		return strings.Contains(strings.Join(r.texts(), ""), words[len(words)-1])
	})
	var got []string
	for _, part := range r.texts() {
		if strings.Count(part, "```")%2 != 0 {
			r.Errorf("a part leaves a code block open: %.80q", part)
		}
		got = append(got, slices.DeleteFunc(strings.Fields(part), func(w string) bool { return !strings.HasPrefix(w, "word") })...)
	}
	if !slices.Equal(got, words) {
		r.Errorf("%d words arrived, want these %d in order", len(got), len(words))
	}
}

func (r *rig) askToLaunch() Post {
	r.steps["launch"] = providertest.Call("launch", "{}")
	r.start()
	r.say("launch")
	return r.await("May I run")
}

// approve checks that a stranger cannot give an approval, and the user can.
func (r *rig) approve(yes Message) {
	yes.From = Stranger
	r.Write(yes)
	r.say("/help")
	if r.await("/stop"); r.launches.Load() != 0 {
		r.Fatal("the tool ran before the user approved")
	}
	yes.From = User
	r.Write(yes)
	if r.await("finished"); r.launches.Load() != 1 {
		r.Errorf("the tool ran %d times, want once", r.launches.Load())
	}
}

func approvalByReply(r *rig) {
	r.askToLaunch()
	r.approve(Message{Text: "yes"})
}

func approvalByButton(r *rig) {
	if !r.info.Buttons {
		r.Skip("the channel has no buttons")
	}
	buttons := r.askToLaunch().Buttons
	if len(buttons) != 2 || buttons[0].Label != "Approve" {
		r.Fatalf("the buttons are %v", buttons)
	}
	r.approve(Message{Press: buttons[0].Data})
}

func samples() []*bus.File {
	return []*bus.File{
		{Name: "dot.png", MediaType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n12345678")},
		{Name: "报告 1.bin", MediaType: "application/octet-stream", Data: bytes.Repeat([]byte{0, 0xff, '\r'}, 1001)},
	}
}

func filesIn(r *rig) {
	need[bus.Downloader](r, "Downloader")
	r.start()
	for _, f := range samples() {
		r.Write(Message{From: User, File: f})
	}
	r.chat("done")
	saved, err := filepath.Glob(filepath.Join(r.workspace, "media", "*"))
	r.must(err)
	for _, f := range samples() {
		if !slices.ContainsFunc(saved, func(path string) bool {
			data, err := os.ReadFile(path)
			return err == nil && bytes.Equal(data, f.Data)
		}) {
			r.Errorf("%s is not among %q", f.Name, saved)
		}
	}
}

func filesOut(r *rig) {
	if r.info.MaxFile == 0 {
		r.Skip("the channel sends no files")
	}
	want, args := samples(), gateway.MessageArgs{Content: "here"}
	for _, f := range want {
		r.must(os.WriteFile(filepath.Join(r.workspace, f.Name), f.Data, 0o600))
		args.Media = append(args.Media, f.Name)
	}
	r.steps["files"] = providertest.Call("message", args)
	r.start()
	r.say("files")
	r.await("finished")
	r.shows("here", "", "", "finished")
	got := slices.DeleteFunc(r.screen.Posts(), func(p Post) bool { return p.File == nil })
	same := func(p Post, f *bus.File) bool { return bytes.Equal(p.File.Data, f.Data) }
	if !slices.EqualFunc(got, want, same) || got[1].File.Name != want[1].Name {
		r.Errorf("the %d files that arrived differ from the %d sent", len(got), len(want))
	}
}

func voice(r *rig) {
	need[bus.Downloader](r, "Downloader")
	r.start()
	r.Write(Message{From: User, Voice: true, File: &bus.File{Name: "voice.ogg", MediaType: "audio/ogg", Data: []byte("spoken words")}})
	r.await("[Voice message] spoken words")
}

func progress(r *rig) {
	r.route.Progress, r.route.ToolHints = true, true
	r.steps["check"] = providertest.Together(providertest.Stream("One moment"), providertest.Call("look", "{}"))
	r.start()
	r.say("check")
	if r.await("finished"); r.info.Metered {
		r.shows("finished")
	} else {
		r.shows("One moment", r.await("look").Text, "finished")
	}
}

// pausing is a reply that stops halfway until resume is closed.
func pausing(resume chan struct{}) providertest.Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		req.OnDelta(nanoagent.Delta{Text: "first half"})
		select {
		case <-resume:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		req.OnDelta(nanoagent.Delta{Text: ", second half"})
		return &nanoagent.Response{Message: nanoagent.Assistant("first half, second half"), Finish: "stop"}, nil
	}
}

func streaming(r *rig) {
	need[bus.Editor](r, "Editor")
	if r.info.Metered {
		r.Skip("the channel's sends are scarce")
	}
	resume := make(chan struct{})
	r.route.NoStreaming, r.steps["slow"] = false, pausing(resume)
	r.start()
	r.say("slow")
	r.await("first half")
	close(resume)
	r.await("second half")
	r.shows("first half, second half")
}

func typing(r *rig) {
	need[bus.Typer](r, "Typer")
	resume := make(chan struct{})
	r.steps["slow"] = pausing(resume)
	r.start()
	r.say("slow")
	Until(r.T, "typing to be shown", func() (on bool) {
		r.screen.with(func() { on = r.screen.typing })
		return on
	})
	close(resume)
	r.await("second half")
}
