package channeltest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A rig is a platform, a channel, a gateway and a model that echoes.
type rig struct {
	*testing.T
	Platform
	screen *Screen
	route  gateway.Route
	info   bus.Info

	dir, workspace string
	sessions       memstore.Sessions
	stop           func() error

	steps    map[string]providertest.Step // by what the user says, in place of the echo
	launches atomic.Int32                 // of the tool that needs approval
}

func newRig(t *testing.T, fake func(*testing.T, *Screen) Platform) *rig {
	r := &rig{T: t, screen: &Screen{}, dir: t.TempDir(), workspace: t.TempDir(), steps: map[string]providertest.Step{}}
	r.Platform = fake(t, r.screen)
	r.route = gateway.Route{Channel: r.Channel(), AllowFrom: []string{User}, NoStreaming: true}
	r.info = r.route.Channel.Info()
	t.Cleanup(func() {
		log, _ := os.ReadFile(filepath.Join(r.dir, "log")) // none if no gateway ran
		if strings.Contains(string(log), r.Token()) {
			t.Error("the token is in the log")
		}
		if t.Failed() {
			t.Logf("the log:\n%s\nthe screen:\n%.2000q", log, r.texts())
		}
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() {
	launch := nanoagent.NewTool("launch", "Launch.", func(context.Context, struct{}) (string, error) {
		r.launches.Add(1)
		return "launched", nil
	})
	launch.NeedsApproval = func(struct{}) bool { return true }
	look := nanoagent.NewTool("look", "Look.", func(context.Context, struct{}) (string, error) { return "seen", nil })
	agent := &nanoagent.Agent{
		Provider: nanoagent.ChatFunc(r.answer), Store: &r.sessions, Tools: nanoagent.NewRegistry(launch, look, gateway.MessageTool()),
	}
	log, err := os.OpenFile(filepath.Join(r.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	r.must(err)
	r.Cleanup(func() { log.Close() })
	r.route.Channel = r.Channel()
	g, err := gateway.New(gateway.Options{
		Dir: r.dir, Routes: []gateway.Route{r.route},
		Agent:      func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, r.workspace, nil },
		Transcribe: func(_ context.Context, _ string, audio []byte) (string, error) { return string(audio), nil },
		Logger:     slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	r.must(err)
	r.stop = background(r.T, g.Run)
}

func (r *rig) answer(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	last := req.Messages[len(req.Messages)-1]
	said, _, _ := strings.Cut(last.Text(), "\n\n<context>") // which the agent adds
	step := r.steps[said]
	switch {
	case last.Role != nanoagent.RoleUser:
		step = providertest.Reply("finished")
	case step == nil:
		step = providertest.Reply("heard " + said)
	}
	return step(ctx, req)
}

func (r *rig) say(text string) { r.Write(Message{From: User, Text: text}) }

// chat says something, and waits for its echo.
func (r *rig) chat(text string) {
	r.Helper()
	r.say(text)
	r.await("heard " + text)
}

// await returns the first message that holds text, once there is one.
func (r *rig) await(text string) (post Post) {
	r.Helper()
	Until(r.T, fmt.Sprintf("%q to be shown", text), func() bool {
		posts := r.screen.Posts()
		i := slices.IndexFunc(posts, func(p Post) bool { return strings.Contains(p.Text, text) })
		if i >= 0 {
			post = posts[i]
		}
		return i >= 0
	})
	return post
}

func (r *rig) texts() (texts []string) {
	for _, p := range r.screen.Posts() {
		texts = append(texts, p.Text)
	}
	return texts
}

// shows stops the gateway, and checks that the user was sent just these, and others nothing.
func (r *rig) shows(want ...string) {
	r.Helper()
	r.must(r.stop())
	if got := r.texts(); !slices.Equal(got, want) {
		r.Errorf("the screen shows %q, want %q", got, want)
	}
	for _, p := range r.screen.Posts() {
		if p.Chat != User {
			r.Errorf("%q went to chat %q", p.Text, p.Chat)
		}
	}
}

func need[T any](r *rig, what string) {
	if _, ok := r.route.Channel.(T); !ok {
		r.Skip("the channel is no " + what)
	}
}
