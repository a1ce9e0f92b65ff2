package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a workspace, and the tools on it.
type fixture struct {
	testing.TB
	dir   string
	tools *nanoagent.Registry
}

func setup(t testing.TB, files ...string) *fixture {
	f := &fixture{TB: t, dir: filepath.Join(t.TempDir(), "ws")}
	f.must(os.Mkdir(f.dir, 0o755))
	for i := 0; i < len(files); i += 2 {
		f.put(files[i], files[i+1])
	}
	return f.with(Options{})
}

func (f *fixture) with(opts Options) *fixture {
	opts.Workspace = f.dir
	tools, err := New(opts)
	f.must(err)
	return &fixture{f.TB, f.dir, nanoagent.NewRegistry(tools...)}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) put(name, content string) {
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	f.must(os.WriteFile(f.path(name), []byte(content), 0o644))
}

func (f *fixture) holds(name, want string) {
	f.Helper()
	if got, err := os.ReadFile(f.path(name)); err != nil || string(got) != want {
		f.Errorf("%s holds %.200q, %v; want %.200q", name, got, err, want)
	}
}

func (f *fixture) call(ctx context.Context, args any) (nanoagent.Output, error) {
	raw, _ := json.Marshal(args)
	name := map[string]string{"files.readArgs": "read_file", "files.writeArgs": "write_file", "files.editArgs": "edit_file",
		"files.listArgs": "list_dir", "files.globArgs": "glob", "files.grepArgs": "grep"}[fmt.Sprintf("%T", args)]
	return f.tools.Call(ctx, name, raw)
}

func (f *fixture) ok(args any) string {
	f.Helper()
	out, err := f.call(f.Context(), args)
	if err != nil || len(out.Text()) > 64<<10 {
		f.Errorf("%.100v: %d bytes, %v", args, len(out.Text()), err)
	}
	return out.Text()
}

func (f *fixture) gives(args any, want string) {
	f.Helper()
	if got := f.ok(args); got != want {
		f.Errorf("%+v:\n got %.400q\nwant %.400q", args, got, want)
	}
}

func (f *fixture) says(args any, want string) {
	f.Helper()
	if got := f.ok(args); !strings.Contains(got, want) {
		f.Errorf("%+v: %q is not in ...%q", args, want, got[max(0, len(got)-400):])
	}
}

func (f *fixture) fails(args any, want string) {
	f.Helper()
	if out, err := f.call(f.Context(), args); err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("%.100v: got %.100q, %v; want an error with %q", args, out.Text(), err, want)
	}
}

// refuses tries every tool on path.
func (f *fixture) refuses(path, want string) {
	f.Helper()
	for _, args := range []any{readArgs{Path: path}, writeArgs{path, "x"}, editArgs{Path: path, Old: "secret", New: "x"},
		listArgs{Path: path}, globArgs{"*", path}, grepArgs{Pattern: ".", Path: path}} {
		f.fails(args, want)
	}
}

