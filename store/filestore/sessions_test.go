package filestore_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
)

var key = nanoagent.Key{Owner: "ada", ID: "chat"}

func logPath(dir string) string { return filepath.Join(dir, "ada", "chat.jsonl") }

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// numbered returns the records from first to last.
func numbered(first, last int) (records []nanoagent.Record) {
	for seq := first; seq <= last; seq++ {
		records = append(records, nanoagent.Record{V: 1, Seq: int64(seq), End: fmt.Sprint("第", seq)})
	}
	return records
}

func add(t testing.TB, store nanoagent.SessionStore, key nanoagent.Key, records ...nanoagent.Record) error {
	lease := must(store.Hold(t.Context(), key))
	return errors.Join(lease.Append(t.Context(), records...), lease.Release())
}

func recordsAfter(t testing.TB, store nanoagent.SessionStore, after int) (all []nanoagent.Record, err error) {
	for rec, err := range store.Records(t.Context(), key, int64(after)) {
		if err != nil {
			return all, err
		}
		all = append(all, rec)
	}
	return all, nil
}

// filled returns a store with one session of n records, its file and the file's content.
func filled(t testing.TB, n int) (store *filestore.Sessions, path, content string) {
	dir := t.TempDir()
	store = must(filestore.OpenSessions(dir))
	check(add(t, store, key, numbered(1, n)...))
	return store, logPath(dir), readFile(logPath(dir))
}

// expectSound checks that a log reads as n records, and takes another.
func expectSound(t *testing.T, store *filestore.Sessions, n int) {
	t.Helper()
	equal(t, numbered(1, n), must(store.Tail(t.Context(), key)))
	equal(t, min(n, 1), len(must(store.List(t.Context(), key.Owner))))
	check(add(t, store, key, numbered(n+1, n+1)...))
	equal(t, numbered(1, n+1), must(recordsAfter(t, store, 0)))
}

func TestCutAtEveryByte(t *testing.T) {
	t.Parallel()
	store, path, content := filled(t, 2)
	for n := range len(content) {
		whole := max(strings.Count(content[:n], "}")-1, 0)
		writeFile(path, content[:n])
		expectSound(t, store, whole)
		equal(t, content[:strings.Index(content, "\n")], strings.Split(readFile(path), "\n")[0])
	}
}

func TestHandSavedSessions(t *testing.T) {
	store, path, content := filled(t, 3)
	for name, saved := range map[string]string{
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"),
		"blank lines":       strings.ReplaceAll(content, "\n", "\n \n\n"),
		"no last newline":   strings.TrimSpace(content),
		"half a CRLF":       strings.TrimSpace(content) + "\r",
		"zeros at the end":  content + `{"v":1,"se` + strings.Repeat("\x00", 5000),
		"a long torn line":  content + `{"v":1,"seq":4,"facts":"` + strings.Repeat("x", 100_000),
		"members reordered": strings.ReplaceAll(strings.ReplaceAll(content, `{"v":1,`, `{ "new": {"seq":9}, `), `"}`, `","v":1}`),
	} {
		t.Run(name, func(t *testing.T) {
			writeFile(path, saved)
			equal(t, numbered(3, 3), must(recordsAfter(t, store, 2)))
			expectSound(t, store, 3)
		})
	}
}

