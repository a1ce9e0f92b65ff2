package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const (
	sniffBytes = 8 << 10
	utf8BOM    = "\xef\xbb\xbf"
)

var errBinary = errors.New("it is a binary file")

// utf16Of returns the encoding that a UTF-16 byte order mark names, or nil.
func utf16Of(head []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")): // UTF-32
		return nil
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// lines reads text through a fixed buffer, however long a line is.
type lines struct{ *bufio.Reader }

func newLines(size int) lines { return lines{bufio.NewReaderSize(nil, size)} }

// start moves to the first character of f, or returns errBinary.
func (l lines) start(ctx context.Context, f io.ReadSeeker) error {
	l.Reset(cancelReader{ctx, f})
	head, err := l.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch enc := utf16Of(head); {
	case enc != nil:
		l.Reset(enc.NewDecoder().Reader(cancelReader{ctx, f}))
		_, err = f.Seek(0, io.SeekStart)
		return err
	case bytes.IndexByte(head, 0) >= 0:
		return errBinary
	case bytes.HasPrefix(head, []byte(utf8BOM)):
		_, err = l.Discard(len(utf8BOM))
		return err
	}
	return nil
}

// next returns a line without its end, or with more set, as much of it as the
// buffer holds. The bytes last until the next call.
func (l lines) next() (line []byte, more bool, err error) {
	line, err = l.ReadSlice('\n')
	switch {
	case err == nil:
		return bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), false, nil
	case errors.Is(err, bufio.ErrBufferFull):
		if line[len(line)-1] == '\r' { // perhaps half of a line end
			return line[:len(line)-1], true, l.UnreadByte()
		}
		return line, true, nil
	case errors.Is(err, io.EOF) && len(line) > 0:
		return line, false, nil
	}
	return nil, false, err
}

// skip drops the rest of a line. It returns io.EOF if there was nothing to drop.
func (l lines) skip() error {
	_, more, err := l.next()
	for more && err == nil {
		if _, more, err = l.next(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

type cancelReader struct {
	ctx context.Context
	r   io.Reader
}

func (c cancelReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
