package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
)

func (w *world) write(owner, name, content string) string {
	path := filepath.Join(w.workspace(owner), name)
	w.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *world) ask(text string) string {
	w.Helper()
	g, err := gateway.New(gateway.Options{Dir: w.opts.Dir, Agent: w.opts.Agent, Meta: w.opts.Meta})
	w.must(err)
	answer, err := g.Ask(w.Context(), gateway.Direct(), text, gateway.AskOptions{})
	w.must(err)
	return answer
}

func (w *world) withCron() { w.opts.Cron = cron.NewFileStore(filepath.Join(w.TempDir(), "jobs.json")) }

// A console is a platform on the owner's own machine.
type console struct{ *platform }

func (console) Event(string, nanoagent.Event) {}
func (console) Idle(string, string)           {}

func (w *world) openConsole() *platform {
	c := console{newPlatform("cli")}
	opts := w.opts
	opts.Routes = []gateway.Route{{Channel: c}}
	launch(w.TB, opts)
	w.wait(0)
	return c.platform
}

func TestMessageSendsOnlyTheWorkspacesFiles(t *testing.T) {
	scenario(t, func(w *world) {
		secret, own := w.write("", "secret.txt", "secret"), w.write("im:bob", "own.txt", "mine")
		w.write("im:bob", "big.txt", strings.Repeat("x", 1001))
		w.write("im:bob", "empty.txt", "")
		_ = os.Symlink(secret, filepath.Join(w.workspace("im:bob"), "link")) // without links it is just missing
		w.start()
		up, _ := filepath.Rel(w.workspace("im:bob"), secret)
		for _, path := range []string{secret, up, "link", "big.txt", "empty.txt", "missing", "."} {
			w.say("bob", fmt.Sprintf(`message {"content":"here","media":["own.txt",%q]}`, path))
			contains(w, w.news("bob")[0], "Error: not sent")
		}
		w.setRefuse(down)
		w.say("bob", fmt.Sprintf(`message {"content":"here","media":["own.txt",%q]}`, own))
		w.must(errors.Join(w.stop(), os.Remove(own)))
		w.setRefuse(nil)
		w.start()
		w.expect("bob", "here", "file own.txt: mine", "file own.txt: mine", "Queued for im:bob.")
	})
}

func TestMessageStaysWithinOneOwner(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "hi")
		w.say("bob", `message {"content":"psst","chat_id":"ann"}`)
		w.say("bob", `message {"content":"psst","channel":"cli","chat_id":"direct"}`)
		w.say("ann", `message {"content":"psst","channel":"im","chat_id":"bob"}`)
		w.receive(inGroup("ann", `message {"content":"psst","chat_id":"ann"}`))
		w.expect("bob", "Error: not sent: from here you can write only to [im:bob]…", "Error: not sent…")
		w.expect("ann", "re: hi", "Error: not sent…")
		w.expect("club", "Error: not sent…")

		contains(w, w.ask(`message {"content":"from the shell","channel":"im"}`), "Queued for im:ann")
		w.wait(time.Second)
		w.expect("ann", "from the shell")
		w.say("ann", `message {"content":"for later","channel":"cli"}`)
		equal(w, "the console", w.openConsole().news("direct"), []string{"for later"})

		w.opts.Routes[0].Owners = nil
		w.restart()
		contains(w, w.ask(`message {"content":"private","channel":"im"}`), "not sent")
	})
}

func TestSpawnReportsBackAndOutlastsARestart(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("bob", `spawn {"task":"sleep 1h","label":"nap"}`)
		w.say("bob", "meanwhile")
		w.expect("bob", "Started…", "re: meanwhile")
		w.restart()
		w.wait(time.Hour)
		w.restart()
		w.expect("bob", "Background task \"nap\" is done.\n\nre: sleep 1h")
		contains(w, w.transcript("im:bob", "im:bob"), "re: sleep 1h")
	})
}

func TestSpawnIsBoundedAndStops(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Limits.Tasks = 1
		w.start()
		w.say("ann", `spawn {"task":"sleep 1h"}`)
		w.say("ann", `spawn {"task":"sleep 1h"}`)
		w.say("ann", "/stop")
		w.restart()
		w.wait(2 * time.Hour)
		w.expect("ann", "Started…", "Error: 1 tasks are already running…", "Stopped.")
	})
}

func TestBackgroundTurnsCannotSpawnScheduleOrApprove(t *testing.T) {
	for order, want := range map[string]string{
		`spawn {"task":"more"}`:                                  "cannot spawn",
		`cron {"action":"add","message":"m","every_seconds":60}`: "cannot add jobs",
		`wipe {}`: "approval was declined",
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.withCron()
				w.start()
				w.say("ann", fmt.Sprintf(`spawn {"task":%q,"label":"x"}`, order))
				contains(w, strings.Join(w.news("ann"), ""), want)
				w.say("ann", fmt.Sprintf(`cron {"action":"add","message":%q,"at":"2000-01-01T00:01"}`, order))
				w.wait(time.Hour)
				contains(w, strings.Join(w.news("ann"), ""), want)
				jobs, err := w.opts.Cron.List(w.Context())
				w.must(err)
				equal(w, "jobs and runs", len(jobs)+int(w.wipes.Load()), 0)
			})
		})
	}
}

