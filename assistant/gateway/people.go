package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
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

var errNotAllowed = errors.New("the chat's account is no longer listed")

// stillAllowed checks that work stored for a chat may still run.
func (s *server) stillAllowed(chat bus.Chat) error {
	id, ok := strings.CutPrefix(chat.Owner, chat.Channel+":")
	if r := s.routes[chat.Channel]; r != nil && ok && !strings.HasPrefix(id, groupPrefix) && !r.admits(id) {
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

// contactsFile lists the private chats in which the owner has written, latest
// first. It is a file of its own so that a console can read it too.
const contactsFile = "owner.json"

type contacts struct {
	Version int       `json:"version"`
	Chats   []contact `json:"chats"`
}

type contact struct {
	bus.Address
	Sender string `json:"sender"`
	Former bool   `json:"former,omitempty"` // the config no longer names it as the owner's
}

func (g *Gateway) contacts() ([]contact, error) {
	var file contacts
	err := g.inDir(func(root *os.Root) error {
		data, err := root.ReadFile(contactsFile)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &file); err != nil {
			return err
		}
		return checkVersion(file.Version)
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", contactsFile, err)
	}
	return file.Chats, nil
}

// editContacts is called only by the gateway that serves platforms.
func (g *Gateway) editContacts(edit func([]contact) []contact) error {
	g.contactsMu.Lock()
	defer g.contactsMu.Unlock()
	before, err := g.contacts()
	if err != nil {
		return err
	}
	after := edit(slices.Clone(before))
	if slices.Equal(before, after) {
		return nil
	}
	data, err := json.Marshal(contacts{formatVersion, after})
	if err != nil {
		return err
	}
	return g.inDir(func(root *os.Root) error { return fsutil.WriteFile(root, contactsFile, data) })
}

func (g *Gateway) noteContact(c contact) error {
	return g.editContacts(func(all []contact) []contact {
		all = slices.Insert(slices.DeleteFunc(all, func(o contact) bool { return o.Address == c.Address }), 0, c)
		return all[:min(len(all), 100)]
	})
}

// markFormerContacts keeps the owner's messages from accounts that are no longer theirs.
func (g *Gateway) markFormerContacts() error {
	return g.editContacts(func(all []contact) []contact {
		for i, c := range all {
			r := g.routes[c.Channel]
			all[i].Former = r == nil || !r.admits(c.Sender) || !listed(r.Owners, c.Sender)
		}
		return all
	})
}

// ownersChats returns where the owner can be reached: latest first, and [Direct] last.
func (g *Gateway) ownersChats() (chats []bus.Address, err error) {
	all, err := g.contacts()
	for _, c := range all {
		if !c.Former && c.Address != Direct().Address {
			chats = append(chats, c.Address)
		}
	}
	return append(chats, Direct().Address), err
}
