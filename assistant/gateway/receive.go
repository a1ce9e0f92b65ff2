package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxInterrupts = 10 // waiting in one chat; more would add nothing
	maxTextBytes  = 1 << 20
)

var errClosed = errors.New("the gateway is stopping")

// A host is the server as one channel sees it.
type host struct {
	server *server
	route  *route
	log    *slog.Logger
}

func (h *host) Logger() *slog.Logger           { return h.log }
func (h *host) Allowed(sender bus.Sender) bool { return h.route.admits(sender.ID) }

func (h *host) Load(key string) ([]byte, error) {
	if chat, ok := strings.CutPrefix(key, bus.ChatKeyPrefix); ok {
		return h.server.loadChatState(bus.Address{Channel: h.route.info.Name, Chat: chat})
	}
	return h.server.journal.get(channels, h.route.info.Name+"/"+key)
}

func (h *host) Save(key string, value []byte) error {
	if len(key) > 1024 {
		return errors.New("a channel's key is at most 1,024 bytes")
	}
	if chat, ok := strings.CutPrefix(key, bus.ChatKeyPrefix); ok {
		return h.server.saveChatState(bus.Address{Channel: h.route.info.Name, Chat: chat}, value)
	}
	return h.server.journal.write(func(t *txn) { t.put(channels, h.route.info.Name+"/"+key, value) })
}

func (h *host) Receive(ctx context.Context, msg bus.Inbound) error {
	s, r := h.server, h.route
	cmd := parseCommand(msg.Text)
	switch {
	case msg.Chat == "" || len(msg.Chat) > 1024:
		h.log.Error("dropped a message that names no usable chat")
		return nil
	case msg.Group != "" && !msg.Mentioned && !r.OpenGroups && cmd.name == "":
		return nil
	case !r.admits(msg.Sender.ID):
		h.log.Warn("refused a sender whose id is not on the allow-list", "id", msg.Sender.ID, "name", msg.Sender.Name)
		return nil
	}
	e := &entry{ID: rand.Text(), Kind: kindMessage, Chat: r.chatOf(&msg), Message: msg}
	if cmd.name == cmdStop || cmd.name == cmdNew {
		e.Kind = entryKind(cmd.name)
	} else if cmd.name != cmdHelp {
		if err := s.awaitRoom(ctx, r); err != nil {
			return err
		}
	}
	if s.intake.Err() != nil {
		return errClosed
	}
	if e.Chat.Owner == "" && r.console == nil {
		if err := s.noteContact(contact{Address: e.Chat.Address, Sender: msg.Sender.ID}); err != nil {
			h.log.Error("cannot note the owner's chat", "error", err)
		}
	}
	m, err := s.admit(e, cmd)
	if err == nil && !s.move(e.Chat.Address, m) {
		err = errClosed
	}
	return err
}

// admit decides what becomes of a message: it is queued, or answered at once.
func (s *server) admit(e *entry, cmd command) (m move, err error) {
	msg, addr := &e.Message, e.Chat.Address
	if msg.ID != "" && s.routes[addr.Channel].console == nil {
		m.once = fmt.Sprintf("%q %q", addr, msg.ID)
		e.ID = digest(m.once) // so the session too knows a repeat, even from another machine
	}
	reply := ""
	s.inLane(addr, func(l *lane) {
		e.during = l.asking
		switch {
		case cmd.name == cmdHelp:
			reply = helpText
		case e.interrupts() && l.interrupts >= maxInterrupts:
		case e.interrupts():
			m.add = e
		case text.Blank(msg.Text) && len(msg.Attachments) == 0:
			s.log.Warn("received a kind of message that cannot be read", "chat", addr.String(), "id", msg.ID)
			if msg.Group == "" || msg.Mentioned {
				reply = "I cannot read that kind of message."
			}
		case len(msg.Text) > maxTextBytes:
			reply = "That message is too long: the limit is 1 MiB. Send it as a file."
		case len(l.inbox) < s.opts.Limits.ChatInbox:
			m.add, l.refusing = e, false
		default:
			s.log.Warn("refused a message: the chat's inbox is full", "chat", addr.String())
			if !l.refusing {
				reply, l.refusing = "Too many messages are waiting. From this one on I can take no more until I have caught up, so please send them again later.", true
			}
		}
		if !l.full(0) {
			m.send = l.route.parcels(e.ID, addr, reply)
		}
	})
	m.also = func(l *lane) {
		if l.lastID = msg.ID; !msg.Time.IsZero() {
			l.lead = time.Until(msg.Time)
			s.leads[addr.Channel] = l.lead
		}
		poke(l.written) // only now, or a held question could go out before Asked is read
	}
	shown, err := s.journal.get(asked, addr.String())
	e.Asked = answerable(string(shown), msg)
	return m, err
}

// awaitRoom waits while a channel's inbox is full.
func (s *server) awaitRoom(ctx context.Context, r *route) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})()
	for s.queued[r.info.Name] >= s.opts.Limits.Inbox && ctx.Err() == nil && s.intake.Err() == nil {
		s.changed.Wait()
	}
	return ctx.Err()
}