func TestOptionsAndFlags(t *testing.T) {
	f := setup(t, "file", "")
	for _, opts := range []Options{{}, {Workspace: f.path("missing")}, {Workspace: f.path("file")},
		{Workspace: f.dir, Deny: []string{f.dir}}, {Workspace: f.dir, Readable: []string{""}}} {
		if _, err := New(opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
	tools, _ := New(Options{Workspace: f.dir})
	for _, tool := range tools {
		s := tool.Spec()
		if s.ReadOnly == (s.Name == "write_file" || s.Name == "edit_file") || s.Idempotent != (s.Name == "write_file") {
			t.Errorf("%s: ReadOnly %v, Idempotent %v", s.Name, s.ReadOnly, s.Idempotent)
		}
	}
}

func TestPathsStayInside(t *testing.T) {
	f := setup(t, "a", "in", "../out", "secret", "../ws2/a", "secret")
	for _, path := range []string{"a", "./b/../a", f.path("a"), "../ws/a"} {
		f.gives(readArgs{Path: path}, "1| in\n")
	}
	for _, path := range []string{"../out", f.path("../out"), f.path("../ws2/a"), "x/../../out", "..", "../missing/a"} {
		f.refuses(path, "outside the workspace")
	}
	f.fails(globArgs{Pattern: "../*"}, "outside the workspace")
	f.refuses(strings.Repeat("/a", 3000), "longer than")
	f.holds("../out", "secret")
}

func TestReadableDenyAndUnrestricted(t *testing.T) {
	f := setup(t, "a", "in", "conf/key", "secret", "../docs/a", "doc", "../docs/key", "secret", "../out", "out")
	deny := []string{f.path("conf"), f.path("later"), f.path("../docs/key")}
	g := f.with(Options{Readable: []string{f.path("../docs")}, Deny: append(deny, f.path(".."))})
	g.gives(readArgs{Path: "../docs/a"}, "1| doc\n")
	g.fails(writeArgs{"../docs/a", "x"}, "outside")
	g.fails(readArgs{Path: "../docs/key"}, "denied")
	g.gives(listArgs{Path: ".", Recursive: true}, "a\n")

	u := f.with(Options{Unrestricted: true, Deny: deny})
	u.ok(writeArgs{"../new/b", "x"})
	u.gives(readArgs{Path: "../out"}, "1| out\n")
	u.gives(grepArgs{Pattern: "secret", Path: ".."}, "[nothing found]\n")
	if runtime.GOOS == "linux" {
		u.fails(readArgs{Path: "/proc/self/status"}, "denied")
	}
	f.must(os.Link(f.path("../docs/key"), f.path("hard")))
	for _, path := range []string{"conf", "conf/key", "conf/new", "later", "later/x", "hard"} {
		g.refuses(path, "denied")
		u.refuses(path, "denied")
	}
}

func TestRead(t *testing.T) {
	for _, content := range []string{"é\nb\n", "é\nb", "é\r\nb\r\n", utf8BOM + "é\nb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "\xfe\xff\x00\xe9\x00\n\x00b"} {
		f := setup(t, "a", content)
		f.gives(readArgs{Path: "a"}, "1| é\n2| b\n")
		f.gives(readArgs{Path: "a", Limit: 1}, "1| é\n[Lines 1-1 shown. To go on, use offset=2.]")
		f.gives(readArgs{Path: "a", Offset: 2, Limit: 1}, "2| b\n")
		f.fails(readArgs{Path: "a", Offset: 3}, "has 2 lines")
		f.gives(grepArgs{Pattern: "^é$"}, "a:1:é\n")
	}
	f := setup(t, "empty", "", "latin", "caf\xe9", "bin", "\x7fELF\x00", "doc", "%PDF-1.4\n", "gif", "GIF89a is a format")
	f.gives(readArgs{Path: "empty"}, "[empty file]")
	f.fails(readArgs{Path: "empty", Offset: 2}, "has 0 lines")
	f.says(readArgs{Path: "latin"}, "not UTF-8")
	f.says(readArgs{Path: "bin"}, "binary file: application/octet-stream, 5 bytes")
	f.says(readArgs{Path: "doc"}, "binary file: application/pdf")
	f.says(readArgs{Path: "gif"}, "is a format")
	f.fails(readArgs{Path: "."}, "list_dir")
	f.fails(readArgs{Path: "latin", Skip: 9}, "past the end of line 1")
}

func TestPagesJoinUp(t *testing.T) {
	whole := strings.Repeat("a line\n", 5000) + strings.Repeat("字", 50_000) + "\n" + strings.Repeat("\n", 30_000) + strings.Repeat("wide ", 9000) + "\n"
	f := setup(t, "a", whole)
	var got strings.Builder
	for in := (readArgs{Path: "a", Limit: 1 << 30}); in.Path != ""; {
		page := f.ok(in)
		in.Path, in.Skip = "", 0
		for line := range strings.Lines(page) {
			if _, content, ok := strings.Cut(line, "| "); ok {
				if strings.Contains(page[max(0, len(page)-200):], "skip_bytes") {
					content = strings.TrimSuffix(content, "\n")
				}
				got.WriteString(content)
			} else if _, next, ok := strings.Cut(line, "offset="); ok {
				in.Path = "a"
				_, _ = fmt.Sscanf(next, "%d and skip_bytes=%d", &in.Offset, &in.Skip)
			}
		}
	}
	if got.String() != whole {
		t.Errorf("got %d bytes, want %d", got.Len(), len(whole))
	}
	f.put("bad", strings.Repeat("a\xff", 100_000))
	f.says(readArgs{Path: "bad"}, "skip_bytes")
}

func TestImages(t *testing.T) {
	encode := func(width int) string {
		var b bytes.Buffer
		_ = png.Encode(&b, image.NewGray(image.Rect(0, 0, width, 1)))
		return b.String()
	}
	f := setup(t, "a.txt", encode(2), "wide", encode(maxImageSide+1), "cut", encode(2)[:20], "big", encode(2)+strings.Repeat("x", maxImageBytes))
	out, err := f.call(t.Context(), readArgs{Path: "a.txt"})
	if err != nil || out.Parts[0].MediaType != "image/png" || string(out.Parts[0].Data) != encode(2) {
		t.Errorf("got %+v, %v", out, err)
	}
	f.fails(readArgs{Path: "wide"}, "8001 by 1")
	f.fails(readArgs{Path: "cut"}, "damaged")
	f.fails(readArgs{Path: "big"}, "the limit is")
}

func TestListGlobGrep(t *testing.T) {
	f := setup(t, "a.go", "package a\nfunc One()\n", "src/b.go", "func Two()", "src/deep/c.ts", "FUNC three", "node_modules/d.go", "func Dep()", "z.bin", "func\x00")
	const skipped = "[Left out: node_modules (give it as path to look inside).]\n"
	f.gives(listArgs{Path: "."}, "a.go\nnode_modules/\nsrc/\nz.bin\n")
	f.gives(listArgs{Path: "src", Recursive: true}, "src/b.go\nsrc/deep/\nsrc/deep/c.ts\n")
	f.fails(listArgs{Path: "missing"}, `"missing"`)
	f.gives(globArgs{Pattern: "*.go"}, "a.go\nsrc/b.go\n"+skipped)
	f.gives(globArgs{Pattern: "./*.go"}, "a.go\n")
	f.gives(globArgs{Pattern: "src/**/*.{go,ts}"}, "src/b.go\nsrc/deep/c.ts\n")
	f.gives(globArgs{Pattern: "src/*/"}, "src/deep/\n")
	f.gives(globArgs{Pattern: filepath.ToSlash(f.path("node_modules/*"))}, "node_modules/d.go\n")
	f.fails(globArgs{Pattern: "["}, "unclosed")
	f.fails(globArgs{Pattern: strings.Repeat("{,}", 40) + "x"}, "combinations")
	f.gives(grepArgs{Pattern: `func \w+`, Glob: "*.go"}, "a.go:2:func One()\nsrc/b.go:1:func Two()\n"+skipped)
	f.gives(grepArgs{Pattern: "Func T", Path: "src", IgnoreCase: true}, "src/b.go:1:func Two()\nsrc/deep/c.ts:1:FUNC three\n")
	f.gives(grepArgs{Pattern: "func", Path: "z.bin"}, "[nothing found]\n[Left out: z.bin (binary).]\n")
	f.fails(grepArgs{Pattern: "("}, "missing closing")
}

func TestGrepSaysWhyItFoundNothing(t *testing.T) {
	f := setup(t, "src/a", "one\ntwo\n", "latin", "caf\xe9\ncaf\xe9\n")
	for _, glob := range []string{"src/", "!*.go", "a,b"} {
		f.says(grepArgs{Pattern: "one", Glob: glob}, "No file matches the glob")
	}
	f.fails(grepArgs{Pattern: `one\s*\n\s*two`}, "each line is searched alone")
	f.gives(grepArgs{Pattern: `one[^\n]*\n?`, Glob: "src/**"}, "src/a:1:one\n")
	f.gives(grepArgs{Pattern: "café"}, "[nothing found]\n[Left out: latin (text that is not UTF-8).]\n")
}

func TestBracketsInNames(t *testing.T) {
	f := setup(t, "app/[id]/page.tsx", "")
	f.says(globArgs{Pattern: "app/[id]/*.tsx"}, `write \[`)
	f.gives(globArgs{Pattern: `app/\[id\]/*.tsx`}, "app/[id]/page.tsx\n")
}

func TestWalksAreBounded(t *testing.T) {
	f := setup(t, "hits", strings.Repeat("hit\n", 5000), strings.Repeat("d/", maxDepth+1)+"a", "",
		"long", strings.Repeat("x", 100_000)+"needle"+strings.Repeat("x", maxSearchedLine)+"\nneedle")
	for i := range maxResults + 1 {
		f.put(fmt.Sprintf("many/%04d", i), "")
	}
	f.says(grepArgs{Pattern: "hit"}, "more than these 1000")
	f.says(listArgs{Path: "many"}, "offset=1000")
	f.gives(listArgs{Path: "many", Offset: 1000}, "many/1000\n")
	f.says(globArgs{Pattern: "a"}, "too deep")
	f.says(grepArgs{Pattern: "needle", Path: "long"}, "xneedlex")
	f.says(grepArgs{Pattern: "needle", Path: "long"}, "long:2:needle\n[Left out: long (line 1 past its first MiB).]")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, args := range []any{grepArgs{Pattern: "x"}, globArgs{Pattern: "x"}, readArgs{Path: "long", Offset: 2}, writeArgs{"new", ""}} {
		if _, err := f.call(ctx, args); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: %v", args, err)
		}
	}
}

func FuzzMatcher(f *testing.F) {
	f.Add(`(foo)+\d|bar`, "bar", false)
	f.Add(`ask(?-i:B)`, "Aſ\u212aB", true)
	f.Add(`foo|\d`, "1", false)
	f.Add(`foo|bar`, "BAR", true)
	f.Add("a\uFFFD", "a\xff", false)
	f.Fuzz(func(t *testing.T, pattern, line string, fold bool) {
		if m, err := newMatcher(pattern, fold); err == nil {
			at := m.find(t.Context(), []byte(line))
			if at >= 0 != m.re.MatchString(line) {
				t.Errorf("the shortcut changed the result: %d", at)
			}
			excerpt([]byte(line), at)
		}
	})
}