func TestDamageIsNamedAndKept(t *testing.T) {
	store, path, content := filled(t, 4)
	lines := strings.SplitAfter(content, "\n")
	without := func(line int, instead string) string { return strings.Replace(content, lines[line-1], instead, 1) }
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content))
	for name, c := range map[string]struct{ content, want string }{
		"garbage":            {without(3, "oops\n"), ":3: "},
		"a cut line":         {without(3, lines[2][:20]+"\n"), ":3: "},
		"not a record":       {without(3, "{}\n"), ":3: "},
		"a missing line":     {without(3, ""), ":3: "},
		"a missing first":    {without(2, ""), ":2: "},
		"a doubled line":     {without(3, lines[2]+lines[2]), ":4: "},
		"an ended last line": {without(5, lines[4][:20]+"\n"), ":5: "},
		"joined last lines":  {strings.TrimSpace(without(4, strings.TrimSpace(lines[3]))), ":4: "},
		"joined, then zeros": {without(4, strings.TrimSpace(lines[3])+" ")[:len(content)-1] + "\x00", ":4: "},
		"no header":          {without(1, ""), ":1: "},
		"somebody's notes":   {"my notes", ":1: "},
		"UTF-16":             {utf16, "UTF-16"},
		"a newer file":       {strings.Replace(content, `"version":1`, `"version":2`, 1), ":1: the session has format version 2"},
		"a newer record":     {content + `{"v":3,"seq":5,"messages":7}` + "\n", "format version 3"},
	} {
		t.Run(name, func(t *testing.T) {
			writeFile(path, c.content)
			_, tailErr := store.Tail(t.Context(), key)
			_, recordsErr := recordsAfter(t, store, 0)
			appendErr := (&nanoagent.Agent{Store: store}).Session(key).Append(t.Context(), []nanoagent.Message{nanoagent.User("hi")})
			for _, err := range []error{tailErr, recordsErr, appendErr} {
				wantError(t, err, path+":")
				wantError(t, err, c.want)
			}
			equal(t, c.content, readFile(path))
			equal(t, key, must(store.List(t.Context(), key.Owner))[0].Key)
			equal(t, []string{key.Owner}, must(store.Owners(t.Context())))
		})
	}
}

func TestReadsSkipWhatTheyDoNotReturn(t *testing.T) {
	store, path, content := filled(t, 2000)
	for after := 0; after <= 2001; after += 23 {
		equal(t, max(2000-after, 0), len(must(recordsAfter(t, store, after))))
	}
	checkpoint := nanoagent.Record{V: 1, Seq: 2001, Checkpoint: &nanoagent.Checkpoint{}}
	check(add(t, store, key, checkpoint))
	// Whatever decoded one of the first 2,000 records would now fail.
	writeFile(path, strings.Replace(readFile(path), `"end":"`, `"end":[`, strings.Count(content, `"end"`)))
	equal(t, []nanoagent.Record{checkpoint}, must(store.Tail(t.Context(), key)))
	equal(t, []nanoagent.Record{checkpoint}, must(recordsAfter(t, store, 2000)))
	_, err := recordsAfter(t, store, 1500)
	wantError(t, err, path+":1502: ")
}

func TestReadersBesideARepairingWriter(t *testing.T) {
	t.Parallel()
	store, path, _ := filled(t, 1)
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(done)
		for seq := 2; seq < 100; seq++ {
			appendFile(path, `{"v":1,"seq":0,"facts":"`+strings.Repeat("x", seq*100))
			check(add(t, store, key, numbered(seq, seq)...))
		}
	})
	defer wg.Wait()
	for {
		tail := must(store.Tail(t.Context(), key))
		equal(t, numbered(1, max(len(tail), 1)), tail)
		select {
		case <-done:
			return
		default:
		}
	}
}

func appendFile(path, data string) {
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	must(f.WriteString(data))
	check(f.Close())
}

func TestAFileSavedDuringATurnEndsTheLease(t *testing.T) {
	for name, save := range map[string]func(path string){
		"replaced": func(path string) { writeFile(path+"~", readFile(path)); check(os.Rename(path+"~", path)) },
		"extended": func(path string) { appendFile(path, "\n") },
	} {
		store, path, _ := filled(t, 1)
		lease := must(store.Hold(t.Context(), key))
		check(lease.Append(t.Context(), numbered(2, 2)...))
		save(path)
		if err := lease.Append(t.Context(), numbered(3, 3)...); !errors.Is(err, nanoagent.ErrConflict) || lease.Context().Err() == nil {
			t.Errorf("%s: Append = %v, and the context's error is %v", name, err, lease.Context().Err())
		}
		check(lease.Release())
		expectSound(t, store, 2)
	}
}

