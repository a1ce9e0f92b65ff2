package wechat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxRecent     = 100  // messages of one chat, in both directions
	maxQuoteBytes = 2000 // as much of a quote as the gateway shows the model

	unknownQuote = "(an earlier message, whose content is not available)"
)

// A recentMessage is kept because a quote may hold only the id of what it quotes.
type recentMessage struct {
	IDs         []string         `json:"ids"` // of the message and of its items
	Text        string           `json:"text,omitempty"`
	Attachments []bus.Attachment `json:"attachments,omitempty"`
}

func recentKey(user string) string { return bus.ChatKeyPrefix + user }

// summarize returns what a later quote of these items should show.
func summarize(id number, items []item) recentMessage {
	var r recentMessage
	var texts []string
	ids := []number{id}
	for _, it := range items {
		ids = append(ids, it.ID)
		if it.Text != nil {
			texts = append(texts, it.Text.Text)
		}
		for _, a := range it.attachments() {
			texts = append(texts, cmp.Or(a.Transcript, "[file: "+a.Name+"]"))
			if !a.Voice { // Quoted speech must not pass for what the user says now.
				r.Attachments = append(r.Attachments, a)
			}
		}
	}
	for _, id := range ids {
		if id != "" && id != "0" {
			r.IDs = append(r.IDs, string(id))
		}
	}
	r.Text = text.Short(strings.Join(texts, "\n"), maxQuoteBytes)
	return r
}

func (r recentMessage) sharesID(other recentMessage) bool {
	return slices.ContainsFunc(r.IDs, func(id string) bool { return slices.Contains(other.IDs, id) })
}

// remember adds to a chat's recent messages. A failure is only logged, because it costs
// at most a quote, while an error would hold up or repeat the message itself.
func (c *Channel) remember(host bus.Host, user string, r recentMessage) {
	c.remembering.Lock()
	defer c.remembering.Unlock()
	recent, err := link.Load[[]recentMessage](host, recentKey(user))
	if err == nil && len(r.IDs) > 0 && !slices.ContainsFunc(recent, r.sharesID) {
		recent = append(recent, r)
		err = link.Save(host, recentKey(user), recent[max(len(recent)-maxRecent, 0):])
	}
	if err != nil {
		host.Logger().Warn("cannot keep a message for later quotes", "error", err)
	}
}

// restoreQuote fills in msg's quote if WeChat left its content out.
func restoreQuote(host bus.Host, m *message, msg *bus.Inbound) {
	for _, it := range m.Items {
		if it.Quote == nil {
			continue
		}
		quoted := summarize(it.Quote.ServerID, []item{it.Quote.Item})
		if quoted.Text != "" {
			continue
		}
		recent, _ := link.Load[[]recentMessage](host, recentKey(m.From)) // remember logs a failure
		if i := slices.IndexFunc(recent, quoted.sharesID); i >= 0 {
			msg.Quote = recent[i].Text
			msg.Attachments = append(msg.Attachments, recent[i].Attachments...)
		}
		msg.Quote = cmp.Or(msg.Quote, unknownQuote)
	}
}
