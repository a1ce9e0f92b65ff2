package storetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent"
)

var memoryChecks = []check[memoryTest]{
	{"unknown owners are empty", memoryTest.empty},
	{"facts survive whole", memoryTest.pages},
	{"entries survive whole", memoryTest.entries},
	{"search finds every word", memoryTest.search},
	{"search reaches far back", memoryTest.long},
	{"owners share nothing", memoryTest.owners},
	{"no edit or entry is lost", memoryTest.concurrent},
}

type memoryTest struct {
	test
	memory nanoagent.Memory
}

func (t memoryTest) facts(owner string) string {
	t.Helper()
	page, err := t.memory.Facts(t.ctx, owner)
	t.must("Facts", err)
	return page
}

func (t memoryTest) setFacts(owner, page string) {
	t.Helper()
	t.must("EditFacts", t.memory.EditFacts(t.ctx, owner, func(string) string { return page }))
}

func someTime() time.Time { return time.Date(2026, 3, 1, 8, 15, 0, 0, time.FixedZone("", 8*3600)) }

func (t memoryTest) add(owner string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		t.must("AddHistory", t.memory.AddHistory(t.ctx, owner, nanoagent.HistoryEntry{Time: someTime(), Text: text}))
	}
}

func (t memoryTest) find(owner, query string, limit int) (texts []string) {
	t.Helper()
	entries, err := t.memory.SearchHistory(t.ctx, owner, query, limit)
	t.must("SearchHistory", err)
	for _, e := range entries {
		texts = append(texts, e.Text)
	}
	return texts
}

func (t memoryTest) expect(owner, page string, history ...string) {
	t.Helper()
	equal(t.test, fmt.Sprintf("Facts of %.40q", owner), page, t.facts(owner))
	equal(t.test, fmt.Sprintf("history of %.40q", owner), history, t.find(owner, "", math.MaxInt))
}

func (t memoryTest) empty() {
	t.expect("owner", "")
	t.must("Erase", t.memory.Erase(t.ctx, "owner"))
	t.setFacts("owner", "")
	t.expect("owner", "")
}

func (t memoryTest) pages() {
	last := ""
	for _, page := range []string{"- one\n", "", "\n # Notes\r\n\r\n- " + awkwardText + " ", strings.Repeat("- 很多事实\n", 20_000), "short"} {
		var given string
		t.must("EditFacts", t.memory.EditFacts(t.ctx, "owner", func(old string) string {
			given = old
			return page
		}))
		equal(t.test, "the page given to edit", last, given)
		t.expect("owner", page)
		last = page
	}
}

func (t memoryTest) entries() {
	var want []nanoagent.HistoryEntry
	for i, text := range []string{
		"plain", "plain", " \n padded \n", awkwardText, "two\n\n\nparagraphs", strings.Repeat("long 行", 30_000),
		"[2020-01-01 00:00] a heading?\n\n[2020-01-02 00:00] another\n\\[2020-01-03 00:00] escaped\n## and Markdown",
	} {
		when := someTime().Add(time.Duration(-i) * time.Hour) // the order is that of adding, not of the dates
		t.must("AddHistory", t.memory.AddHistory(t.ctx, "owner", nanoagent.HistoryEntry{Time: when.Add(20 * time.Second), Text: text}))
		want = slices.Insert(want, 0, nanoagent.HistoryEntry{Time: when, Text: strings.TrimSpace(text)})
	}
	got, err := t.memory.SearchHistory(t.ctx, "owner", "", 100)
	t.must("SearchHistory", err)
	for i := range got {
		got[i].Time = got[i].Time.Truncate(time.Minute)
	}
	equal(t.test, "history", want, got)
}

func (t memoryTest) search() {
	const mint, tree, signs, accents = "Repotted the Mint\nin 20 cm pots", "阳台上的柠檬树和mint", "100% a_b (c.*) it's \\d \x00", "ÉTÉ в Москве"
	t.add("owner", mint, tree, signs, accents, "abcx xbcd")
	for query, want := range map[string][]string{
		"MINT": {tree, mint}, "pots  repot": {mint}, "mint lemon": nil, "20": {mint}, "otte": {mint}, "abcd": nil,
		"柠檬": {tree}, "树": {tree}, "阳台上的柠檬": {tree}, "柠檬\u3000阳台": {tree}, "和m": {tree}, "檬柠": nil,
		"été МОСК": {accents}, "%": {signs}, "_": {signs}, ".*": {signs}, "(c": {signs}, "'": {signs}, `\`: {signs}, "\x00": {signs},
		"m_nt": nil, "m%t": nil, "m.nt": nil, "mint OR 树": nil,
	} {
		equal(t.test, fmt.Sprintf("search for %q", query), want, t.find("owner", query, 10))
	}
	equal(t.test, "search with limit 1", []string{tree}, t.find("owner", "mint", 1))
	equal(t.test, "search with limit 0", nil, t.find("owner", "mint", 0))
	equal(t.test, "search with a blank query", []string{"abcx xbcd", accents}, t.find("owner", " ", 2))
}

func (t memoryTest) long() {
	t.add("owner", "needle one", "needle two")
	for range 60 {
		t.add("owner", "nee eed edl dle "+strings.Repeat("hay ", 500))
	}
	t.add("owner", "needle three")
	equal(t.test, "search", []string{"needle three", "needle two"}, t.find("owner", "needle", 2))
}

func (t memoryTest) owners() {
	owners := append(awkwardNames(), "MEMORY.md", "owners")
	for i, owner := range owners {
		t.setFacts(owner, fmt.Sprint("fact ", i))
		t.add(owner, fmt.Sprint("entry ", i))
	}
	for i, owner := range owners { // each is checked after those before it, "" first, were erased
		t.expect(owner, fmt.Sprint("fact ", i), fmt.Sprint("entry ", i))
		equal(t.test, "search", []string{fmt.Sprint("entry ", i)}, t.find(owner, "entry", 10))
		t.must("Erase", t.memory.Erase(t.ctx, owner))
		t.expect(owner, "")
	}
	t.setFacts("a", "anew")
	t.add("a", "again")
	t.expect("a", "anew", "again")
}

func (t memoryTest) concurrent() {
	const goroutines, times = 5, 6
	var count atomic.Int32
	t.together(goroutines, times, func() error {
		line := fmt.Sprintf("%03d", count.Add(1))
		return errors.Join(
			t.memory.EditFacts(t.ctx, "owner", func(page string) string {
				time.Sleep(time.Millisecond)
				return page + line + "\n"
			}),
			t.memory.AddHistory(t.ctx, "owner", nanoagent.HistoryEntry{Time: someTime(), Text: line}))
	})
	var want []string
	for i := range goroutines * times {
		want = append(want, fmt.Sprintf("%03d", i+1))
	}
	equal(t.test, "facts", want, slices.Sorted(strings.FieldsSeq(t.facts("owner"))))
	equal(t.test, "history", want, slices.Sorted(slices.Values(t.find("owner", "", 100))))
}
