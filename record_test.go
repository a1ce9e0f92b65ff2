package nanoagent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// loadSample appends a file of records to the session, and checks that decoding them drops nothing.
func loadSample(t *testing.T, store nanoagent.SessionStore, path string) (records []nanoagent.Record) {
	t.Helper()
	for line := range bytes.Lines(must(os.ReadFile(path))) {
		var rec nanoagent.Record
		var stored, kept any
		is(t, json.Unmarshal(line, &rec), nil)
		is(t, json.Unmarshal(line, &stored), nil)
		is(t, json.Unmarshal(must(json.Marshal(rec)), &kept), nil)
		equal(t, kept, stored)
		records = append(records, rec)
	}
	lease := must(store.Hold(t.Context(), key))
	is(t, lease.Append(t.Context(), records...), nil)
	is(t, lease.Release(), nil)
	return records
}

// The sample has every kind of record, and ends between two approvals.
func TestRecordsOfVersion1StillOpen(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Reply("Paid."), pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("", nanoagent.NewToolCall("old", "none", ""))}), pt.Reply("ok"))
	a := newAgent(model, recorder("pay", &ran))
	loadSample(t, a.Store, "testdata/records-v1.jsonl")

	s := a.Session(key)
	equal(t, must(s.Run(t.Context(), withID("m1", "again"))).Text(), "A cat.")
	pending := must(s.Status(t.Context())).Pending
	equal(t, must(s.Resume(t.Context(), nanoagent.Decision{ID: pending[0].ID, Approve: true})).Text(), "Paid.")
	equal(t, ran, []int{2})
	contains(t, model.Requests()[0].Instructions, "Likes tea", "We chatted.")
	equal(t, len(must(s.Messages(t.Context()))), 9)
	contains(t, must(s.Run(t.Context(), ask("go"))).Messages[1].CallID, "old_") // the checkpoint says that it is taken
}

// unsetFields names the fields of T that are zero in all of values.
func unsetFields[T any](values []T) (names []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		if !slices.ContainsFunc(values, func(v T) bool { return !reflect.ValueOf(v).FieldByIndex(field.Index).IsZero() }) {
			names = append(names, field.Name)
		}
	}
	return names
}

func TestTheNewestSampleHasEveryField(t *testing.T) {
	records := loadSample(t, newAgent(nil).Store, "testdata/records-v2.jsonl")
	var checkpoints []nanoagent.Checkpoint
	for _, rec := range records {
		if rec.Checkpoint != nil {
			checkpoints = append(checkpoints, *rec.Checkpoint)
		}
	}
	equal(t, unsetFields(records), nil)
	equal(t, unsetFields(checkpoints), nil)
}

// The sample ends after a handoff, in a turn with a typed answer, whose subagent waits for approval.
// One background wait is open, and the turn m2 was rewound.
func TestRecordsOfVersion2StillOpen(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Reply("I paid."), pt.Reply(`{"paid":2}`), pt.Reply("The second is ready."), pt.Reply("Again."))
	pay := recorder("pay", &ran)
	pay.NeedsApproval = func(number) bool { return true }
	clerk := newAgent(model, pay)
	billing := &nanoagent.Agent{Instructions: "You do billing.", Prepare: func(ctx context.Context, step *nanoagent.Step) error {
		equal(t, nanoagent.MetaFrom(ctx)["role"], "admin")
		step.Tools = nanoagent.NewRegistry(clerk.AsTool("clerk", ""))
		return nil
	}}
	a := newAgent(model, billing.AsHandoff("billing", ""))
	loadSample(t, a.Store, "testdata/records-v2.jsonl")

	s := a.Session(key)
	status := must(s.Status(t.Context()))
	equal(t, []string{status.TurnID, status.Agent, status.Meta["title"], status.Pending[0].Summary}, []string{"m5", "billing", "Invoices", "Pay 2"})
	res := must(s.Resume(t.Context(), nanoagent.Decision{ID: status.Pending[0].ID, Approve: true}))
	equal(t, string(res.Answer), `{"paid":2}`)
	equal(t, ran, []int{2})
	contains(t, model.Requests()[1].Instructions, "You do billing.", "Likes tea", "We exported invoices.")

	exported := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("Exported.")}}
	equal(t, must(s.Resume(t.Context(), nanoagent.Decision{ID: status.Background[0].ID, Result: exported})).Text(), "The second is ready.")
	equal(t, must(s.Run(t.Context(), withID("s1", "In euros."))).Text(), "Billing here.") // it joined m3
	freed := withID("m2", "Pay 9.")
	freed[0].Meta = map[string]string{"role": "admin"}
	equal(t, must(s.Run(t.Context(), freed)).Text(), "Again.")
	equal(t, len(must(s.Messages(t.Context()))), 26)
}
