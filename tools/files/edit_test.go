package files

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestEditKeepsOtherBytes(t *testing.T) {
	for name, c := range map[string]struct{ before, old, new, after string }{
		"LF":            {"a\nb\nc", "b\n", "x\ny\n", "a\nx\ny\nc"},
		"CRLF":          {"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		"one line":      {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"leading end":   {"a\r\nb\r\n", "\nb", "", "a\r\n"},
		"CRLF in args":  {"a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		"mixed":         {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"},
		"mixed, longer": {"a\nb\r\nc\n", "a\nb\nc\n", "a\nb1\nb2\nc\n", "a\nb1\r\nb2\r\nc\n"},
		"lone CR":       {"a\rb\r\r\nc", "c", "d", "a\rb\r\r\nd"},
		"BOM":           {utf8BOM + "a\r\n", "a", "é", utf8BOM + "é\r\n"},
		"Latin-1":       {"caf\xe9 a\x00\xff", "a\x00", "b", "caf\xe9 b\xff"},
		"one bad byte":  {"é\xff", "é", "è", "è\xff"},
		"shared bytes":  {"é", "é", "è", "è"},
		"UTF-16":        {"\xff\xfea\x00\r\x00\n\x00b\x00", "a\nb", "é\nc", "\xff\xfe\xe9\x00\r\x00\n\x00c\x00"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, "a", c.before)
			f.ok(editArgs{Path: "a", Old: c.old, New: c.new})
			f.holds("a", c.after)
		})
	}
}

func TestEditRefusals(t *testing.T) {
	const content = "func f() {\r\n\treturn one\n}\naaa\n}\r\ncaf\xe9"
	f := setup(t, "a", content, "utf16", "\xff\xfea\x00\x00\xd8", "many", strings.Repeat("x", 100_000), "big", "")
	for old, want := range map[string]string{
		"": "empty", "x": "the same", "nowhere": "Read the file again", "}\n": "2 times, first at lines 3, 5", "aa": "2 times",
		"func f() {\n    return one": "1| func f() {\n2| \treturn one", "caf\uFFFD": "not UTF-8", "café": "not UTF-8",
	} {
		f.fails(editArgs{Path: "a", Old: old, New: "x"}, want)
	}
	f.fails(editArgs{Path: "a", Old: "one", New: "é"}, "mix two encodings")
	f.holds("a", content)
	f.says(editArgs{Path: "a", Old: "}", New: "e\n}", All: true}, "2 replaced")
	f.holds("a", "func f() {\r\n\treturn one\ne\n}\naaa\ne\r\n}\r\ncaf\xe9")
	f.fails(editArgs{Path: "utf16", Old: "a", New: "b"}, "damaged UTF-16")
	f.fails(editArgs{Path: "many", Old: "x", New: strings.Repeat("y", 100_000), All: true}, "32 MiB")
	f.must(os.Truncate(f.path("big"), maxEditBytes+1))
	f.fails(editArgs{Path: "big", Old: "a", New: "b"}, "32 MiB")
	f.fails(editArgs{Path: "no/such", Old: "a", New: "b"}, "no/such")
	for _, path := range []string{"dir/", "dir/.", "dir/sub/.."} {
		f.fails(writeArgs{path, ""}, "must name a file")
	}
	f.gives(listArgs{Path: "."}, "a\nbig\nmany\nutf16\n")
}

func TestConcurrentEditsAllLand(t *testing.T) {
	const n = 16
	f := setup(t, "a", "end")
	var wg sync.WaitGroup
	for i := range n {
		g := f
		if runtime.GOOS != "windows" && i%2 == 0 {
			g = f.with(Options{}) // as another process would
		}
		wg.Go(func() { g.ok(editArgs{Path: "a", Old: "end", New: fmt.Sprint(i, "\nend")}) })
	}
	wg.Wait()
	f.says(readArgs{Path: "a"}, fmt.Sprint(n+1, "| end"))
}

func TestAnotherProgramsChangeIsKept(t *testing.T) {
	f := setup(t, "a", "old")
	dir, err := os.OpenRoot(f.dir)
	f.must(err)
	defer dir.Close()
	p := place{dir: dir, name: "a"}
	old, _ := p.stat()
	f.put("a", "theirs")
	if err := p.replace("ours", old); err == nil {
		t.Error("it was overwritten")
	}
	f.holds("a", "theirs")
	f.gives(listArgs{Path: "."}, "a\n")
}

func FuzzSubstitute(f *testing.F) {
	f.Add("a\r\nb\nb\r\n", "b\n", "c\n\n")
	f.Add("\r\r\n\xff", "\n", "")
	f.Fuzz(func(t *testing.T, content, from, to string) {
		in := editArgs{Old: from, New: to, All: true}
		_, _, _ = editEncoded([]byte(content), in)
		got, _, err := substitute(content, in)
		if err != nil {
			return
		}
		want := strings.ReplaceAll(toLF(content), toLF(from), toLF(to))
		if noCR := strings.NewReplacer("\r", ""); noCR.Replace(got) != noCR.Replace(want) {
			t.Errorf("got %q, want %q but for line ends", got, want)
		}
		if !strings.Contains(content+from+to, "\r") && strings.Contains(content, "\n") {
			crlf := strings.NewReplacer("\n", "\r\n")
			if got, _, _ := substitute(crlf.Replace(content), in); got != crlf.Replace(want) {
				t.Errorf("with CRLF got %q, want %q", got, crlf.Replace(want))
			}
		}
	})
}