func TestJobGoesToItsChatAndLeavesAnApprovalWaiting(t *testing.T) {
	scenario(t, func(w *world) {
		w.withCron()
		w.start()
		w.say("bob", `cron {"action":"add","message":"water","every_seconds":60}`)
		w.say("bob", "wipe {}")
		w.wait(time.Minute)
		w.say("bob", "yes")
		w.expect("bob", "Added job…", "May I run…", "re: water", "wiped")
		contains(w, w.transcript("im:bob", "im:bob"), "re: water")

		w.must(w.stop())
		w.wait(time.Hour)
		w.start()
		w.expect("bob", "re: water")

		w.setModel(providertest.Fail(nanoagent.ErrAuth))
		w.wait(time.Minute)
		w.expect("bob", `The scheduled job "water" failed. Sorry…`)

		w.setModel(obedient)
		w.opts.Routes[0].AllowFrom = []string{"ann"}
		w.restart()
		w.wait(time.Minute)
		w.expect("bob")
	})
}

func TestFrequentJobDoesNotSwellItsChat(t *testing.T) {
	scenario(t, func(w *world) {
		w.withCron()
		w.start()
		w.say("ann", `cron {"action":"add","message":"tick","every_seconds":1}`)
		w.wait(25 * time.Second)
		equal(w, "messages", len(w.news("ann")), 26)
		notes := func() int { return strings.Count(w.transcript("", "im:ann"), "re: tick") }
		equal(w, "notes while the chat is quiet", notes(), 10)
		w.say("ann", "hi")
		equal(w, "notes at the next turn", notes(), 20)

		w.opts.Routes[0].Owners = nil
		w.restart()
		w.wait(3 * time.Second)
		w.expect("ann", "re: hi")
	})
}

func TestInterruptedJobReportsOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.withCron()
		w.start()
		job, err := cron.Add(w.Context(), w.opts.Cron, cron.Job{Message: "sleep 1m", Schedule: cron.Schedule{At: time.Now()},
			Chat: bus.Chat{Address: bus.Address{Channel: "im", Chat: "ann"}}})
		w.must(err)
		w.wait(2 * time.Second)
		w.restart()
		w.wait(2 * time.Minute)
		w.must(w.opts.Cron.Insert(w.Context(), job)) // as if a crash had kept it from being marked done
		w.wait(2 * time.Minute)
		w.expect("ann", "re: sleep 1m")
		equal(w, "model calls", w.calls.Load(), 2)
	})
}

func TestJobOfTheTerminalWaitsForIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.withCron()
		contains(w, w.ask(`cron {"action":"add","message":"tea","at":"2000-01-01T00:01"}`), "No scheduler is running")
		w.start()
		contains(w, w.ask(`cron {"action":"list"}`), "Next run 2000-01-01T00:01:00Z")
		w.wait(2 * time.Minute)
		contains(w, w.transcript("", "cli:direct"), "re: tea")
		equal(w, "first console", w.openConsole().news("direct"), []string{"re: tea"})
		equal(w, "second console", w.openConsole().news("direct"), nil)
	})
}

func TestHeartbeat(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Heartbeat = 30 * time.Minute
		w.start()
		w.say("ann", "hi")
		w.say("bob", "hi")
		w.wait(30 * time.Minute) // with no file
		w.write("", "HEARTBEAT.md", "\ufeff# Checks\r\n<!-- add\r\ntasks -->\r\n## Active Tasks\r\n- [ ]\r\n- [x] old\r\n## Completed\r\n### May\r\n- soil\r\n")
		w.wait(30 * time.Minute)
		equal(w, "model calls with nothing to do", w.calls.Load(), 2)

		w.write("", "HEARTBEAT.md", "## Completed\n- soil\n## Active\n- 如果今晚低于 5°C，提醒我")
		script := providertest.New(w, providertest.Reply("**HEARTBEAT_OK**"), providertest.Fail(nanoagent.ErrAuth), providertest.Reply("Frost tonight."))
		w.setModel(script.Chat)
		w.wait(80 * time.Minute)
		w.expect("ann", "re: hi")
		w.restart()
		w.wait(10 * time.Minute)
		w.expect("ann", "Frost tonight.")
		w.expect("bob", "re: hi")
		contains(w, script.Requests()[0].Messages[0].Text(), "低于 5°C")
	})
}

func TestAsk(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		equal(w, "answer", w.ask("hi"), "re: hi")
		contains(w, w.ask("wipe {}"), "approval was declined")
		contains(w, w.ask(`spawn {"task":"sleep 1h"}`), "re: sleep 1h")
		contains(w, w.ask("/help"), "/stop")
		equal(w, "stop", w.ask("/stop"), "There was nothing to stop.")
		equal(w, "new", w.ask("/new"), "Started a new conversation.")

		var shown string
		opts := gateway.AskOptions{
			Approve: func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
				return nanoagent.Decision{Approve: true}, nil
			},
			Message: func(text string, _ []bus.File) error { shown = text; return nil },
		}
		for _, order := range []string{"wipe {}", `message {"content":"aside"}`} {
			_, err := w.gateway.Ask(w.Context(), gateway.Direct(), order, opts)
			w.must(err)
		}
		equal(w, "runs", w.wipes.Load(), 1)
		equal(w, "shown", shown, "aside")

		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err := w.gateway.Ask(ctx, gateway.Direct(), "sleep 1h", opts)
		equal(w, "cancelled", errors.Is(err, context.DeadlineExceeded), true)
		status, err := w.session("", "cli:direct").Status(w.Context())
		w.must(err)
		equal(w, "open", status.Open, false)
	})
}
