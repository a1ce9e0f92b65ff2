package filestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/store"
)

const block = 4096

// A log is a session's file as it was when opened.
type log struct {
	file       *os.File
	header     header
	start, end int64 // of the records
	size       int64 // above end if the last line is torn
	unended    bool  // the last whole line lacks its newline
}

// readLog runs read on a log, without a lock. The holder may cut a torn or failed
// line off beneath it, so an error counts only if the file stood still.
func readLog(root *os.Root, name string, read func(*log) error) error {
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	for tries := 1; ; tries++ {
		before, err := f.Stat()
		if err != nil {
			return err
		}
		l, err := openLog(f, before.Size())
		if err == nil {
			err = read(l)
		}
		if err == nil || tries == 5 {
			return err
		}
		now, statErr := f.Stat()
		if statErr != nil || tries > 1 && now.Size() == before.Size() && now.ModTime().Equal(before.ModTime()) {
			return err
		}
	}
}

func openLog(f *os.File, size int64) (*log, error) {
	l := &log{file: f, size: size}
	last, at, err := (&backward{file: f, offset: size}).line()
	if err != nil {
		return nil, err
	}
	last = bytes.TrimRight(last, "\x00") // which a power cut may leave
	if torn(last) && (at > 0 || startsHeader(last)) {
		l.end = at
	} else {
		l.end, l.unended = at+int64(len(last)), true
	}
	if l.end == 0 {
		return l, nil
	}
	first, err := l.reader(0, l.end).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	l.start = int64(len(first))
	return l, l.errorAt(0, l.header.parse(first))
}

// torn reports whether what follows the last newline is an unfinished write.
// What starts with a whole object is not one: either only its newline is
// missing, or it is damage, which must be reported.
func torn(rest []byte) bool {
	if len(rest) == 0 {
		return true
	}
	rest = bytes.TrimPrefix(rest, []byte(utf8BOM))
	value, err := jsontext.NewDecoder(bytes.NewBuffer(rest), jsonx.Lenient).ReadValue()
	return err != nil || value.Kind() != '{'
}

func (l *log) reader(from, to int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(l.file, from, to-from), block)
}

// errorAt adds the file and the number of the line that starts at offset.
func (l *log) errorAt(offset int64, err error) error {
	if err == nil {
		return nil
	}
	number := 1
	for r := l.reader(0, offset); skipLine(r) > 0; {
		number++
	}
	return fmt.Errorf("%s:%d: %w", filepath.Clean(l.file.Name()), number, err)
}

// skipLine returns how many bytes it passed, the newline included.
func skipLine(r *bufio.Reader) (n int64) {
	for {
		part, err := r.ReadSlice('\n')
		if n += int64(len(part)); !errors.Is(err, bufio.ErrBufferFull) {
			return n
		}
	}
}

func (l *log) decode(line []byte, offset int64) (nanoagent.Record, error) {
	rec, err := store.Decode(line)
	if err != nil {
		err = l.errorAt(offset, fmt.Errorf("the line is not a record: %w", err))
	}
	return rec, err
}

func (l *log) gap(offset, seq, previous int64) error {
	return l.errorAt(offset, fmt.Errorf("the line holds record %d where %d belongs: the log is damaged", seq, previous+1))
}

func blank(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 }

// back returns the records from the last one that is wanted on, or else all.
func (l *log) back(wanted func(*nanoagent.Record) bool) ([]nanoagent.Record, error) {
	var records []nanoagent.Record
	var next, nextAt int64 // the record read before, which comes after
	lines := backward{file: l.file, start: l.start, offset: l.end}
	for at := l.end; at > l.start; {
		var line []byte
		var err error
		if line, at, err = lines.line(); err != nil {
			return nil, err
		}
		if blank(line) {
			continue
		}
		rec, err := l.decode(line, at)
		if err != nil {
			return nil, err
		}
		if next > 0 && rec.Seq != next-1 {
			return nil, l.gap(nextAt, next, rec.Seq)
		}
		records, next, nextAt = append(records, rec), rec.Seq, at
		if wanted(&rec) {
			next = 0
			break
		}
	}
	if next > 1 {
		return nil, l.gap(nextAt, next, 0)
	}
	slices.Reverse(records)
	return records, nil
}

func (l *log) tail() ([]nanoagent.Record, error) {
	return l.back(func(rec *nanoagent.Record) bool { return rec.Checkpoint != nil })
}

func (l *log) lastSeq() (int64, error) {
	last, err := l.back(func(*nanoagent.Record) bool { return true })
	if len(last) == 0 {
		return 0, err
	}
	return last[0].Seq, nil
}

// forward visits the records above after, until told to stop.
func (l *log) forward(ctx context.Context, after int64, visit func(nanoagent.Record) bool) error {
	at, last := l.seek(after)
	for r := l.reader(at, l.end); at < l.end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		line, err := r.ReadBytes('\n')
		lineAt := at
		if at += int64(len(line)); err != nil && at < l.end {
			return l.errorAt(lineAt, err)
		}
		if blank(line) {
			continue
		}
		if last < after && peekSeq(bytes.NewBuffer(line)) == last+1 {
			last++
			continue
		}
		rec, err := l.decode(line, lineAt)
		if err != nil {
			return err
		}
		if rec.Seq != last+1 {
			return l.gap(lineAt, rec.Seq, last)
		}
		if last++; last > after && !visit(rec) {
			break
		}
	}
	return nil
}

// seek returns the start of a line at or shortly before the first record above
// after, and the number of the record before that line.
func (l *log) seek(after int64) (at, previous int64) {
	at = l.start
	for end := l.end; after > 0 && end-at > block; {
		mid := at + (end-at)/2
		r := l.reader(mid, end)
		line := mid + skipLine(r)
		if seq := peekSeq(r); seq > 0 && seq-1 <= after {
			at, previous = line, seq-1
		} else {
			end = mid
		}
	}
	return at, previous
}

// peekSeq reads a record only as far as its number. It returns 0 if there is none.
func peekSeq(r io.Reader) int64 {
	dec := jsontext.NewDecoder(r, jsonx.Lenient)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return 0
	}
	for dec.PeekKind() == '"' {
		name, err := dec.ReadValue()
		isSeq := string(name) == `"seq"`
		value, valueErr := dec.ReadValue()
		if err != nil || valueErr != nil {
			break
		}
		if isSeq {
			seq, _ := strconv.ParseInt(string(value), 10, 64)
			return seq
		}
	}
	return 0
}

// backward splits a file's bytes from start to offset at each newline, last piece first.
type backward struct {
	file          io.ReaderAt
	start, offset int64
	buf           []byte // what is left after offset
}

// line returns the next piece and where it starts. The one at start is the last.
func (b *backward) line() ([]byte, int64, error) {
	for {
		if i := bytes.LastIndexByte(b.buf, '\n'); i >= 0 || b.offset == b.start {
			line := b.buf[i+1:]
			b.buf = b.buf[:max(i, 0)]
			return line, b.offset + int64(i+1), nil
		}
		n := min(max(2*int64(len(b.buf)), block), b.offset-b.start)
		more := make([]byte, n, n+int64(len(b.buf)))
		if _, err := b.file.ReadAt(more, b.offset-n); err != nil {
			return nil, 0, err
		}
		b.buf, b.offset = append(more, b.buf...), b.offset-n
	}
}
