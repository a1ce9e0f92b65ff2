package main

import (
	"errors"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func testAgent(t *testing.T, steps ...providertest.Step) (*nanoagent.Agent, *providertest.Script, ledger) {
	script, refunds := providertest.New(t, steps...), fileLedger(t.TempDir())
	return newAgent(script, new(memstore.Sessions), new(memstore.Memory), refunds), script, refunds
}

func say(t *testing.T, s *nanoagent.Session, text string, want error) *nanoagent.Result {
	t.Helper()
	res, err := s.Run(t.Context(), []nanoagent.Message{nanoagent.User(text)})
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
	return res
}

func TestRefunds(t *testing.T) {
	attempts := []struct {
		customer, order string
		approve         bool
		told            string
		refunded        bool
	}{
		{"ann", "A-1002", false, "Error: not run: approval was declined. Do not try it again unless asked.", false},
		{"ann", "A-1002", true, "Refunded $34.50 for the Trail kettle.", true},
		{"ann", "A-1002", true, "Error: order A-1002 was already refunded", true},
		{"bob", "A-1002", true, "Refunded $34.50 for the Trail kettle.", true},
		{"ann", "A-1003", true, "Error: order A-1003 has not been delivered yet", false},
		{"ann", "../x", true, "Error: there is no order ../x", false},
	}
	var steps []providertest.Step
	for _, a := range attempts {
		steps = append(steps, providertest.Call("refund_order", refundRequest{a.order, "broken"}), providertest.Reply("OK."))
	}
	agent, _, refunds := testAgent(t, steps...)
	for _, a := range attempts {
		session := agent.Session(nanoagent.Key{Owner: a.customer, ID: "chat"})
		paused := say(t, session, "Refund it.", nanoagent.ErrPaused)
		res, err := session.Resume(t.Context(), nanoagent.Decision{ID: paused.Pending[0].ID, Approve: a.approve})
		if err != nil {
			t.Fatal(err)
		}
		refunded, err := refunds.has(t.Context(), a.customer, a.order)
		if told := res.Messages[0].Text(); err != nil || told != a.told || refunded != a.refunded {
			t.Errorf("%+v: the model was told %q, refunded is %v, error %v", a, told, refunded, err)
		}
	}
}

func TestLookingUpAnOrder(t *testing.T) {
	agent, _, _ := testAgent(t, providertest.Call("get_order", orderRequest{"A-1003"}), providertest.Reply("On its way."))
	res := say(t, agent.Session(nanoagent.Key{Owner: "ann"}), "Where are my socks?", nil)
	if got, want := res.Messages[1].Text(), `{"id":"A-1003","item":"Merino socks","total":"$18.00","status":"in transit"}`; got != want {
		t.Errorf("the model was told %s, want %s", got, want)
	}
}

func TestMemoryIsTheCustomersOwn(t *testing.T) {
	ok := providertest.Reply("OK.")
	agent, script, _ := testAgent(t, providertest.Call("remember", `{"fact":"Prefers email"}`), ok, ok, ok)
	say(t, agent.Session(nanoagent.Key{Owner: "ann", ID: "monday"}), "Email me, don't call.", nil)
	say(t, agent.Session(nanoagent.Key{Owner: "ann", ID: "friday"}), "Hi", nil)
	say(t, agent.Session(nanoagent.Key{Owner: "bob", ID: "friday"}), "Hi", nil)
	requests := script.Requests()
	if ann, bob := requests[2].Instructions, requests[3].Instructions; memoryLine.FindString(ann) != "- Prefers email" || bob != instructions {
		t.Errorf("Ann's prompt:\n%s\nBob's prompt:\n%s", ann, bob)
	}
}
