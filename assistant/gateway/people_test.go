package gateway_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestStrangersGetNothing(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Routes[0].AllowFrom = append(w.opts.Routes[0].AllowFrom, "xiaoman", "", "|x")
		w.opts.Routes[0].Owners = []string{"unlisted"}
		w.start()
		for _, sender := range []bus.Sender{{ID: "eve"}, {ID: "eve", Name: "xiaoman"}, {ID: "Bobby"}, {ID: "bob|Bobby"}, {ID: "unlisted"}, {}} {
			for _, text := range []string{"hi", "/help", "/new"} {
				w.receive(bus.Inbound{Chat: "x", Sender: sender, Text: text, Attachments: []bus.Attachment{{Ref: "r"}}})
			}
			equal(w, "allowed", w.host.Allowed(sender), false)
		}
		equal(w, "sends, downloads and model calls", len(w.attempts)+w.downloads+int(w.calls.Load()), 0)
		w.expectLog("id=eve name=xiaoman")
	})
}

func TestEachPersonAndGroupIsAnOwner(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "a")
		w.say("bob", "b")
		w.receive(inGroup("ann", "c"))
		w.receive(inGroup("eve", "stranger"))
		aside := inGroup("bob", "not for the bot")
		aside.Mentioned = false
		w.receive(aside)
		w.expect("club", "re: c")
		owners, err := w.store.Owners(w.Context())
		w.must(err)
		equal(w, "owners", owners, []string{"", "im:bob", "im:group:club"})
		contains(w, w.transcript("im:group:club", "im:club"), `[From "ann", id ann] c`)

		w.opts.Routes[0].OpenGroups = true
		w.restart()
		w.receive(aside)
		w.expect("club", "re: not for the bot")
	})
}

func TestStoredMessageOfSomeoneRemovedDoesNotRun(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("bob", "sleep 1m")
		w.opts.Routes[0].AllowFrom = []string{"ann"}
		w.restart()
		w.wait(time.Hour)
		w.expect("bob")
	})
}

func TestStopAndHelpActDuringATurn(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "sleep 1h")
		w.say("ann", "queued")
		w.say("ann", " /HELP ")
		w.expect("ann", "/new starts…")
		w.say("ann", "/stop")
		w.expect("ann", "Stopped. Waiting messages dropped: 1.")
		w.restart()
		w.wait(2 * time.Hour)
		w.say("ann", "/stop")
		w.say("ann", "/new/folder is a path")
		w.expect("ann", "There was nothing to stop.", "re: /new/folder is a path")
	})
}

func TestNewKeepsTheTranscriptAndItsFacts(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "my cat is Momo")
		w.say("ann", "sleep 1h")
		w.say("ann", "queued")
		w.setModel(providertest.Fail(nanoagent.ErrAuth)) // so the old conversation is archived as it is
		w.say("ann", "/new")
		w.expect("ann", "re: my cat is Momo", "Started a new conversation. Waiting messages left unanswered: 1.")
		contains(w, w.transcript("", "im:ann"), "Momo", "queued")
		found, err := w.memory.SearchHistory(w.Context(), "", "Momo", 5)
		w.must(err)
		equal(w, "history entries", len(found), 1)

		script := providertest.New(w, providertest.Reply("fresh"))
		w.setModel(script.Chat)
		w.say("ann", "hello")
		equal(w, "messages sent to the model", len(script.Requests()[0].Messages), 1)
	})
}

