package results

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

// minDetailBytes is the least room in which quoting from a result tells more than it costs.
const minDetailBytes = 200

// preview tells a result's size, id and shape in about limit bytes. With little room it is one line,
// which quotes nothing from the result and so needs no mark.
func preview(callID, whole string, limit int) string {
	kind, how, detail := describe(whole)
	reference := fmt.Sprintf("[Result not shown in full: %d bytes, %s. Use read_result with id %q and %s.]", len(whole), kind, callID, how)
	mark, markBytes := markerFor(whole)
	room := limit - len(reference) - len("\n") - markBytes
	if room < minDetailBytes {
		return reference
	}
	return reference + "\n" + mark(detail(room))
}

// describe says what kind of text whole is and how to read it, and returns a function that shows some of it.
func describe(whole string) (kind, how string, detail func(room int) string) {
	if root, ok := outlineJSON(whole); ok {
		return root.summary(), "jq, search or offset", root.detail
	}
	how, detail = "search or offset", func(room int) string { return ends(whole, room) }
	for _, format := range []struct {
		name      string
		separator rune
	}{{"CSV", ','}, {"TSV", '\t'}} {
		if columns, rows := measureTable(whole, format.separator); columns > 1 && rows > 2 {
			return fmt.Sprintf("%s with %d columns and %d rows, counting any header", format.name, columns, rows), how, detail
		}
	}
	return "text of " + count(strings.Count(strings.TrimSuffix(whole, "\n"), "\n")+1, "line"), how, detail
}

// measureTable returns zeros unless every row of whole has the same number of columns.
func measureTable(whole string, separator rune) (columns, rows int) {
	r := csv.NewReader(strings.NewReader(whole))
	r.Comma, r.ReuseRecord = separator, true
	if header, _, _ := strings.Cut(whole, "\n"); len(header) > 64<<10 || !strings.ContainsRune(header, separator) {
		return 0, 0
	}
	for ; ; rows++ {
		if _, err := r.Read(); errors.Is(err, io.EOF) {
			return r.FieldsPerRecord, rows
		} else if err != nil {
			return 0, 0
		}
	}
}

// ends shows the start and the end of whole, in whole lines where the lines are short.
func ends(whole string, room int) string {
	if len(whole) <= room {
		return whole
	}
	const gap = "\n[Bytes %d to %d are left out.]\n"
	room -= len(fmt.Sprintf(gap, len(whole), len(whole)))
	head := text.Head(whole, room*2/3)
	if i := strings.LastIndexByte(head, '\n'); i > len(head)/2 {
		head = head[:i]
	}
	tail := whole[characterStart(whole, len(whole)-room/3+3):]
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < len(tail)/2 {
		tail = tail[i+1:]
	}
	return head + fmt.Sprintf(gap, len(head), len(whole)-len(tail)) + tail
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
