package filestore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	localHeading = "[2006-01-02 15:04]"
	utcHeading   = "[2006-01-02 15:04 UTC]"
	firstWindow  = 64 << 10
)

// endsInCR matches a line whose last character would pass for part of a CRLF.
var endsInCR = regexp.MustCompile(`\r\\*$`)

// AddHistory implements [nanoagent.Memory]. It appends a paragraph that starts
// with the local time, as in "[2026-03-01 08:15] ".
func (m *Memory) AddHistory(ctx context.Context, owner string, entry nanoagent.HistoryEntry) error {
	paragraph, err := formatEntry(entry)
	if err != nil {
		return err
	}
	return m.change(ctx, owner, func(h *hold) error {
		name := memoryName(owner, historyFile)
		if _, err := h.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return appendText(h.root, name, paragraph, 2)
		}
		if err := h.makeRoom(owner); err != nil {
			return err
		}
		return h.write(name, []byte(paragraph))
	})
}

// SearchHistory implements [nanoagent.Memory]. It reads ever longer stretches of
// the file's end until it has enough, and keeps only the entries it will return.
func (m *Memory) SearchHistory(ctx context.Context, owner, query string, limit int) (found []nanoagent.HistoryEntry, err error) {
	err = m.folder.read(ctx, func(root *os.Root) error {
		f, err := fsutil.Open(root, memoryName(owner, historyFile), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		size, err := f.Seek(0, io.SeekEnd)
		for window, all := int64(firstWindow), false; err == nil && !all && len(found) < limit; window *= 8 {
			var r io.Reader
			r, all = lastBytes(f, size, window)
			found = nil
			err = scanEntries(ctx, r, all, func(e nanoagent.HistoryEntry) {
				if text.Matches(e.Text, query) {
					found = append(found, e)
					found = found[max(len(found)-limit, 0):]
				}
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(found)
	return found, nil
}

// formatEntry marks with a backslash each line that scanEntries would misread.
func formatEntry(e nanoagent.HistoryEntry) (string, error) {
	heading := e.Time.Local().Format(localHeading)
	if t, _, _ := cutHeading(heading); !t.Equal(e.Time.Truncate(time.Minute)) { // the clocks went back
		heading = e.Time.UTC().Format(utcHeading)
	}
	if _, _, ok := cutHeading(heading); !ok {
		return "", fmt.Errorf("a history entry cannot be dated %v", e.Time)
	}
	lines := strings.Split(text.Valid(strings.TrimSpace(e.Text)), "\n")
	for i, line := range lines {
		if i > 0 && looksLikeHeading(line) {
			line = `\` + line
		}
		if endsInCR.MatchString(line) {
			line += `\`
		}
		lines[i] = line
	}
	return heading + " " + strings.Join(lines, "\n") + "\n\n", nil
}

func looksLikeHeading(line string) bool {
	_, _, ok := cutHeading(strings.TrimLeft(line, `\`))
	return ok
}

func cutHeading(line string) (t time.Time, rest string, ok bool) {
	layout, zone := localHeading, time.Local
	if len(line) >= len(utcHeading) && line[len(localHeading)-1] == ' ' {
		layout, zone = utcHeading, time.UTC
	}
	if len(line) < len(layout) || line[0] != '[' {
		return time.Time{}, line, false
	}
	t, err := time.ParseInLocation(layout, line[:len(layout)], zone)
	if err != nil {
		return time.Time{}, line, false
	}
	return t, line[len(layout):], true
}

// scanEntries visits each entry that begins in r. If r is a whole file, each
// paragraph before the first heading counts as an entry with no time.
func scanEntries(ctx context.Context, r io.Reader, whole bool, visit func(nanoagent.HistoryEntry)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, math.MaxInt)
	if !whole {
		lines.Scan() // which starts anywhere
	}
	var body strings.Builder
	var when time.Time
	dated := false
	flush := func() {
		if s := strings.TrimSpace(body.String()); dated || s != "" {
			visit(nanoagent.HistoryEntry{Time: when, Text: text.Valid(s)})
		}
		body.Reset()
	}
	for lines.Scan() && ctx.Err() == nil {
		t, line, isHeading := cutHeading(lines.Text())
		switch {
		case isHeading:
			flush()
			when, dated = t, true
		case !dated && !whole:
			continue
		case !dated && text.Blank(line):
			flush()
		case looksLikeHeading(line):
			line = line[1:]
		}
		if strings.HasSuffix(line, `\`) && endsInCR.MatchString(line) {
			line = line[:len(line)-1]
		}
		body.WriteString(line)
		body.WriteByte('\n')
	}
	flush()
	return errors.Join(lines.Err(), ctx.Err())
}