func TestListGoesOnPastADamagedLongKey(t *testing.T) {
	store, path, _ := filled(t, 1)
	long := nanoagent.Key{Owner: key.Owner, ID: strings.Repeat("x", 500)}
	check(add(t, store, long, numbered(1, 1)...))
	longPath := must(filepath.Glob(filepath.Join(filepath.Dir(path), "x*")))[0]
	for _, stray := range []string{path + ".bak", filepath.Join(filepath.Dir(path), "Copy of chat.jsonl"), filepath.Join(path, "..", "..", "notes")} {
		writeFile(stray, "not ours")
	}
	appendFile(longPath, "damage\n")
	equal(t, 2, len(must(store.List(t.Context(), key.Owner))))
	equal(t, []string{key.Owner}, must(store.Owners(t.Context())))

	writeFile(longPath, "damage\n")
	list, err := store.List(t.Context(), key.Owner)
	wantError(t, err, longPath+":1")
	equal(t, 1, len(list))
	check(store.Delete(t.Context(), long))
	equal(t, 1, len(must(store.List(t.Context(), key.Owner))))
}

// tree lists everything below dir.
func tree(dir string) (names []string) {
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names[1:]
}

func TestDeleteLeavesNoTrace(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range 6 {
		store, key := must(filestore.OpenSessions(dir)), nanoagent.Key{Owner: "ada", ID: fmt.Sprint(i % 3)}
		wg.Go(func() {
			for range 10 {
				if err := add(t, store, key, numbered(1, 1)...); !errors.Is(err, nanoagent.ErrConflict) {
					check(err)
				}
				check(store.Delete(t.Context(), key))
			}
		})
	}
	wg.Wait()
	equal(t, []string{".locks"}, tree(dir))

	for _, name := range []string{"a.lock", "a.lock.wait", "b.tmp"} { // as a crash leaves them
		writeFile(filepath.Join(dir, ".locks", name), "secret")
	}
	check(os.Mkdir(filepath.Join(dir, "ada"), 0o700))
	held := must(must(filestore.OpenSessions(dir)).Hold(t.Context(), key))
	must(filestore.OpenSessions(dir))
	equal(t, 2, len(tree(dir)))
	check(held.Release())
	equal(t, []string{".locks"}, tree(dir))
}

// Each Delete removes the owner's folder if it is empty, as it is just before a session's first write.
func TestSessionBeginsBesideDeletes(t *testing.T) {
	store := must(filestore.OpenSessions(t.TempDir()))
	var done atomic.Bool
	var wg sync.WaitGroup
	defer func() { done.Store(true); wg.Wait() }()
	for i := range 4 {
		wg.Go(func() {
			for !done.Load() {
				check(store.Delete(t.Context(), nanoagent.Key{Owner: key.Owner, ID: fmt.Sprint(i)}))
			}
		})
	}
	for range 100 {
		if err := add(t, store, key, numbered(1, 1)...); err != nil {
			t.Fatal(err)
		}
		equal(t, numbered(1, 1), must(store.Tail(t.Context(), key)))
		check(store.Delete(t.Context(), key))
	}
}

func TestWhatIsAcknowledgedCanBeRead(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for _, args := range []string{"{\n  \"a\": 1\r\n}", "{\"a\":\"\xff\",\"a\":\"\\ud800\"}", "{broken", nested(9990), nested(9995), nested(9999)} {
		store, _, _ := filled(t, 1)
		rec, want := numbered(2, 2)[0], 1
		rec.Messages = []nanoagent.Message{nanoagent.Assistant("\xff", nanoagent.ToolCall{Args: []byte(args)})}
		if add(t, store, key, rec) == nil {
			want++
		}
		equal(t, want, len(must(store.Tail(t.Context(), key))))
	}
}

func TestAClearedFolderIsMadeAgain(t *testing.T) {
	store, path, _ := filled(t, 1)
	check(os.RemoveAll(filepath.Dir(filepath.Dir(path))))
	expectSound(t, store, 0)
}

func FuzzLog(f *testing.F) {
	store, path, content := filled(f, 3)
	for _, seed := range []string{content, content[:100], "\ufeff" + content + "\r\n", content + "{}", content + "\x00", ""} {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, content string, after uint8) {
		writeFile(path, content)
		rest, restErr := recordsAfter(t, store, int(after))
		tail, tailErr := store.Tail(t.Context(), key)
		all, err := recordsAfter(t, store, 0)
		if err != nil {
			return
		}
		check(errors.Join(restErr, tailErr))
		equal(t, all[min(int(after), len(all)):], rest)
		equal(t, all[len(all)-len(tail):], tail)
		next := numbered(len(all)+1, len(all)+1)
		check(add(t, store, key, next...))
		equal(t, append(all, next...), must(recordsAfter(t, store, 0)))
	})
}
