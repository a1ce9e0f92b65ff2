package files

import "testing"

func TestWriteKeepsTheFormat(t *testing.T) {
	for name, c := range map[string]struct{ old, content, want string }{
		"mark and CRLF":    {utf8BOM + "a\r\nb\r\n", "a\nc\n", utf8BOM + "a\r\nc\r\n"},
		"given again":      {utf8BOM + "a\r\n", utf8BOM + "a\r\nc\n", utf8BOM + "a\r\nc\r\n"},
		"mark alone":       {utf8BOM + "a\n", "c\n", utf8BOM + "c\n"},
		"mostly CRLF":      {"a\nb\r\nc\r\n", "c\n", "c\r\n"},
		"mostly LF":        {"a\r\nb\nc\n", "c\n", "c\n"},
		"CRLF is asked":    {"a\n", "c\r\n", "c\r\n"},
		"UTF-16":           {"\xff\xfea\x00\r\x00\n\x00", "é\n", "\xff\xfe\xe9\x00\r\x00\n\x00"},
		"UTF-16, big-end":  {"\xfe\xff\x00a\x00\n", "c\n", "\xfe\xff\x00c\x00\n"},
		"binary with CRLF": {"\x00\r\n", "c\n", "c\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, "a", c.old)
			for range 2 { // it may run again after a crash
				f.ok(writeArgs{"a", c.content})
				f.holds("a", c.want)
			}
		})
	}
	setup(t, "a", utf8BOM+"a\r\n").gives(writeArgs{"a", "b\n"}, "Wrote 6 bytes to a. The file keeps its byte order mark and CRLF line ends.")
}