func TestApproval(t *testing.T) {
	button := func(i int) func(*world) string {
		return func(w *world) string { return w.sent[0].Buttons[i].Data }
	}
	typed := func(s string) func(*world) string { return func(*world) string { return s } }
	for name, c := range map[string]struct {
		answer func(*world) string
		reply  string
		wipes  int64
	}{
		"approve button": {button(0), "wiped", 1},
		"deny button":    {button(1), "Error: not run: approval was declined…", 0},
		"yes":            {typed("Yes!"), "wiped", 1},
		"chinese":        {typed("同意"), "wiped", 1},
		"command":        {typed("/approve"), "wiped", 1},
		"no":             {typed("n"), "Error: not run…", 0},
		"note":           {typed("/deny too risky"), "Error: not run: approval was declined. Do not try it again unless asked. Their note: too risky", 0},
		"other words":    {typed("yes but wait"), "re: yes but wait", 0},
		"stop":           {typed("/stop"), "Stopped.", 0},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.start()
				w.say("ann", `wipe {"path":"a\u202eb"}`)
				w.expect("ann", "May I run `wipe`?\n```\n{\n  \"path\": \"a\\u202eb\"\n}\n```\nReply yes or no.")
				w.restart()
				w.say("ann", c.answer(w))
				w.expect("ann", c.reply)
				w.say("ann", button(0)(w))
				w.say("ann", "yes")
				w.expect("ann", "That is not waiting for approval.", "re: yes")
				equal(w, "runs", w.wipes.Load(), c.wipes)
			})
		})
	}
}

func TestYesBeforeTheQuestionApprovesNothing(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(bus.Outbound) error { return bus.ErrHold })
		w.say("ann", "wipe {}")
		w.setRefuse(nil)
		w.say("ann", "yes")
		w.expect("ann", "May I run…", "re: yes")
		equal(w, "runs", w.wipes.Load(), 0)
	})
}

func TestEachCallIsAskedAbout(t *testing.T) {
	scenario(t, func(w *world) {
		wipe := func(path string) providertest.Step { return providertest.Call("wipe", `{"path":"`+path+`"}`) }
		w.setModel(providertest.New(w, providertest.Together(wipe("a"), wipe("b")), providertest.Reply("done")).Chat)
		w.start()
		w.say("ann", "go")
		w.say("ann", "yes")
		w.say("ann", w.sent[0].Buttons[0].Data)
		w.say("ann", "no")
		w.expect("ann", "May I run…", "May I run…", "That is not waiting for approval.", "done")
		equal(w, "runs", w.wipes.Load(), 1)
	})
}

func TestAYesThatWasHeldUpApprovesNothing(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		for _, heldUp := range []bool{true, false} {
			t.Run(fmt.Sprint(skew, heldUp), func(t *testing.T) {
				scenario(t, func(w *world) {
					write := func(text string) bus.Inbound {
						return bus.Inbound{Chat: "ann", Sender: bus.Sender{ID: "ann"}, Text: text, Time: time.Now().Add(skew)}
					}
					w.start()
					w.setRefuse(func(bus.Outbound) error { return errors.New("no network") })
					w.receive(write("wipe {}"))
					yes := write("yes")
					time.Sleep(2 * time.Minute)
					w.setRefuse(nil)
					time.Sleep(10 * time.Minute)
					w.expect("ann", "May I run…")
					w.restart()
					want := "re: yes"
					if !heldUp {
						yes, want = write("yes"), "wiped"
					}
					w.receive(yes)
					w.expect("ann", want)
				})
			})
		}
	}
}

func TestApprovedTurnResumesAfterARestart(t *testing.T) {
	scenario(t, func(w *world) {
		w.setModel(providertest.New(w, providertest.Call("wipe", "{}"), providertest.Hang(), providertest.Reply("done")).Chat)
		w.start()
		w.say("ann", "go")
		w.say("ann", "yes")
		w.restart()
		w.expect("ann", "May I run…", "done")
		equal(w, "runs", w.wipes.Load(), 1)
	})
}

func TestOnlyListedPeopleApprove(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Routes[0].AllowFrom = []string{"*", "bob"}
		w.start()
		w.say("eve", "wipe {}")
		contains(w, strings.Join(w.news("eve"), ""), "not on the list of those who may approve")

		w.receive(inGroup("eve", "wipe {}"))
		press := w.sent[len(w.sent)-1].Buttons[0].Data
		w.receive(inGroup("eve", press))
		w.say("bob", press)
		w.expect("bob", "That is not waiting for approval.")
		equal(w, "runs", w.wipes.Load(), 0)
		w.receive(inGroup("bob", press))
		w.expect("club", "May I run…", "Only people on the allow-list can decide that.", "wiped")
	})
}
