package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

var errOutboxFull = errors.New("too much is already waiting to be sent to that chat")

// A letter is a message that is not a turn's reply. If another process serves its
// channel, now or later, it waits as a file in post/CHANNEL.
type letter struct {
	Version int         `json:"version"`
	ID      string      `json:"id"` // one that repeats is sent once
	To      bus.Address `json:"to"`
	Text    string      `json:"text,omitempty"`
	Files   []bus.File  `json:"files,omitempty"`

	// A letter from [Gateway.Deliver] has no text. It brings a result to the session of Owner in that chat.
	Owner  string              `json:"owner,omitempty"`
	Result *nanoagent.Decision `json:"result,omitempty"`
}

func postDir(channel string) string { return path.Join("post", fsutil.Name(channel)) }

func (g *Gateway) post(let letter) error {
	let.Version = formatVersion
	data, err := json.Marshal(let)
	if err != nil {
		return err
	}
	return g.inDir(func(root *os.Root) error {
		dir := postDir(let.To.Channel)
		if err := fsutil.MkdirAll(root, dir); err != nil {
			return err
		}
		if waiting, _ := fs.Glob(root.FS(), dir+"/*.json"); len(waiting) >= g.opts.Limits.ChatOutbox {
			return errOutboxFull
		}
		return fsutil.WriteFile(root, fmt.Sprintf("%s/%020d-%s.json", dir, time.Now().UnixNano(), digest(let.ID)), data)
	})
}

// send queues a letter, together with the rest of m.
func (s *server) send(let letter, m move) error {
	if r := s.routes[let.To.Channel]; r != nil {
		m.send = r.parcels(let.ID, let.To, let.Text, let.Files...)
	} else if err := s.post(let); err != nil {
		return err
	} else {
		s.log.Warn("a message waits on this machine until its channel is served here", "chat", let.To.String())
	}
	if !s.move(let.To, m) {
		return errClosed
	}
	return nil
}

// room returns an error if a chat's outbox cannot take these files, or a text.
func (s *server) room(to bus.Address, attached []bus.File) (err error) {
	size := 0
	for _, f := range attached {
		size += len(f.Data)
	}
	s.inLane(to, func(l *lane) {
		if l.full(size) {
			err = errOutboxFull
		}
	})
	return err
}

// collectPost takes in the letters that wait for a channel.
func (s *server) collectPost(r *route) {
	dir := postDir(r.info.Name)
	err := s.inDir(func(root *os.Root) error {
		names, _ := fs.Glob(root.FS(), dir+"/*.json") // it fails only on a bad pattern
		if len(names) == 0 {
			return nil
		}
		unlock, err := fsutil.TryLock(root, dir+".lock")
		if unlock == nil { // another console is collecting
			return err
		}
		for _, name := range names {
			err = errors.Join(err, s.collect(root, name, r))
		}
		return errors.Join(err, unlock())
	})
	if err != nil {
		s.log.Error("cannot collect waiting messages", "channel", r.info.Name, "error", err)
	}
}

func (s *server) collect(root *os.Root, name string, r *route) error {
	data, err := root.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var let letter
	if err = json.Unmarshal(data, &let); err == nil {
		err = checkVersion(let.Version)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s is set aside: %w", name, err), root.Rename(name, name+".unreadable"))
	}
	let.To.Channel = r.info.Name
	m := move{once: "letter " + let.ID}
	if let.Result != nil {
		m.add = &entry{ID: digest(let.ID), Kind: kindResume, Chat: bus.Chat{Owner: let.Owner, Address: let.To}, Result: let.Result}
	} else if s.room(let.To, let.Files) != nil {
		return nil // it can wait here
	}
	if err := s.send(let, m); err != nil {
		return err
	}
	return fsutil.Remove(root, name)
}
