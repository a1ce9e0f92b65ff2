package storetest

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

var sessionChecks = []check[sessionTest]{
	{"unknown sessions are empty", sessionTest.empty},
	{"records survive whole", sessionTest.roundTrip},
	{"records are not shared with the caller", sessionTest.copies},
	{"files survive whole", sessionTest.files},
	{"WithoutFiles leaves out only the bytes of files", sessionTest.withoutFiles},
	{"Tail is whole or empty while files are deleted", sessionTest.filesDeleteRace},
	{"Tail starts at the last checkpoint", sessionTest.checkpoints},
	{"Records starts after a number", sessionTest.after},
	{"keys share nothing", sessionTest.keys},
	{"List tells the last append", sessionTest.updated},
	{"pages add up to List", sessionTest.pages},
	{"Delete removes one session", sessionTest.delete},
	{"Append refuses wrong numbers", sessionTest.numbers},
	{"a released lease is void", sessionTest.released},
	{"a lease outlives its context", sessionTest.cancelled},
	{"a held session makes others wait", sessionTest.waits},
	{"holders take turns beside readers", sessionTest.turns},
	{"Delete races with holders", sessionTest.deleteRace},
}

type sessionTest struct {
	test
	store nanoagent.SessionStore
}

func someKey() nanoagent.Key { return nanoagent.Key{Owner: "owner", ID: "chat"} }

func message(seq int64, text string) nanoagent.Record {
	return nanoagent.Record{
		V: 1, Seq: seq,
		Time: time.Date(2026, 3, 1, 8, 15, 0, 123456789, time.UTC), Messages: []nanoagent.Message{nanoagent.User(text)},
	}
}

func checkpoint(seq int64) nanoagent.Record {
	rec := message(seq, "")
	rec.Messages, rec.Checkpoint = nil, &nanoagent.Checkpoint{Summary: "so far"}
	return rec
}

func (t sessionTest) hold(key nanoagent.Key) nanoagent.Lease {
	t.Helper()
	lease, err := t.store.Hold(t.ctx, key)
	t.must("Hold", err)
	t.Cleanup(func() { _ = lease.Release() })
	return lease
}

func (t sessionTest) add(key nanoagent.Key, records ...nanoagent.Record) {
	t.Helper()
	lease := t.hold(key)
	t.must("Append", lease.Append(t.ctx, records...))
	t.must("Release", lease.Release())
}

func (t sessionTest) tail(key nanoagent.Key) []nanoagent.Record {
	t.Helper()
	tail, err := t.store.Tail(t.ctx, key)
	t.must("Tail", err)
	return tail
}

func (t sessionTest) records(key nanoagent.Key, after int64) (all []nanoagent.Record) {
	t.Helper()
	for rec, err := range t.store.Records(t.ctx, key, after) {
		t.must("Records", err)
		all = append(all, rec)
	}
	return all
}

// expect checks a log that has no checkpoint.
func (t sessionTest) expect(key nanoagent.Key, want ...nanoagent.Record) {
	t.Helper()
	equal(t.test, fmt.Sprintf("Records of %.40q", key), want, t.records(key, 0))
	equal(t.test, fmt.Sprintf("Tail of %.40q", key), want, t.tail(key))
}

func (t sessionTest) expectIDs(owner string, want ...string) {
	t.Helper()
	list, err := t.store.List(t.ctx, owner)
	t.must("List", err)
	var ids []string
	for _, s := range list {
		equal(t.test, "the owner of a listed session", owner, s.Key.Owner)
		ids = append(ids, s.Key.ID)
	}
	equal(t.test, fmt.Sprintf("List of %.40q", owner), want, ids)
}

func (t sessionTest) expectOwners(want ...string) {
	t.Helper()
	owners, err := t.store.Owners(t.ctx)
	t.must("Owners", err)
	equal(t.test, "Owners", want, owners)
}

