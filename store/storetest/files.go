package storetest

import (
	"bytes"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nanoagent/nanoagent"
)

const fileSize = 100_000

// recordsWithFiles returns a log with a file in each kind of place, some of them twice, and those files' parts.
// Its last record has long texts, of which one has the same bytes as a file.
func recordsWithFiles() (records []nanoagent.Record, files []*nanoagent.Part) {
	parts := func(fill byte) []nanoagent.Part {
		parts := []nanoagent.Part{
			nanoagent.Text("See this."),
			{Kind: nanoagent.PartFile, MediaType: "application/pdf", Data: bytes.Repeat([]byte{fill, 0, 0xff, '\n'}, fileSize/4)},
		}
		files = append(files, &parts[1])
		return parts
	}
	msgs := func(fill byte) []nanoagent.Message {
		return []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: parts(fill)}}
	}
	result := func(fill byte) nanoagent.Decision {
		return nanoagent.Decision{ID: "p", Result: &nanoagent.Output{Parts: parts(fill)}}
	}
	wait := nanoagent.BackgroundWait{Pending: nanoagent.Pending{ID: "p", Call: nanoagent.NewToolCall("c", "n", "{}")}, Decision: new(result('b'))}
	long := strings.Repeat("é\x00\n", fileSize/4)
	longParts := func() []nanoagent.Part {
		return []nanoagent.Part{nanoagent.Text(long), {Kind: nanoagent.PartFile, MediaType: "text/plain", Data: []byte(long)}}
	}
	return []nanoagent.Record{
		{V: 2, Seq: 1, Checkpoint: &nanoagent.Checkpoint{Context: msgs('a'), Background: []nanoagent.BackgroundWait{wait}}},
		{V: 2, Seq: 2, Messages: msgs('a')},
		{V: 2, Seq: 3, Decisions: []nanoagent.Decision{result('c')}},
		{V: 2, Seq: 4, In: "c", Sub: &nanoagent.Record{V: 2, Seq: 1, Messages: msgs('d')}},
		{V: 2, Seq: 5, Decisions: []nanoagent.Decision{{ID: "q", Result: &nanoagent.Output{Parts: longParts()}}}, Messages: []nanoagent.Message{
			{Role: nanoagent.RoleTool, CallID: "c", Parts: longParts(), Preview: "A long result."},
			nanoagent.User(long),
		}},
	}, files
}

func (t sessionTest) files() {
	key, other := someKey(), nanoagent.Key{Owner: someKey().Owner, ID: "other"}
	want, _ := recordsWithFiles()
	given, files := recordsWithFiles()
	t.add(key, given[0])
	t.add(key, given[1:]...)
	t.add(other, given...)
	equal(t.test, "the records given to Append, afterwards", want, given)
	for _, file := range files {
		clear(file.Data)
	}
	for _, records := range [][]nanoagent.Record{t.tail(key), t.records(key, 0)} {
		equal(t.test, "records with files", want, records)
		if len(records) > 1 && len(records[1].Messages) > 0 {
			for _, p := range records[1].Messages[0].Parts {
				clear(p.Data)
			}
			equal(t.test, "a record, after a change to the same file in another", want[0], records[0])
		}
	}
	t.expect(key, want...)
	t.must("Delete", t.store.Delete(t.ctx, key))
	t.expect(key)
	t.expect(other, want...)
}

// withoutFiles checks [nanoagent.FileSkipper].
func (t sessionTest) withoutFiles() {
	skipper, ok := t.store.(nanoagent.FileSkipper)
	if !ok {
		return
	}
	key, view := someKey(), sessionTest{t.test, skipper.WithoutFiles()}
	whole, _ := recordsWithFiles()
	view.add(key, whole...)
	view.expectIDs(key.Owner, key.ID)
	t.expect(key, whole...)

	// The view may leave any file in, so a part is either whole or has a Blob in place of its Data or Text.
	sameOrSkipped := cmp.Comparer(func(a, b nanoagent.Part) bool {
		if len(a.Data) > 0 && b.Blob != "" && len(b.Data) == 0 || len(b.Data) > 0 && a.Blob != "" && len(a.Data) == 0 {
			a.Data, a.Blob, b.Data, b.Blob = nil, "", nil, ""
		}
		if a.Text != "" && b.Blob != "" && b.Text == "" || b.Text != "" && a.Blob != "" && a.Text == "" {
			a.Text, a.Blob, b.Text, b.Blob = "", "", "", ""
		}
		return reflect.DeepEqual(a, b)
	})
	for _, got := range [][]nanoagent.Record{view.tail(key), view.records(key, 0)} {
		if diff := cmp.Diff(whole, got, cmpopts.EquateEmpty(), sameOrSkipped); diff != "" {
			t.Errorf("records without files (-want +got):\n%s", diff)
			continue
		}
		for i, rec := range got {
			for j, m := range rec.Messages {
				if m.Preview == "" && m.Text() != whole[i].Messages[j].Text() {
					t.Errorf("record %d lacks the text of a message that has no Preview", rec.Seq)
				}
			}
		}
	}
	t.must("Delete", view.store.Delete(t.ctx, key))
	t.expect(key)
}

func (t sessionTest) filesDeleteRace() {
	key := someKey()
	want, _ := recordsWithFiles()
	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			tail, err := t.store.Tail(t.ctx, key)
			if err != nil {
				t.Errorf("Tail beside a Delete: %v", err)
				return
			}
			equal(t.test, "Tail beside a Delete", want[:min(len(tail), len(want))], tail)
		}
	})
	for range 10 {
		t.add(key, want...)
		t.must("Delete", t.store.Delete(t.ctx, key))
	}
}
