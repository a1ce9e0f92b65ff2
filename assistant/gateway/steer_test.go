package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/retry"
)

// offerWork adds the tool "work", which takes a minute.
func (w *world) offerWork() {
	w.offer(nanoagent.NewTool("work", "", func(ctx context.Context, _ struct{}) (string, error) {
		retry.Sleep(ctx, time.Minute)
		return "worked", ctx.Err()
	}))
}

func TestMessageSteersTheRunningTurn(t *testing.T) {
	for name, c := range map[string]struct {
		during []bus.Inbound
		want   []string
	}{
		"the sender's":        {[]bus.Inbound{inGroup("ann", "in blue"), inGroup("ann", "and large")}, []string{"re: in blue"}},
		"not another's":       {[]bus.Inbound{inGroup("bob", "in red"), inGroup("ann", "in blue")}, []string{"worked", "re: in red", "re: in blue"}},
		"not an attachment":   {[]bus.Inbound{{Chat: "club", Group: "club", Mentioned: true, Sender: bus.Sender{ID: "ann"}, Text: "hi", Attachments: []bus.Attachment{{Voice: true, Transcript: "hi"}}}}, []string{"worked", "re: hi"}},
		"not a command":       {[]bus.Inbound{inGroup("ann", "/approve")}, []string{"worked", "That is not waiting…"}},
		"not with other Meta": {[]bus.Inbound{{Chat: "club", Group: "club", Mentioned: true, Sender: bus.Sender{ID: "ann", Name: "boss"}, Text: "hi"}}, []string{"worked", "re: hi"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offerWork()
				w.opts.Meta = func(_ context.Context, _ bus.Chat, sender bus.Sender) (map[string]string, error) {
					return map[string]string{"boss": fmt.Sprint(sender.Name == "boss")}, nil
				}
				w.start()
				w.receive(inGroup("ann", "work {}"))
				for _, msg := range c.during {
					w.receive(msg)
				}
				w.wait(time.Hour)
				w.expect("club", c.want...)
				if last := c.during[len(c.during)-1].Text; last != "/approve" {
					contains(w, w.transcript("im:group:club", "im:club"), last)
				}
			})
		})
	}
}

func TestNoMessageSlipsPastTurnMiddleware(t *testing.T) {
	for allowed, want := range map[bool][]string{false: {"worked", "re: in blue"}, true: {"re: in blue"}} {
		t.Run(fmt.Sprint(allowed), func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offerWork()
				w.adjust(func(_ context.Context, a *nanoagent.Agent) error {
					a.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc { return next }}}
					return nil
				})
				w.opts.SteerPastMiddleware = allowed
				w.start()
				w.receive(inGroup("ann", "work {}"))
				w.receive(inGroup("ann", "in blue"))
				w.wait(time.Hour)
				w.expect("club", want...)
			})
		})
	}
}

func TestSteeredTurnIsAnsweredOnce(t *testing.T) {
	for _, event := range []string{"a restart", "a crash before the reply is queued", "/stop"} {
		t.Run(event, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offerWork()
				w.start()
				w.say("ann", "work {}")
				w.say("ann", "sleep 1h")
				w.wait(2 * time.Minute)
				want := "re: sleep 1h"
				switch event {
				case "a restart":
					w.setModel(func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
						return &nanoagent.Response{Message: nanoagent.Assistant(want)}, ctx.Err()
					})
					w.restart()
				case "/stop":
					w.say("ann", "/stop")
					want = "Stopped." // and nothing was dropped
				default:
					crashed := w.snapshot()
					w.wait(time.Hour)
					w.expect("ann", want)
					w.opts.Dir = crashed
					w.restart()
				}
				w.wait(2 * time.Hour)
				news := w.news("ann")
				equal(w, "the last message", news[len(news)-1], want)
				equal(w, "messages", len(news), 1)
				equal(w, "copies in the session", strings.Count(w.transcript("", "im:ann"), "user: sleep 1h"), 1)
			})
		})
	}
}