func (t sessionTest) empty() {
	key := someKey()
	t.must("Delete", t.store.Delete(t.ctx, key))
	t.expect(key)
	lease := t.hold(key)
	t.must("Append of nothing", lease.Append(t.ctx))
	for range 2 { // held, then released
		t.expect(key)
		t.expectIDs(key.Owner)
		t.expectOwners()
		t.must("Release", lease.Release())
	}
}

// pages checks [store.Pager], with ids that sort differently once they are escaped, cut or hashed.
func (t sessionTest) pages() {
	long := strings.Repeat("L", 300)
	ids := []string{"\x00", "A", long + "1", long + "2", long + "3", "a", "a b", "a-b", "é", "\xff"}
	for _, id := range slices.Backward(ids) {
		t.add(nanoagent.Key{Owner: "owner", ID: id}, message(1, "a"))
	}
	t.add(nanoagent.Key{Owner: "other", ID: "b"}, message(1, "a"))
	t.hold(nanoagent.Key{Owner: "owner", ID: "B"}) // which has no records
	expectPage := func(after string, limit int, want ...string) {
		t.Helper()
		page, err := store.ListPage(t.ctx, t.store, "owner", after, limit)
		t.must("ListPage", err)
		var got []string
		for _, s := range page {
			equal(t.test, "the owner of a listed session", "owner", s.Key.Owner)
			got = append(got, s.Key.ID)
		}
		equal(t.test, fmt.Sprintf("ListPage after %.40q", after), want, got)
	}
	after := ""
	for page := range slices.Chunk(ids, 3) {
		expectPage(after, 3, page...)
		after = page[len(page)-1]
	}
	expectPage(after, 3)
	expectPage("M", 2, "a", "a b")
	t.must("Delete", t.store.Delete(t.ctx, nanoagent.Key{Owner: "owner", ID: "a-b"}))
	t.add(nanoagent.Key{Owner: "owner", ID: "c"}, message(1, "a"))
	expectPage("a b", 2, "c", "é")
}

func (t sessionTest) roundTrip() {
	call := nanoagent.ToolCall{ID: "c", Name: "n", Args: json.RawMessage(`{"z":"<\u0000>","a":12345678901234567890.10}`)}
	reply := nanoagent.Assistant(awkwardText, call)
	reply.Parts = append(reply.Parts,
		nanoagent.Part{Kind: nanoagent.PartReasoning, Signature: "signed"},
		nanoagent.Part{Kind: nanoagent.PartFile, MediaType: "image/png", Data: []byte{0, 0xff, '\n'}})
	usage := nanoagent.Usage{InputTokens: 3, OutputTokens: 4, Cost: 0.1}
	full := checkpoint(1)
	full.Checkpoint = &nanoagent.Checkpoint{Memory: awkwardText, Context: []nanoagent.Message{reply}, TurnSeq: 1, Usage: usage, RecentTurns: []byte{0, 1}}
	full.Messages = []nanoagent.Message{reply, nanoagent.ToolResult(call, "done")}
	full.Nonce, full.Briefing, full.Memory, full.Started, full.Usage, full.End = "n", "f", new(""), "c", usage, "answer"
	full.Begin, full.Postponed, full.Tokens = true, true, 7
	full.Pending = []nanoagent.Pending{{ID: "p", Call: call}}
	full.Decisions = []nanoagent.Decision{{ID: "p", Approve: true, Note: awkwardText}}
	want := []nanoagent.Record{full, message(2, strings.Repeat("long 行\n", 200_000)), message(3, "last")}
	t.add(someKey(), want...)
	t.expect(someKey(), want...)
}

func (t sessionTest) copies() {
	given := []nanoagent.Record{message(1, "kept")}
	t.add(someKey(), given...)
	for _, records := range [][]nanoagent.Record{given, t.tail(someKey()), t.records(someKey(), 0)} {
		for _, rec := range records {
			for _, m := range rec.Messages {
				clear(m.Parts)
			}
		}
	}
	t.expect(someKey(), message(1, "kept"))
}

