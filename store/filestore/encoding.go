package filestore

import (
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// A file of memory stays in the encoding that a person saved it in, since they
// and their tools go on appending to it.

// encode returns s in the encoding that f's byte order mark names, if f is not
// nil and has one. If s is to be the whole file, it starts with the mark too.
func encode(f *os.File, s string, whole bool) ([]byte, error) {
	mark, enc := byteOrderMark(f)
	if whole && (mark != "" || strings.HasPrefix(s, utf8BOM)) {
		s = utf8BOM + s
	}
	return enc.NewEncoder().Bytes([]byte(s))
}

func byteOrderMark(f *os.File) (string, encoding.Encoding) {
	var head [3]byte
	_, _ = f.ReadAt(head[:], 0) // a missing or short file has none
	switch {
	case string(head[:]) == utf8BOM:
		return utf8BOM, encoding.Nop
	case string(head[:2]) == "\xff\xfe":
		return string(head[:2]), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case string(head[:2]) == "\xfe\xff":
		return string(head[:2]), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return "", encoding.Nop
}

// appendText adds s to a file in the file's own encoding, after at least so many newlines.
func appendText(root *os.Root, name, s string, newlines int) error {
	f, err := fsutil.Open(root, name, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	last, _ := lastBytes(f, size, 16)
	end, err := io.ReadAll(last)
	if err != nil {
		return err
	}
	if len(end) > 0 {
		have := strings.Count(string(end[len(strings.TrimRight(string(end), "\r\n")):]), "\n")
		s = strings.Repeat("\n", max(newlines-have, 0)) + s
	}
	data, err := encode(f, s, false)
	if err != nil {
		return err
	}
	if mark, _ := byteOrderMark(f); len(mark) == 2 && size%2 == 1 { // a crash split a UTF-16 unit
		data = append([]byte{0xfd}, data...)
	}
	return fsutil.Append(f, size, data)
}

// lastBytes decodes about the last n bytes of a file, and reports whether that is all of it.
func lastBytes(f *os.File, size, n int64) (r io.Reader, all bool) {
	mark, enc := byteOrderMark(f)
	from := max((size-n)&^1, int64(len(mark))) // even, for UTF-16
	return enc.NewDecoder().Reader(io.NewSectionReader(f, from, size-from)), from == int64(len(mark))
}
