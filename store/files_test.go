package store_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

var key = nanoagent.Key{Owner: "ada", ID: "chat"}

var ourStores = map[string]func(testing.TB) nanoagent.SessionStore{
	"memstore":  func(testing.TB) nanoagent.SessionStore { return &memstore.Sessions{} },
	"filestore": func(t testing.TB) nanoagent.SessionStore { return must(filestore.OpenSessions(t.TempDir())) },
	"pgstore": func(t testing.TB) nanoagent.SessionStore {
		return must(pgstore.Open(t.Context(), pgtest.Pool(t), pgstore.Options{}))
	},
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// withPDF returns a message with a file of about so many bytes, which do not compress.
func withPDF(size int) []nanoagent.Message {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // which cannot fail
	m := nanoagent.User("Read this.")
	m.Parts = append(m.Parts, nanoagent.File(append([]byte("%PDF-1.7\n"), data...)))
	return []nanoagent.Message{m}
}

// fillParts puts a file of its own in every place below v where a Part can be, and names those
// places in parts. It goes twice into a type that holds itself.
func fillParts(v reflect.Value, path string, above []reflect.Type, parts map[string]*nanoagent.Part) {
	if p, ok := reflect.TypeAssert[*nanoagent.Part](v.Addr()); ok {
		p.Data, parts[path] = bytes.Repeat([]byte(path), 200), p
		return
	}
	if len(slices.DeleteFunc(slices.Clone(above), func(t reflect.Type) bool { return t != v.Type() })) == 2 {
		return
	}
	above = append(above, v.Type())
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillParts(v.Elem(), path, above, parts)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fillParts(v.Index(1), path, above, parts)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fillParts(value, path+"."+field.Name, above, parts)
			}
		}
	case reflect.Map, reflect.Array, reflect.Interface:
		if v.Type() != reflect.TypeFor[map[string]string]() {
			panic("this test cannot look for parts in " + path)
		}
	default:
	}
}

func TestSplitFilesFindsEveryPartOfARecord(t *testing.T) {
	filled := func() ([]nanoagent.Record, map[string]*nanoagent.Part) {
		records, parts := make([]nanoagent.Record, 1), map[string]*nanoagent.Part{}
		fillParts(reflect.ValueOf(&records[0]).Elem(), "Record", nil, parts)
		records[0].V = 2
		return records, parts
	}
	want, _ := filled()
	given, parts := filled()
	if parts["Record.Sub.Checkpoint.Background.Decision.Result.Parts"] == nil {
		t.Fatal("the deepest place was not filled")
	}
	split, files, err := store.SplitFiles(given)
	check(err)
	equal(t, want, given)
	for path, p := range parts {
		if !slices.ContainsFunc(slices.Collect(maps.Values(files)), func(data []byte) bool { return bytes.Equal(data, p.Data) }) {
			t.Errorf("the file in %s stays in its record", path)
		}
	}
	check(store.JoinFiles(split, func([]string) (store.Files, error) { return files, nil }))
	equal(t, want, split)
}

func TestSmallFilesAndThoseOfVersion1StayInTheirRecords(t *testing.T) {
	given := []nanoagent.Record{{V: 2, Seq: 1, Messages: withPDF(100)}, {V: 1, Seq: 2, Messages: withPDF(5000)}}
	split, files, err := store.SplitFiles(given)
	check(err)
	equal(t, given, split)
	equal(t, 0, len(files))
}

func TestABlobFromElsewhereIsRefused(t *testing.T) {
	records := []nanoagent.Record{{V: 2, Seq: 7, Messages: []nanoagent.Message{{Parts: []nanoagent.Part{{Kind: nanoagent.PartFile, Blob: "../other.jsonl"}}}}}}
	_, _, err := store.SplitFiles(records)
	wantError(t, err, "record 7 has a part with a Blob")
	wantError(t, store.JoinFiles(records, func(names []string) (store.Files, error) {
		t.Errorf("the store was asked for %q", names)
		return nil, nil
	}), "record 7 is damaged")
}

// allocated returns the fewest bytes that f allocates in several runs, of which the first fills pools and caches.
func allocated(f func()) uint64 {
	var runs []uint64
	for range 5 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f()
		runtime.ReadMemStats(&after)
		runs = append(runs, after.TotalAlloc-before.TotalAlloc)
	}
	return slices.Min(runs)
}

func TestStatusListingAndFollowingCostTheSameWithFiles(t *testing.T) {
	for name, open := range ourStores {
		t.Run(name, func(t *testing.T) {
			agent := &nanoagent.Agent{Provider: providertest.Reply("Done."), Store: open(t)}
			cost := func(owner string, msgs []nanoagent.Message) (status, list uint64) {
				session := agent.Session(nanoagent.Key{Owner: owner, ID: "chat"})
				must(session.Run(t.Context(), msgs))
				return allocated(func() { must(session.Status(t.Context())) }), allocated(func() { must(agent.Sessions(t.Context(), owner)) })
			}
			status, list := cost("plain", []nanoagent.Message{nanoagent.User("Read this.")})
			statusWithPDF, listWithPDF := cost("files", withPDF(5<<20))
			for rec, err := range store.WithoutFiles(agent.Store).Records(t.Context(), nanoagent.Key{Owner: "files", ID: "chat"}, 0) {
				if line := must(json.Marshal(must(rec, err))); len(line) > 1000 {
					t.Errorf("a follower reads a record of %d bytes", len(line))
				}
			}
			t.Logf("Status allocates %d bytes, and %d with the PDF; Sessions %d and %d", status, statusWithPDF, list, listWithPDF)
			if statusWithPDF > 2*status || listWithPDF > 2*list {
				t.Error("the file was read")
			}
		})
	}
}

func TestAForkKeepsItsOwnFiles(t *testing.T) {
	for name, open := range ourStores {
		t.Run(name, func(t *testing.T) {
			agent := &nanoagent.Agent{Provider: providertest.Reply("Done."), Store: open(t)}
			msgs, fork := withPDF(5000), nanoagent.Key{Owner: key.Owner, ID: "fork"}
			must(agent.Session(key).Run(t.Context(), msgs))
			check(agent.Session(key).Fork(t.Context(), fork, ""))
			check(agent.Store.Delete(t.Context(), key))
			equal(t, msgs[0].Parts, must(agent.Session(fork).Messages(t.Context()))[0].Parts)
		})
	}
}

// BenchmarkFiles times a session's first turn, its second, and Status between them.
func BenchmarkFiles(b *testing.B) {
	question := []nanoagent.Message{nanoagent.User("And now?")}
	for _, name := range slices.Sorted(maps.Keys(ourStores)) {
		for _, first := range [][]nanoagent.Message{question, withPDF(5 << 20)} {
			b.Run(fmt.Sprintf("%s/files=%d", name, len(first[0].Parts)-1), func(b *testing.B) {
				agent := &nanoagent.Agent{Provider: providertest.Reply("Done."), Store: ourStores[name](b)}
				session, took := agent.Session(key), map[string]time.Duration{}
				timed := func(what string, f func()) {
					start := time.Now()
					f()
					took[what] += time.Since(start)
				}
				for b.Loop() {
					timed("first", func() { must(session.Run(b.Context(), first)) })
					timed("status", func() { must(session.Status(b.Context())) })
					timed("second", func() { must(session.Run(b.Context(), question)) })
					check(agent.Store.Delete(b.Context(), key))
				}
				for what, total := range took {
					b.ReportMetric(total.Seconds()*1000/float64(b.N), "ms/"+what)
				}
			})
		}
	}
}