func TestMetaReachesToolsAndTasks(t *testing.T) {
	scenario(t, func(w *world) {
		w.offer(nanoagent.NewTool("meta", "", func(ctx context.Context, _ struct{}) (string, error) {
			return fmt.Sprint(nanoagent.MetaFrom(ctx)), nil
		}))
		w.opts.Meta = func(_ context.Context, _ bus.Chat, sender bus.Sender) (map[string]string, error) {
			if sender.ID == "bob" {
				return nil, errors.New("no role")
			}
			return map[string]string{"role": "of " + sender.ID, gateway.MetaSender: "forged"}, nil
		}
		w.start()
		const anns = "map[gateway.channel:im gateway.chat:ann gateway.sender:ann role:of ann]"
		w.say("ann", "meta {}")
		w.expect("ann", anns)
		w.say("ann", `spawn {"task":"meta {}"}`)
		contains(w, strings.Join(w.news("ann"), "\n"), anns)
		equal(w, "in Ask", w.ask("meta {}"), "map[gateway.channel:cli gateway.chat:direct role:of ]")
		w.say("bob", "meta {}")
		w.expect("bob", "Sorry…")
	})
}

func TestStopKeepsWhatWasWritten(t *testing.T) {
	for _, whole := range []bool{false, true} {
		t.Run(fmt.Sprint("NoStreaming ", whole), func(t *testing.T) {
			scenario(t, func(w *world) {
				w.opts.Routes[0].NoStreaming = whole
				w.setModel(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
					req.OnDelta(nanoagent.Delta{Text: "Once upon"})
					time.Sleep(5 * time.Second)
					req.OnDelta(nanoagent.Delta{Text: " a time"})
					<-ctx.Done()
					return nil, ctx.Err()
				})
				w.start()
				w.say("ann", "a story")
				w.wait(5 * time.Second)
				w.say("ann", "/stop")
				w.wait(time.Minute)
				w.expect("ann", "Once upon a time", "Stopped.")
				w.setModel(func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
					return &nanoagent.Response{Message: nanoagent.Assistant("After: " + req.Messages[1].Text())}, nil
				})
				w.say("ann", "go on")
				w.expect("ann", "After: Once upon a time…")
			})
		})
	}
}

func TestHungToolIsGivenUp(t *testing.T) {
	for _, event := range []string{"/stop", "a shutdown", "the end of Ask's context"} {
		t.Run(event, func(t *testing.T) {
			scenario(t, func(w *world) {
				release := make(chan struct{})
				var runs atomic.Int64
				hang := nanoagent.NewTool("hang", "", func(context.Context, struct{}) (string, error) {
					runs.Add(1)
					<-release
					return "too late", nil
				})
				hang.Idempotent = true
				w.offer(hang)
				w.start()
				began := time.Now()
				switch event {
				case "/stop":
					w.say("ann", "hang {}")
					w.say("ann", "/stop")
					w.wait(5 * time.Second)
					w.expect("ann", "Stopped.")
				case "a shutdown":
					w.say("ann", "hang {}")
					var next sync.WaitGroup // Whoever gets the session next must not run the call again.
					next.Go(func() {
						agent, _, _ := w.opts.Agent(w.Context(), annsChat)
						_, _ = agent.Session(annsChat.Key()).Resume(w.Context())
					})
					defer next.Wait()
					w.restart()
					equal(w, "the drain and the grace", time.Since(began), 15*time.Second)
					w.expect("ann", "…")
				default:
					ctx, cancel := context.WithTimeout(w.Context(), time.Second)
					defer cancel()
					_, err := w.gateway.Ask(ctx, annsChat, "hang {}", gateway.AskOptions{})
					equal(w, "it timed out", errors.Is(err, context.DeadlineExceeded), true)
				}
				close(release)
				w.say("ann", "hi")
				w.expect("ann", "re: hi")
				transcript := w.transcript("", "im:ann")
				contains(w, transcript, "unknown")
				equal(w, "the late result is stored", strings.Contains(transcript, "too late"), false)
				equal(w, "runs", runs.Load(), 1)
			})
		})
	}
}
