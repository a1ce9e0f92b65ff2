package nanobot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/store/memstore"
)

const (
	messagesPerRecord = 100
	maxMemoryShown    = 16 << 10

	// asideSuffix names an imported conversation whose own name is taken by another.
	asideSuffix = "#nanobot"
)

// sessions reads the newest layout first, so that it gets a key that two files share.
func (im *importer) sessions(ctx context.Context) error {
	old := filepath.Join(im.source, "sessions")
	own := strings.TrimSpace(im.read(im.workspace, ".nanobot", "workspace-id"))
	var dirs []string
	for _, e := range im.list(old) {
		if e.IsDir() && e.Name() == own {
			dirs = slices.Insert(dirs, 0, filepath.Join(old, own))
		} else if e.IsDir() {
			dirs = append(dirs, filepath.Join(old, e.Name()))
		}
	}
	for _, dir := range append(dirs, filepath.Join(im.workspace, "sessions"), old) {
		for _, e := range im.list(dir) {
			if filepath.Ext(e.Name()) != ".jsonl" {
				continue
			}
			if err := im.session(ctx, dir, e.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func readSession(dir, name string) (t *transcript, sum string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	if t, err = readTranscript(f, name); err == nil {
		sum, err = fileSum(root, name)
	}
	return t, sum, err
}

func (im *importer) session(ctx context.Context, dir, name string) error {
	t, sum, err := readSession(dir, name)
	if err != nil {
		im.note("%s: %v", filepath.Join(dir, name), err)
		return nil
	}
	for _, note := range t.notes {
		im.note("session %s: %s", t.key, note)
	}
	key := im.key(t.key)
	im.attachments(t, key.Owner)
	id := im.stored("session", key.ID, sum)
	if im.ledger.done[id] {
		im.report.Unchanged++
		return nil
	}
	c, err := mend(ctx, t)
	if err != nil || len(c.all) == 0 {
		return err
	}
	stored, err := im.store(ctx, key, c)
	if err == nil && !stored {
		key.ID += asideSuffix
		if stored, err = im.store(ctx, key, c); stored {
			im.note("session %s: another conversation has that name here, so this one is kept as %s", t.key, key.ID)
		}
	}
	if stored {
		im.ledger.done[id] = true
	} else if err == nil {
		im.note("session %s: other conversations have its name here", t.key)
	}
	return err
}

// key returns where the gateway keeps the chat that nanobot knew by name.
func (im *importer) key(name string) nanoagent.Key {
	channel, id, ok := strings.Cut(name, ":")
	if !ok || channel == "cron" {
		return nanoagent.Key{ID: name}
	}
	return im.chat(channel, id).Key()
}

// chat takes a chat for a private one with the account of the same id. Where that
// is wrong, as on Discord, the assistant moves the session at the chat's next message.
func (im *importer) chat(channel, id string) bus.Chat {
	channel = channelName(channel)
	chat := bus.Chat{Address: bus.Address{Channel: channel, Chat: id}}
	if channel == gateway.Direct().Channel {
		return chat
	}
	var group string
	if channel == "telegram" && strings.HasPrefix(id, "-") {
		group, _, _ = strings.Cut(id, ":")
	}
	chat.Owner = gateway.OwnerOf(channel, im.cfg.Channels.Platforms()[channel].Owners, id, group)
	return chat
}

// A conversation is a transcript in the form that every vendor takes.
type conversation struct {
	all     []nanoagent.Message
	seen    int // the model sees all[seen:]
	summary string
}

// mend has the loop put the messages in order, in a store of its own.
func mend(ctx context.Context, t *transcript) (c conversation, err error) {
	cut := t.consolidated
	for cut > 0 && cut < len(t.messages) && t.messages[cut].Role != nanoagent.RoleUser {
		cut--
	}
	session := (&nanoagent.Agent{Store: new(memstore.Sessions)}).Session(nanoagent.Key{})
	for _, part := range [][]nanoagent.Message{t.messages[:cut], t.messages[cut:]} {
		c.seen, c.summary = len(c.all), t.summary
		if err := session.Append(ctx, part); err != nil {
			return c, err
		}
		if c.all, err = session.Messages(ctx); err != nil {
			return c, err
		}
	}
	for i := range c.all { // these are the scratch store's, and would differ at the next import
		c.all[i].ID, c.all[i].Time = "", time.Time{}
	}
	return c, nil
}

// store adds what key's session lacks of c. It reports false if that is another conversation.
func (im *importer) store(ctx context.Context, key nanoagent.Key, c conversation) (_ bool, err error) {
	lease, err := im.storage.Sessions.Hold(ctx, key)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, lease.Release()) }()
	var have []nanoagent.Message
	var seq int64
	var used bool
	for rec, err := range im.storage.Sessions.Records(ctx, key, 0) {
		if err != nil {
			im.note("session %s: %v", key.ID, err)
			return false, nil
		}
		have, seq, used = append(have, rec.Messages...), rec.Seq, used || rec.Begin
	}
	shared := min(len(have), len(c.all))
	switch {
	case !slices.EqualFunc(have[:shared], c.all[:shared], sameMessage), used && shared < len(c.all):
		return false, nil
	case shared == len(c.all):
		im.report.Unchanged++
		return true, nil
	}
	memory, err := im.storage.Memory.Facts(ctx, key.Owner)
	if err != nil || len(memory) > maxMemoryShown {
		memory = "" // the next turn brings it
	}
	var records []nanoagent.Record
	for chunk := range slices.Chunk(c.all[shared:], messagesPerRecord) {
		records = append(records, nanoagent.Record{Messages: chunk})
	}
	var calls ids.Calls
	for _, m := range c.all {
		for _, call := range m.ToolCalls() {
			calls.Add(call.ID)
		}
	}
	records = append(records, nanoagent.Record{
		Checkpoint: &nanoagent.Checkpoint{Memory: strings.TrimSpace(memory), Summary: c.summary, Context: c.all[c.seen:], RecentCalls: calls.All()}})
	for i := range records {
		records[i].V, records[i].Seq, records[i].Time = 1, seq+int64(i)+1, time.Now()
	}
	if err := lease.Append(ctx, records...); err != nil {
		return false, err
	}
	im.report.Sessions = append(im.report.Sessions, key)
	return true, nil
}

func sameMessage(a, b nanoagent.Message) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}
