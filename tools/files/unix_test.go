//go:build unix

package files

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func (f *fixture) link(name, target string) { f.must(os.Symlink(target, f.path(name))) }

func TestLinks(t *testing.T) {
	f := setup(t, "dir/a", "in", "../out/a", "secret", "conf", "secret")
	f.link("up", "../out")
	f.link("abs", f.path("../out/a"))
	f.link("dangling", "../out/new")
	for _, path := range []string{"up", "up/a", "up/new/x", "abs", "dangling"} {
		f.refuses(path, "outside the workspace")
	}
	f.with(Options{Readable: []string{f.path("up")}}).refuses("up/a", "outside the workspace")
	f.link("alias", "conf")
	g := f.with(Options{Deny: []string{f.path("conf")}})
	g.refuses("alias", "denied")
	g.says(grepArgs{Pattern: "secret"}, "[nothing found]")
	f.link("loop", "loop")
	f.refuses("loop", "too many")

	for name, target := range map[string]string{"rel": "dir/a", "inside": f.path("dir/a"), "new": "dir/made"} {
		f.link(name, target)
		f.ok(writeArgs{name, "old"})
		f.ok(editArgs{Path: name, Old: "old", New: name})
		f.holds(strings.TrimPrefix(target, f.dir), name)
		if got, _ := os.Readlink(f.path(name)); got != target {
			t.Errorf("the link %s was replaced", name)
		}
	}
}

func TestLinkMadeAfterTheCheck(t *testing.T) {
	f := setup(t, "conf/key", "secret")
	f.link("dir", "conf")
	f.link("file", "conf/key")
	root, err := os.OpenRoot(f.dir)
	f.must(err)
	defer root.Close()
	if _, err := (place{dir: root, name: "dir"}).enter(); err == nil {
		t.Error("a link to a folder was followed")
	}
	if _, _, err := (place{dir: root, name: "file"}).open(os.O_RDONLY); err == nil {
		t.Error("a link to a file was followed")
	}
}

func TestWriteIsAtomicAndKeepsMode(t *testing.T) {
	f := setup(t, "a", "old")
	f.must(os.Chmod(f.path("a"), 0o771))
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
		f.must(os.Chown(f.path("a"), owner, owner))
	}
	reader, err := os.Open(f.path("a"))
	f.must(err)
	defer reader.Close()
	f.ok(writeArgs{"a", "new"})
	f.ok(editArgs{Path: "a", Old: "new", New: "newer"})
	if got, _ := io.ReadAll(reader); string(got) != "old" {
		t.Errorf("a reader of the old file saw %q", got)
	}
	if info, _ := os.Stat(f.path("a")); info.Mode() != 0o771 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("the mode is %v, and the owner %d", info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
	}
	if os.Getuid() != 0 {
		f.must(os.Chmod(f.path("a"), 0o444))
		f.fails(writeArgs{"a", "x"}, "permission denied")
	}
}

func TestPipesDoNotHang(t *testing.T) {
	f := setup(t, "odd\nname", "")
	f.must(syscall.Mkfifo(f.path("pipe"), 0o644))
	for _, args := range []any{readArgs{Path: "pipe"}, writeArgs{"pipe", ""}, editArgs{Path: "pipe", Old: "a"}} {
		f.fails(args, "named pipe")
	}
	f.refuses("pipe/x", "not a folder")
	f.says(grepArgs{Pattern: "x"}, "pipe (named pipe)")
	f.gives(listArgs{Path: "."}, "\"odd\\nname\"\npipe (named pipe)\n")
}

func TestTenGigabyteLine(t *testing.T) {
	f := setup(t, "a", strings.Repeat("x", 1<<20))
	f.must(os.Truncate(f.path("a"), 10<<30)) // sparse
	f.says(readArgs{Path: "a"}, "skip_bytes=49152")
	f.fails(editArgs{Path: "a", Old: "x", New: "y"}, "32 MiB")
}
