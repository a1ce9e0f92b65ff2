//go:build unix

package filestore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// fullDiskChild has the kernel cut each kind of write short, and then makes room.
func fullDiskChild(ctx context.Context, dir string, _ []string) {
	store, memory := must(filestore.OpenSessions(dir)), must(filestore.OpenMemory(dir))
	lease, fresh := must(store.Hold(ctx, key)), must(store.Hold(ctx, nanoagent.Key{Owner: "fresh"}))
	var limit syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: limit.Max}))
	long := strings.Repeat("x", 2000)
	for _, err := range []error{
		lease.Append(ctx, numbered(3, 50)...),
		fresh.Append(ctx, numbered(1, 50)...),
		memory.EditFacts(ctx, "", adding(long)),
		memory.AddHistory(ctx, "", entry(2, long)),
	} {
		if !errors.Is(err, syscall.EFBIG) {
			panic(fmt.Sprint("on a full disk: ", err))
		}
	}
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(errors.Join(lease.Append(ctx, numbered(3, 3)...), lease.Release(), fresh.Release()))
}

func TestFullDisk(t *testing.T) {
	store, path, _ := filled(t, 2)
	dir := filepath.Dir(filepath.Dir(path))
	memory := must(filestore.OpenMemory(dir))
	check(errors.Join(memory.EditFacts(t.Context(), "", adding("- kept\n")), memory.AddHistory(t.Context(), "", entry(1, "kept"))))
	if out, err := child(t, "full disk", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	expectSound(t, store, 3)
	equal(t, "- kept\n", must(memory.Facts(t.Context(), "")))
	equal(t, []nanoagent.HistoryEntry{entry(1, "kept")}, history(t, memory))
	equal(t, []string{".locks", "HISTORY.md", "MEMORY.md", "ada", "ada/chat.jsonl"}, tree(dir))
}

func TestFilesArePrivate(t *testing.T) {
	dir := t.TempDir()
	store, memory := must(filestore.OpenSessions(filepath.Join(dir, "a", "b"))), must(filestore.OpenMemory(filepath.Join(dir, "m")))
	lease := must(store.Hold(t.Context(), key))
	check(errors.Join(lease.Append(t.Context(), numbered(1, 1)...),
		memory.EditFacts(t.Context(), "ada", adding("x")), memory.AddHistory(t.Context(), "ada", entry(1, "x"))))
	for _, name := range tree(dir) {
		if mode := must(os.Stat(filepath.Join(dir, name))).Mode(); mode != 0o600 && mode != os.ModeDir|0o700 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
	check(lease.Release())
}

func TestIdleSessionsHoldNoDescriptor(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would hide a leak
	store, _, _ := filled(t, 1)
	memory, _, _ := newMemory(t)
	before := len(must(os.ReadDir("/dev/fd")))
	for i := range 20 {
		owner := fmt.Sprint(i)
		turn(t.Context(), store)
		check(errors.Join(memory.EditFacts(t.Context(), owner, adding("x")), memory.AddHistory(t.Context(), owner, entry(1, "x"))))
		must(memory.SearchHistory(t.Context(), owner, "", 1))
		must(store.Owners(t.Context()))
		for _, err := range store.Records(t.Context(), key, 0) {
			check(err)
			break
		}
	}
	equal(t, before, len(must(os.ReadDir("/dev/fd"))))
}

func TestMemoryStaysInItsFolder(t *testing.T) {
	for _, name := range []string{".", "owners", "owners/ada", "owners/ada/MEMORY.md"} {
		for _, kind := range []string{"link", "pipe"} {
			t.Run(kind+" at "+name, func(t *testing.T) {
				dir, outside := filepath.Join(t.TempDir(), "memory"), t.TempDir()
				m, other := must(filestore.OpenMemory(dir)), must(filestore.OpenMemory(outside))
				for _, m := range []*filestore.Memory{m, other} {
					check(errors.Join(m.EditFacts(t.Context(), "ada", adding("secret")), m.AddHistory(t.Context(), "ada", entry(1, "secret"))))
				}
				before := tree(outside)
				for _, name := range []string{name, strings.Replace(name, "MEMORY", "HISTORY", 1)} {
					path := filepath.Join(dir, name)
					if check(os.RemoveAll(path)); kind == "pipe" {
						check(syscall.Mkfifo(path, 0o600))
					} else {
						check(os.Symlink(filepath.Join(outside, name), path))
					}
				}
				_, factsErr := m.Facts(t.Context(), "ada")
				_, searchErr := m.SearchHistory(t.Context(), "ada", "", 1)
				for i, err := range []error{factsErr, searchErr, m.EditFacts(t.Context(), "ada", adding("!")), m.AddHistory(t.Context(), "ada", entry(2, "!"))} {
					if err == nil {
						t.Errorf("call %d succeeded", i)
					}
				}
				if _, err := filestore.OpenMemory(dir); name == "." && err == nil {
					t.Error("OpenMemory succeeded")
				}
				_, _ = m.Owners(t.Context()) // these may succeed, but must not hang or reach out
				_ = m.Erase(t.Context(), "ada")
				equal(t, before, tree(outside))
				equal(t, "secret", must(other.Facts(t.Context(), "ada")))
			})
		}
	}
}
