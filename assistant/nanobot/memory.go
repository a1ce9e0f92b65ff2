package nanobot

import (
	"context"
	"encoding/json"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const stampLayout = "2006-01-02 15:04"

// facts adds the lines of MEMORY.md that the owner's page has never had.
func (im *importer) facts(ctx context.Context) error {
	source := im.read(im.workspace, "memory", "MEMORY.md")
	if text.Blank(source) {
		return nil
	}
	id := func(line string) string { return im.stored("fact", strings.TrimSpace(line)) }
	err := im.storage.Memory.EditFacts(ctx, "", func(page string) string {
		have := map[string]bool{}
		for line := range strings.Lines(page) {
			have[id(line)] = true
		}
		var added strings.Builder
		im.report.Facts = 0
		for line := range strings.Lines(source) {
			if fresh := !text.Blank(line) && !have[id(line)] && !im.ledger.done[id(line)]; fresh || text.Blank(line) && page == "" {
				added.WriteString(strings.TrimSuffix(line, "\n") + "\n")
				if fresh {
					im.report.Facts++
				}
			}
		}
		if im.report.Facts == 0 {
			return page
		}
		if page != "" && !strings.HasSuffix(page, "\n") {
			page += "\n"
		}
		return page + added.String()
	})
	if err != nil {
		return err
	}
	for line := range strings.Lines(source) {
		im.ledger.done[id(line)] = true
	}
	return nil
}

func (im *importer) history(ctx context.Context) error {
	entries := append(parseHistory(im.read(im.workspace, "memory", "HISTORY.md")), im.historyLines()...)
	id := func(e nanoagent.HistoryEntry) string {
		return im.stored("history", e.Time.UTC().Format(stampLayout), strings.TrimSpace(e.Text))
	}
	// An import that was cut short has left entries that the ledger lacks.
	present, err := im.storage.Memory.SearchHistory(ctx, "", "", math.MaxInt32)
	if err != nil {
		return err
	}
	for _, e := range present {
		im.ledger.done[id(e)] = true
	}
	for _, e := range entries {
		if im.ledger.done[id(e)] {
			im.report.Unchanged++
			continue
		}
		if err := im.storage.Memory.AddHistory(ctx, "", e); err != nil {
			return err
		}
		im.ledger.done[id(e)] = true
		im.report.History++
	}
	return nil
}

var stamp = regexp.MustCompile(`^\[(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)(?::\d\d)?\]\s*`)

// parseHistory splits HISTORY.md at blank lines. A paragraph with no date of its own takes the last one.
func parseHistory(src string) (entries []nanoagent.HistoryEntry) {
	when := time.Unix(0, 0)
	for paragraph := range strings.SplitSeq(src, "\n\n") {
		paragraph = strings.TrimSpace(paragraph)
		if m := stamp.FindStringSubmatch(paragraph); m != nil {
			if t, err := time.ParseInLocation(stampLayout, m[1]+" "+m[2], time.Local); err == nil {
				when, paragraph = t, paragraph[len(m[0]):]
			}
		}
		if paragraph != "" {
			entries = append(entries, nanoagent.HistoryEntry{Time: when, Text: paragraph})
		}
	}
	return entries
}

func (im *importer) historyLines() (entries []nanoagent.HistoryEntry) {
	for i, line := range strings.Split(im.read(im.workspace, "memory", "history.jsonl"), "\n") {
		if text.Blank(line) {
			continue
		}
		var l struct{ Timestamp, Content string }
		var when time.Time
		err := json.Unmarshal([]byte(line), &l)
		if err == nil {
			when, err = time.ParseInLocation(stampLayout, strings.Replace(text.Head(l.Timestamp, len(stampLayout)), "T", " ", 1), time.Local)
		}
		if err != nil {
			im.note("memory/history.jsonl: line %d is unreadable: %v", i+1, err)
		} else if !text.Blank(l.Content) {
			entries = append(entries, nanoagent.HistoryEntry{Time: when, Text: l.Content})
		}
	}
	return entries
}
