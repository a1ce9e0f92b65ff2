package nanoagent_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// The sample has every kind of record, and ends between two approvals.
func TestRecordsOfVersion1StillOpen(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Reply("Paid."), pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("", nanoagent.NewToolCall("old", "none", ""))}), pt.Reply("ok"))
	a := newAgent(model, recorder("pay", &ran))
	lease := must(a.Store.Hold(t.Context(), key))
	for line := range bytes.Lines(must(os.ReadFile("testdata/records-v1.jsonl"))) {
		var rec nanoagent.Record
		var stored, kept any
		is(t, json.Unmarshal(line, &rec), nil)
		is(t, json.Unmarshal(line, &stored), nil)
		is(t, json.Unmarshal(must(json.Marshal(rec)), &kept), nil)
		equal(t, kept, stored)
		is(t, lease.Append(t.Context(), rec), nil)
	}
	is(t, lease.Release(), nil)

	s := a.Session(key)
	equal(t, must(s.Run(t.Context(), withID("m1", "again"))).Text(), "A cat.")
	pending := must(s.Status(t.Context())).Pending
	equal(t, must(s.Resume(t.Context(), nanoagent.Decision{ID: pending[0].ID, Approve: true})).Text(), "Paid.")
	equal(t, ran, []int{2})
	contains(t, model.Requests()[0].Instructions, "Likes tea", "We chatted.")
	equal(t, len(must(s.Messages(t.Context()))), 9)
	contains(t, must(s.Run(t.Context(), ask("go"))).Messages[1].CallID, "old_") // the checkpoint says that it is taken
}
