package files

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/text/encoding"
)

// formatBytes is how much of a file is read to learn its line ends.
const formatBytes = 1 << 20

// A format is what read_file does not show of a text file, and write_file therefore keeps.
type format struct {
	utf16 encoding.Encoding // it writes its own byte order mark; nil means UTF-8
	bom   bool              // of UTF-8
	crlf  bool              // most lines end with it
}

// format returns the zero format for a file that is missing, unreadable or binary.
func (p place) format() format {
	file, _, err := p.openSettled()
	if err != nil {
		return format{}
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, formatBytes))
	f := format{utf16: utf16Of(head), bom: bytes.HasPrefix(head, []byte(utf8BOM))}
	if f.utf16 != nil {
		head, _ = f.utf16.NewDecoder().Bytes(head) // bad bytes become U+FFFD
	} else if bytes.IndexByte(head[:min(len(head), sniffBytes)], 0) >= 0 {
		return format{}
	}
	f.crlf = 2*bytes.Count(head, []byte("\r\n")) > bytes.Count(head, []byte("\n"))
	return f
}

// apply returns the bytes to store for content.
func (f format) apply(content string) (string, error) {
	if f.crlf {
		content = strings.ReplaceAll(toLF(content), "\n", "\r\n")
	}
	switch unmarked := strings.TrimPrefix(content, utf8BOM); {
	case f.utf16 != nil:
		return f.utf16.NewEncoder().String(unmarked)
	case f.bom:
		return utf8BOM + unmarked, nil
	}
	return content, nil
}

// note tells the model why the file's bytes are not quite those that it gave.
func (f format) note() string {
	var kept []string
	if f.utf16 != nil {
		kept = append(kept, "UTF-16 encoding")
	}
	if f.bom {
		kept = append(kept, "byte order mark")
	}
	if f.crlf {
		kept = append(kept, "CRLF line ends")
	}
	if kept == nil {
		return ""
	}
	return " The file keeps its " + strings.Join(kept, " and ") + "."
}
