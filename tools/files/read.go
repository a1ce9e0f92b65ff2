package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	pageLines = 2000

	// A vendor that refuses an image refuses the whole history with it.
	maxImageBytes = 5 << 20 * 3 / 4 // 5 MiB in base64
	maxImageSide  = 8000
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"First line to show; the file starts at 1,minimum=0"`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many lines; 2000 by default,minimum=0"`
	Skip   int    `json:"skip_bytes,omitempty" jsonschema:"Bytes to skip in the first line; only for going on in a very long line,minimum=0"`
}

func (w *workspace) read(ctx context.Context, in readArgs) (_ nanoagent.Part, err error) {
	defer w.explain(&err, "read", in.Path)
	p, err := w.locate(in.Path, reading)
	if err != nil {
		return nanoagent.Part{}, err
	}
	defer p.dir.Close()
	f, info, err := p.openSettled()
	if err != nil {
		return nanoagent.Part{}, err
	}
	defer f.Close()

	head := make([]byte, 512)
	n, _ := f.ReadAt(head, 0) // a real error comes again below
	mediaType, taken := media.Type(head[:n])
	l := newLines(64 << 10)
	err = l.start(ctx, f)
	switch binary := errors.Is(err, errBinary); {
	case binary && taken && strings.HasPrefix(mediaType, "image/"):
		return readImage(io.NewSectionReader(f, 0, info.Size()), mediaType)
	case binary || mediaType == "application/pdf":
		return nanoagent.Text(fmt.Sprintf("[binary file: %s, %d bytes; it cannot be shown as text]", mediaType, info.Size())), nil
	case err != nil:
		return nanoagent.Part{}, err
	}
	page, err := readPage(l, in)
	return nanoagent.Text(page), err
}

func readImage(r *io.SectionReader, mediaType string) (nanoagent.Part, error) {
	if r.Size() > maxImageBytes {
		return nanoagent.Part{}, fmt.Errorf("the image has %d bytes, and the limit is %d; make a smaller copy", r.Size(), maxImageBytes)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return nanoagent.Part{}, err
	}
	var size image.Config
	switch r := bytes.NewReader(data); mediaType {
	case "image/png":
		size, err = png.DecodeConfig(r)
	case "image/jpeg":
		size, err = jpeg.DecodeConfig(r)
	case "image/gif":
		size, err = gif.DecodeConfig(r)
	}
	if err != nil {
		return nanoagent.Part{}, fmt.Errorf("the image is damaged: %w", err)
	}
	if max(size.Width, size.Height) > maxImageSide {
		return nanoagent.Part{}, fmt.Errorf("the image is %d by %d pixels, and the limit is %d; make a smaller copy", size.Width, size.Height, maxImageSide)
	}
	return nanoagent.File(data), nil
}

// readPage reads no further than it shows, so it does not count the file's lines.
func readPage(l lines, in readArgs) (string, error) {
	first, limit := max(in.Offset, 1), cmp.Or(in.Limit, pageLines)
	if err := seek(l, first, in.Skip); err != nil {
		return "", err
	}
	var page strings.Builder
	var note string
	for n := first; ; n++ {
		raw, more, err := l.next()
		if errors.Is(err, io.EOF) {
			return cmp.Or(page.String()+note, "[empty file]"), nil
		} else if err != nil {
			return "", err
		}
		line := text.Valid(string(raw))
		fits := !more && page.Len()+len(line) <= pageBytes
		if n > first && (!fits || n-first >= limit) {
			return fmt.Sprintf("%s%s[Lines %d-%d shown. To go on, use offset=%d.]", &page, note, first, n-1, n), nil
		}
		if !fits {
			return longLine(string(raw), n, in.Skip), nil
		}
		if !utf8.Valid(raw) {
			note = "[Bytes that are not UTF-8 are shown as \uFFFD.]\n"
		}
		fmt.Fprintf(&page, "%d| %s\n", n, line)
	}
}

// seek moves to a line, and then skip bytes into it.
func seek(l lines, line, skip int) error {
	for n := 1; n < line; n++ {
		count, err := n-1, l.skip()
		if err == nil {
			count = n
			_, err = l.Peek(1)
		}
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("offset %d is past the end: the file has %d lines", line, count)
		} else if err != nil {
			return err
		}
	}
	for skip > 0 {
		chunk, err := l.Peek(min(skip, l.Size()))
		if errors.Is(err, io.EOF) || bytes.IndexByte(chunk, '\n') >= 0 {
			return fmt.Errorf("skip_bytes is past the end of line %d", line)
		} else if err != nil {
			return err
		}
		n, _ := l.Discard(len(chunk))
		skip -= n
	}
	return nil
}

func longLine(raw string, n, skipped int) string {
	head := text.Head(raw, pageBytes)
	if !utf8.ValidString(head) || head == "" {
		head = raw[:pageBytes/3] // a bad byte is shown as three
	}
	return fmt.Sprintf("%d| %s\n[Line %[1]d is too long for one page. For more of it, use offset=%[1]d and skip_bytes=%[3]d. For the next line, use offset=%d.]",
		n, text.Valid(head), skipped+len(head), n+1)
}
