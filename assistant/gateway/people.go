package gateway

import (
	"errors"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

const groupPrefix = "group:"

// OwnerOf returns the Owner of a chat on a platform: "" for the private chat of a
// sender in owners, "channel:sender" for anyone else's, and "channel:group:id"
// for a group, whoever speaks there.
func OwnerOf(channel string, owners []string, sender, group string) string {
	switch {
	case group != "":
		return channel + ":" + groupPrefix + group
	case listed(owners, sender):
		return ""
	default:
		return channel + ":" + sender
	}
}

func listed(list []string, id string) bool {
	return id != "" && id != "*" && slices.ContainsFunc(list, func(item string) bool {
		item, _, _ = strings.Cut(item, "|")
		return strings.TrimSpace(item) == id
	})
}

func (r *route) admits(id string) bool {
	if r.console != nil {
		return true
	}
	// An id that looks like a group's would get that group's memory.
	return id != "" && !strings.HasPrefix(id, groupPrefix) && (listed(r.AllowFrom, id) || slices.Contains(r.AllowFrom, "*"))
}

func (r *route) mayApprove(id string) bool {
	return r.console != nil || r.admits(id) && (listed(r.AllowFrom, id) || listed(r.Owners, id))
}

// stillAdmits reports whether a stored message would be let in today, and into the same chat.
func (r *route) stillAdmits(e *entry) bool {
	return r.admits(e.Message.Sender.ID) && r.chatOf(&e.Message) == e.Chat
}

// lacksApprover reports whether chat is the private chat of someone who may not approve.
func (r *route) lacksApprover(chat bus.Chat) bool {
	id, ok := privateSender(chat)
	return ok && !r.mayApprove(id)
}

// privateSender returns whose private chat this is, unless it is a group's or the owner's.
func privateSender(chat bus.Chat) (id string, ok bool) {
	id, ok = strings.CutPrefix(chat.Owner, chat.Channel+":")
	return id, ok && !strings.HasPrefix(id, groupPrefix)
}

var errNotAllowed = errors.New("the chat's account is no longer listed")

// stillAllowed checks that work stored for a chat may still run.
func (s *server) stillAllowed(chat bus.Chat) error {
	id, ok := privateSender(chat)
	if r := s.routes[chat.Channel]; r != nil && ok && !r.admits(id) {
		return errNotAllowed
	}
	if chat.Owner != "" {
		return nil
	}
	all, err := s.contacts()
	if slices.ContainsFunc(all, func(c contact) bool { return c.Former && c.Address == chat.Address }) {
		return errNotAllowed
	}
	return err
}

func (r *route) chatOf(msg *bus.Inbound) bus.Chat {
	chat := bus.Chat{Address: bus.Address{Channel: r.info.Name, Chat: msg.Chat}}
	if r.console == nil {
		chat.Owner = OwnerOf(r.info.Name, r.Owners, msg.Sender.ID, msg.Group)
	}
	return chat
}
