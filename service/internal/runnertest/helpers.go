// Package runnertest checks the contract of [service.Runner], for the runner of
// one process and for the cluster alike.
package runnertest

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
)

// Patience bounds every wait, generously, since the machine may be loaded.
const Patience = time.Minute

// Agent returns an agent without a store, whose model plays steps and is not retried.
func Agent(t testing.TB, steps ...providertest.Step) *nanoagent.Agent {
	return &nanoagent.Agent{Provider: providertest.New(t, steps...), Limits: nanoagent.Limits{Retries: -1}}
}

// Echo answers with the first part of the last message.
func Echo(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	return providertest.Reply("re: "+req.Messages[len(req.Messages)-1].Parts[0].Text)(ctx, req)
}

// Gate returns a step that adds nothing, and waits until open is called.
func Gate() (step providertest.Step, open func()) {
	opened := make(chan struct{})
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		select {
		case <-opened:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		return providertest.Stream()(ctx, req)
	}, func() { close(opened) }
}

// Say returns a turn's messages.
func Say(id, text string) []nanoagent.Message {
	m := nanoagent.User(text)
	m.ID = id
	return []nanoagent.Message{m}
}

// Send sends text as a turn whose id is text too.
func Send(t testing.TB, r service.Runner, key nanoagent.Key, text string) {
	t.Helper()
	_, err := r.Send(t.Context(), key, Say(text, text))
	Must(t, err)
}

// Queue is [Send] behind a turn that does not end, where a runner may hold back its
// reply. It returns once the turn has its place, and the channel gets Send's error.
func Queue(t testing.TB, r service.Runner, key nanoagent.Key, text string) <-chan error {
	t.Helper()
	return queue(t, r, key, text, r.Send)
}

func queue(t testing.TB, r service.Runner, key nanoagent.Key, text string, send func(context.Context, nanoagent.Key, []nanoagent.Message) (string, error)) <-chan error {
	t.Helper()
	sent := make(chan error, 1)
	go func() {
		_, err := send(t.Context(), key, Say(text, text))
		sent <- err
	}()
	Eventually(t, text+" is queued", func() bool {
		status, err := r.Status(t.Context(), key)
		Must(t, err)
		return len(sent) > 0 || slices.Contains(status.Turns, text)
	})
	return sent
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, with a diff, unless got is want.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Eventually waits until ok.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// Settle waits until the session has nothing to run.
func Settle(t testing.TB, r service.Runner, key nanoagent.Key) (status service.Status) {
	t.Helper()
	Eventually(t, "the session settles", func() bool {
		var err error
		status, err = r.Status(t.Context(), key)
		Must(t, err)
		return status.State != service.StateRunning
	})
	return status
}

// A Client follows a session as a page would.
type Client struct {
	Log   []service.Event // those with a cursor
	Draft string

	t    testing.TB
	next func() (service.Event, error, bool)
}

// Follow returns a client that reads only when asked to.
func Follow(t testing.TB, r service.Runner, key nanoagent.Key, after string) *Client {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	next, stop := iter.Pull2(r.Follow(ctx, key, after))
	t.Cleanup(func() { cancel(); stop() })
	return &Client{t: t, next: next}
}

// Until reads up to the first event after which ok holds.
func (c *Client) Until(ok func(service.Event) bool) service.Event {
	c.t.Helper()
	for {
		e, err, _ := c.next()
		if err != nil {
			c.t.Fatalf("following: %v, after %q with the draft %q", err, c.Lines(), c.Draft)
		}
		switch {
		case e.Kind == service.EventText:
			c.Draft += e.Text
		case e.Kind == service.EventRestart:
			c.Log, c.Draft = nil, ""
		case e.Kind == service.EventReset, e.Message != nil && e.Message.Role == nanoagent.RoleAssistant:
			c.Draft = ""
		}
		if e.Cursor != "" {
			c.Log = append(c.Log, e)
		}
		if ok(e) {
			return e
		}
	}
}

// Await reads up to the next event of a kind.
func (c *Client) Await(kind service.EventKind) service.Event {
	c.t.Helper()
	return c.Until(func(e service.Event) bool { return e.Kind == kind })
}

// Lines returns the log, an event to a line.
func (c *Client) Lines() (lines []string) {
	for _, e := range c.Log {
		line := fmt.Sprint(e.TurnID, " ", e.Kind, " ", e.Reason)
		if m := e.Message; m != nil {
			line = fmt.Sprint(e.TurnID, " ", m.Role, " ", m.Text)
			for _, call := range m.Calls {
				line += call.Name + string(call.Args)
			}
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// History returns the session's stored events, an event to a line.
func History(t testing.TB, r service.Runner, key nanoagent.Key) []string {
	t.Helper()
	c := Follow(t, r, key, "")
	c.Await(service.EventStatus)
	return c.Lines()
}
