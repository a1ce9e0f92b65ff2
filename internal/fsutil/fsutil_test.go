package fsutil

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

func newRoot(t *testing.T) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return root
}

func TestName(t *testing.T) {
	for key, want := range map[string]string{
		"": "%", "chat-1_a": "chat-1_a", "a:b": "a%3ab", "A": "%41", "..": "%2e%2e", "con": "%63on", "com1": "%63om1",
		"cone": "cone", "柠檬": "柠檬", "é": "%c3%a9", "\xff\x00": "%ff%00", "%": "%25",
	} {
		if got := Name(key); got != want {
			t.Errorf("Name(%q) = %q, want %q", key, got, want)
		}
	}
}

func FuzzName(f *testing.F) {
	for _, seed := range []string{"", "a/b", "nul", "%41", strings.Repeat("会", 120), strings.Repeat("a", 160), strings.Repeat("A", 54)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, key string) {
		name := Name(key)
		if len(name) > maxName || !utf8.ValidString(name) || name != strings.ToLower(name) || strings.ContainsAny(name, "./\\:*?\"<>| \x00") {
			t.Errorf("Name(%q) = %q", key, name)
		}
		if back, ok := Key(name); ok == Hashed(name) || ok && back != key {
			t.Errorf("Key(%q) = %q, %v", name, back, ok)
		}
	})
}

func TestText(t *testing.T) {
	for _, saved := range []string{"柠\r\n", "\ufeff柠\r\n", "\xff\xfe\xe0\x67\r\x00\n\x00", "\xfe\xff\x67\xe0\x00\r\x00\n"} {
		if got, err := Text(strings.NewReader(saved)); got != "柠\r\n" || err != nil {
			t.Errorf("Text(%q) = %q, %v", saved, got, err)
		}
	}
	if got, err := Text(strings.NewReader("caf\xe9")); err == nil {
		t.Errorf("Latin-1 was read as %q", got)
	}
}

func TestWriteFileKeepsTheModeAndLeavesNothing(t *testing.T) {
	root := newRoot(t)
	if err := errors.Join(WriteFile(root, "f", []byte("old")), root.Chmod("f", 0o640), WriteFile(root, "f", []byte("new")), MkdirAll(root, "d/e")); err != nil {
		t.Fatal(err)
	}
	if WriteFile(root, "d", nil) == nil || WriteFile(root, "../out", nil) == nil {
		t.Error("wrote over a folder, or outside the root")
	}
	got, _ := ReadText(root, "f")
	info, _ := root.Stat("f")
	names, _ := fs.Glob(root.FS(), "*")
	if got != "new" || len(names) != 2 || runtime.GOOS != "windows" && info.Mode() != 0o640 {
		t.Errorf("got %q with mode %v among %q", got, info.Mode(), names)
	}
}

func TestAWaiterGoesBeforeANewcomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, order := newRoot(t), make(chan string, 2)
		take := func(who string) {
			unlock, err := Lock(t.Context(), root, "lock")
			order <- who
			if err != nil || unlock() != nil {
				t.Errorf("%s: %v", who, err)
			}
		}
		unlock, err := Lock(t.Context(), root, "lock")
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := Lock(ctx, root, "lock"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Lock of a held file: %v", err)
		}
		go take("waiter")
		synctest.Wait()
		_ = unlock()
		take("newcomer")
		synctest.Wait()
		if names, _ := fs.Glob(root.FS(), "*"); <-order != "waiter" || len(names) > 0 {
			t.Errorf("the newcomer went first, or %q is left", names)
		}
	})
}