func (t sessionTest) checkpoints() {
	key := someKey()
	all := []nanoagent.Record{
		message(1, "a"), checkpoint(2), message(3, `"checkpoint":{}`), checkpoint(4), message(5, "b"), checkpoint(6), message(7, "c"),
	}
	t.add(key, all[:2]...)
	equal(t.test, "Tail at a checkpoint", all[1:2], t.tail(key))
	t.add(key, all[2])
	equal(t.test, "Tail after a checkpoint", all[1:3], t.tail(key))
	t.add(key, all[3:]...)
	equal(t.test, "Tail after two checkpoints in one append", all[5:], t.tail(key))
	equal(t.test, "Records", all, t.records(key, 0))
}

func (t sessionTest) after() {
	const n = 520 // past any likely page
	var all []nanoagent.Record
	for i := range n {
		all = append(all, message(int64(i+1), strings.Repeat("x", i%97)))
	}
	t.add(someKey(), all...)
	for _, after := range []int64{-1, 1, 300, n - 1, n, n + 1, math.MaxInt64} {
		equal(t.test, fmt.Sprint("Records after ", after), all[min(max(after, 0), n):], t.records(someKey(), after))
	}
	for range 20 { // a loop that ends early must free what it used, and its body may use the store
		for _, err := range t.store.Records(t.ctx, someKey(), n-2) {
			t.must("Records", err)
			t.expectOwners(someKey().Owner)
			break
		}
	}
}

func (t sessionTest) keys() {
	names := awkwardNames()
	keys := []nanoagent.Key{{Owner: "x", ID: "yz"}, {Owner: "xy", ID: "z"}, {Owner: "x:y", ID: "z"}, {Owner: "x", ID: "y:z"}}
	for _, name := range names {
		keys = append(keys, nanoagent.Key{Owner: name, ID: "id"}, nanoagent.Key{Owner: "owner", ID: name})
	}
	for i, key := range keys {
		t.add(key, message(1, fmt.Sprint(i)))
	}
	for i, key := range keys {
		t.expect(key, message(1, fmt.Sprint(i)))
	}
	for _, name := range names {
		t.expectIDs(name, "id")
	}
	t.expectIDs("owner", slices.Sorted(slices.Values(names))...)
	t.expectOwners(slices.Sorted(slices.Values(append(names, "owner", "x", "xy", "x:y")))...)
}

func (t sessionTest) updated() {
	updated := func() time.Time {
		list, err := t.store.List(t.ctx, someKey().Owner)
		if err != nil || len(list) != 1 {
			t.Fatalf("List = %v, %v, want one session", list, err)
		}
		return list[0].Updated
	}
	t.add(someKey(), message(1, "a"))
	first := updated()
	if time.Since(first).Abs() > time.Hour {
		t.Errorf("Updated = %v, want about now", first)
	}
	time.Sleep(moment)
	t.add(someKey())
	equal(t.test, "Updated after a turn that added nothing", first, updated())
	for seq := int64(2); !updated().After(first); seq++ { // some clocks tick slowly
		t.must("waiting for Updated to advance", t.ctx.Err())
		t.add(someKey(), message(seq, "b"))
		time.Sleep(moment / 10)
	}
}

func (t sessionTest) delete() {
	key, sibling, other := someKey(), nanoagent.Key{Owner: "owner", ID: "chat2"}, nanoagent.Key{Owner: "owner2", ID: "chat"}
	t.add(key, message(1, "old"), checkpoint(2))
	t.add(sibling, message(1, "sibling"))
	t.add(other, message(1, "other"))
	t.must("Delete", t.store.Delete(t.ctx, key))
	t.expect(key)
	t.expectIDs(key.Owner, sibling.ID)
	t.add(key, message(1, "new"))
	t.expect(key, message(1, "new"))
	t.expect(sibling, message(1, "sibling"))

	t.must("Agent.Erase", (&nanoagent.Agent{Store: t.store}).Erase(t.ctx, key.Owner))
	t.expectOwners(other.Owner)
	t.expect(other, message(1, "other"))
}
