package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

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
