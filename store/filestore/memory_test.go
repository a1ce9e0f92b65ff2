package filestore_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func newMemory(t testing.TB) (m *filestore.Memory, factsPath, historyPath string) {
	dir := t.TempDir()
	return must(filestore.OpenMemory(dir)), filepath.Join(dir, "MEMORY.md"), filepath.Join(dir, "HISTORY.md")
}

func entry(day int, text string) nanoagent.HistoryEntry {
	return nanoagent.HistoryEntry{Time: time.Date(2026, 3, day, 8, 15, 0, 0, time.Local), Text: text}
}

func history(t testing.TB, m nanoagent.Memory) []nanoagent.HistoryEntry {
	entries := must(m.SearchHistory(t.Context(), "", "", math.MaxInt))
	slices.Reverse(entries)
	return entries
}

func adding(line string) func(string) string { return func(page string) string { return page + line } }

func TestHandSavedMemory(t *testing.T) {
	for name, enc := range map[string]encoding.Encoding{
		"UTF-8": encoding.Nop, "BOM": unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			m, facts, past := newMemory(t)
			saved := func(s string) string { return must(enc.NewEncoder().String(s)) }
			writeFile(facts, saved("- 柠檬\r\n"))
			equal(t, "- 柠檬\r\n", must(m.Facts(t.Context(), "")))
			check(m.EditFacts(t.Context(), "", adding("- 🍋\r\n")))
			equal(t, saved("- 柠檬\r\n- 🍋\r\n"), readFile(facts))

			const filler = 3000 // enough that a search starts in the middle of the file
			writeFile(past, saved("Undated.\r\n\r\n[2026-03-01 08:15] 一\r\n\r\n二\r\n"+strings.Repeat("\r\n[2026-03-02 08:15] 🍋 tree", filler)))
			check(m.AddHistory(t.Context(), "", entry(3, "三")))
			want := slices.Concat([]nanoagent.HistoryEntry{{Text: "Undated."}, entry(1, "一\n\n二")},
				slices.Repeat([]nanoagent.HistoryEntry{entry(2, "🍋 tree")}, filler), []nanoagent.HistoryEntry{entry(3, "三")})
			equal(t, want, history(t, m))
			equal(t, []nanoagent.HistoryEntry{entry(3, "三"), entry(2, "🍋 tree")}, must(m.SearchHistory(t.Context(), "", "", 2)))
		})
	}
}

func TestFactsThatEndInCR(t *testing.T) {
	m, facts, _ := newMemory(t)
	writeFile(facts, "- a\r- b\r")
	equal(t, "- a\n- b\n", must(m.Facts(t.Context(), "")))
	check(m.EditFacts(t.Context(), "", adding("- c\n")))
	equal(t, "- a\n- b\n- c\n", readFile(facts))
}

func TestFactsInAnUnknownEncodingAreKept(t *testing.T) {
	m, facts, _ := newMemory(t)
	const gbk = "- \xc4\xfb\xc3\xca\xca\xf7\n"
	writeFile(facts, gbk)
	_, readErr := m.Facts(t.Context(), "")
	for _, err := range []error{readErr, m.EditFacts(t.Context(), "", adding("- more\n"))} {
		wantError(t, err, facts)
		wantError(t, err, "save it as UTF-8")
	}
	equal(t, gbk, readFile(facts))
}

func TestAPersonsEditDuringEditFacts(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		save          func(path string)
	}{
		"appended":  {"- a\n", "- a\n- person\n", func(path string) { appendFile(path, "- person\n") }},
		"same size": {"- a\n", "- b\n", func(path string) { writeFile(path, "- b\n") }},
		"replaced":  {"- a\n", "- b\n", func(path string) { writeFile(path+"~", "- b\n"); check(os.Rename(path+"~", path)) }},
		"removed":   {"- a\n", "", func(path string) { check(os.Remove(path)) }},
		"created":   {"", "- b\n", func(path string) { writeFile(path, "- b\n") }},
	} {
		t.Run(name, func(t *testing.T) {
			m, facts, _ := newMemory(t)
			check(m.EditFacts(t.Context(), "", adding(c.before)))
			calls := 0
			check(m.EditFacts(t.Context(), "", func(page string) string {
				if calls++; calls == 1 {
					c.save(facts)
				}
				return page + "- model\n"
			}))
			equal(t, c.after+"- model\n", readFile(facts))
			equal(t, []string{"MEMORY.md"}, tree(filepath.Dir(facts)))
		})
	}
}

func TestMemoryLayoutAndErase(t *testing.T) {
	m, facts, past := newMemory(t)
	dir, owners := filepath.Dir(facts), []string{"", "Ada", strings.Repeat("长\xff", 200)}
	for _, owner := range owners {
		check(m.EditFacts(t.Context(), owner, adding("- fact\n")))
		check(m.AddHistory(t.Context(), owner, entry(1, "One.")))
		check(m.AddHistory(t.Context(), owner, entry(2, "Two,\n[2026-03-09 10:00] quoted.")))
	}
	equal(t, "[2026-03-01 08:15] One.\n\n[2026-03-02 08:15] Two,\n\\[2026-03-09 10:00] quoted.\n\n", readFile(past))
	equal(t, "- fact\n", readFile(filepath.Join(dir, "owners", "%41da", "MEMORY.md")))
	for i, owner := range owners {
		equal(t, owners[i:], must(m.Owners(t.Context())))
		check(m.Erase(t.Context(), owner))
	}
	equal(t, []string{"owners"}, tree(dir))
}

func TestNanobotMemory(t *testing.T) {
	from := os.Getenv("NANOAGENT_NANOBOT_DIR")
	if from == "" {
		t.Skip("to run this test, set NANOAGENT_NANOBOT_DIR to a folder of nanobot's sample files")
	}
	m := must(filestore.OpenMemory(filepath.Join(from, "2026-03", "workspace", "memory")))
	if page := must(m.Facts(t.Context(), "")); !strings.Contains(page, "柠檬树") {
		t.Errorf("Facts = %q", page)
	}
	for _, query := range []string{"柠檬", "MINT pots", "对象"} {
		equal(t, 1, len(must(m.SearchHistory(t.Context(), "", query, 10))))
	}
}

func FuzzHistory(f *testing.F) {
	for _, seed := range []string{"", "a\n\n[2026-03-01 08:15] b", "a\n\\[2026-03-01 08:15 UTC]", "a\r\\\r\nb\r\\", "\ufeffa", "\xff\xfe["} {
		f.Add(seed, int64(1772352900))
	}
	m, _, past := newMemory(f)
	f.Fuzz(func(t *testing.T, text string, unix int64) {
		writeFile(past, text) // as a file, and then as an entry after it
		before := history(t, m)
		e := nanoagent.HistoryEntry{Time: time.Unix(unix%(1<<35), 0).Truncate(time.Minute), Text: strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD")}
		check(m.AddHistory(t.Context(), "", e))
		got := history(t, m)
		equal(t, len(before)+1, len(got))
		equal(t, e, got[len(got)-1])
	})
}
