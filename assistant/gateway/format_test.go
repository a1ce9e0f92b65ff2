package gateway_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
)

var sample = flag.String("sample", "", "write a sample of the current format to this new folder")

func TestWriteSample(t *testing.T) {
	if *sample == "" {
		t.Skip("give -sample DIR to write one")
	}
	scenario(t, func(w *world) {
		w.opts.Dir, w.opts.Limits.Drain = *sample, -1
		w.write("", "a.txt", "content")
		w.start()
		w.setRefuse(func(bus.Outbound) error { return bus.ErrHold })
		w.must(w.host.Save("cursor", []byte("42")))
		w.say("ann", `message {"content":"to the console","channel":"cli"}`)
		w.say("ann", `message {"content":"","media":["a.txt"]}`)
		w.say("bob", `spawn {"task":"sleep 1h","label":"nap"}`)
		w.say("bob", "sleep 1m")
	})
}

func TestOpensVersion1(t *testing.T) {
	scenario(t, func(w *world) {
		w.must(os.CopyFS(w.opts.Dir, os.DirFS("testdata/v1")))
		w.opts.Routes[0].AllowFrom = append(w.opts.Routes[0].AllowFrom, "cy")
		w.start()
		contains(w, w.ask(`message {"content":"hello","channel":"im"}`), "Queued for im:ann")
		w.receive(bus.Inbound{ID: "auto1", Chat: "ann", Sender: bus.Sender{ID: "ann"}, Text: "a repeat"})
		w.wait(time.Hour)
		w.expect("ann", "Queued for cli:direct…", "file a.txt: content", "Queued for im:ann.", "hello")
		w.expect("bob", "Started…", "re: sleep 1m", `Background task "nap" is done…`)
		equal(w, "the console", w.openConsole().news("direct"), []string{"to the console"})
		cursor, err := w.host.Load("cursor")
		w.must(err)
		equal(w, "cursor", string(cursor), "42")

		// The chat "cy" was last asked about P1.
		call := nanoagent.NewToolCall("c", "wipe", "")
		lease, err := w.store.Hold(w.Context(), nanoagent.Key{Owner: "im:cy", ID: "im:cy"})
		w.must(err)
		w.must(errors.Join(lease.Append(w.Context(),
			nanoagent.Record{V: 1, Seq: 1, Begin: true, Messages: []nanoagent.Message{nanoagent.User("wipe {}")}},
			nanoagent.Record{V: 1, Seq: 2, Messages: []nanoagent.Message{nanoagent.Assistant("", call)}},
			nanoagent.Record{V: 1, Seq: 3, Pending: []nanoagent.Pending{{ID: "P1", Call: call}}}), lease.Release()))
		w.receive(bus.Inbound{Chat: "cy", Sender: bus.Sender{ID: "cy"}, Text: "yes", Time: time.Now()})
		w.expect("cy", "wiped")
	})
}

func TestUnreadableQueuesAreLeftAlone(t *testing.T) {
	put := func(bucket, key, value string) func(string) error {
		return func(path string) error {
			db, err := bolt.Open(path, 0o600, nil)
			if err != nil {
				return err
			}
			return errors.Join(db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(value)) }), db.Close())
		}
	}
	for want, damage := range map[string]func(string) error{
		"format version 2":     put("meta", "version", "2"),
		"the inbox is damaged": put("inbox", "k", "{"),
		"cut short":            func(path string) error { return os.Truncate(path, 3*4096) },
		"invalid database":     func(path string) error { return os.WriteFile(path, []byte("nonsense"), 0o600) },
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(w *world) {
				path := filepath.Join(w.opts.Dir, "gateway.db")
				w.must(os.CopyFS(w.opts.Dir, os.DirFS("testdata/v1")))
				w.must(damage(path))
				before, err := os.ReadFile(path)
				w.must(err)
				w.start()
				contains(w, fmt.Sprint(w.stop()), want)
				after, err := os.ReadFile(path)
				w.must(err)
				equal(w, "unchanged", string(after) == string(before), true)
			})
		})
	}
}
