package discord

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

// These hold only what is read: the library's types refuse components newer than they are.
type (
	message struct {
		ID           string                        `json:"id"`
		Chat         string                        `json:"channel_id"`
		Guild        string                        `json:"guild_id"`
		Type         discordgo.MessageType         `json:"type"`
		Flags        discordgo.MessageFlags        `json:"flags"`
		Author       discordgo.User                `json:"author"`
		Time         time.Time                     `json:"timestamp"`
		Webhook      string                        `json:"webhook_id"`
		Content      string                        `json:"content"`
		Mentions     []discordgo.User              `json:"mentions"`
		RoleMentions []string                      `json:"mention_roles"`
		Attachments  []discordgo.MessageAttachment `json:"attachments"`
		ReplyTo      *message                      `json:"referenced_message"`
		Forwarded    []struct {
			Message message `json:"message"`
		} `json:"message_snapshots"`
	}

	press struct {
		ID     string                    `json:"id"`
		Type   discordgo.InteractionType `json:"type"`
		Token  string                    `json:"token"`
		Chat   string                    `json:"channel_id"`
		Guild  string                    `json:"guild_id"`
		User   discordgo.User            `json:"user"` // in a direct message
		Member struct {
			User discordgo.User `json:"user"`
		} `json:"member"` // in a server
		Data struct {
			CustomID string `json:"custom_id"`
		} `json:"data"`
	}
)

func sender(u discordgo.User) bus.Sender { return bus.Sender{ID: u.ID, Name: u.Username} }

// envelope starts an Inbound. Each channel is its own group, since each may have its own readers.
func envelope(id, chat, guild string, from discordgo.User) bus.Inbound {
	msg := bus.Inbound{ID: id, Chat: chat, Sender: sender(from)}
	if guild != "" {
		msg.Group = chat
	}
	return msg
}

func (p *press) inbound() bus.Inbound {
	msg := envelope(p.ID, p.Chat, p.Guild, cmp.Or(p.Member.User, p.User))
	msg.Text, msg.Mentioned = p.Data.CustomID, true
	return msg
}

func (m *message) inbound(self string) (msg bus.Inbound, ok bool) {
	written := m.Type == discordgo.MessageTypeDefault || m.Type == discordgo.MessageTypeReply
	if !written || m.Author.Bot || m.Author.ID == self || m.Webhook != "" {
		return msg, false
	}
	msg = envelope(m.ID, m.Chat, m.Guild, m.Author)
	msg.Time = m.Time
	msg.Mentioned = slices.ContainsFunc(m.Mentions, func(u discordgo.User) bool { return u.ID == self })
	msg.Text = strings.TrimSpace(strings.NewReplacer("<@"+self+">", "", "<@!"+self+">", "").Replace(m.Content))
	if m.ReplyTo != nil {
		msg.Quote = m.ReplyTo.Content
		msg.Mentioned = msg.Mentioned || m.ReplyTo.Author.ID == self
	}
	for _, f := range m.Forwarded {
		if f.Message.Content != "" || len(f.Message.Attachments) > 0 { // Otherwise it is a kind that cannot be read.
			msg.Text = strings.TrimSpace(msg.Text + "\n" + bus.Forwarded + f.Message.Content)
		}
	}
	for _, a := range m.files() {
		ref, _ := json.Marshal(fileRef{a.URL, m.Chat, m.ID, a.ID}) // strings always encode
		msg.Attachments = append(msg.Attachments, bus.Attachment{
			Ref: string(ref), Name: a.Filename, Size: int64(a.Size), Voice: m.Flags&discordgo.MessageFlagsIsVoiceMessage != 0,
		})
	}
	if msg.Text == "" && len(msg.Attachments) == 0 {
		msg.Text = m.Content // a bare mention still wants an answer
	}
	return msg, true
}

func (m *message) files() []discordgo.MessageAttachment {
	all := slices.Clone(m.Attachments)
	for _, f := range m.Forwarded {
		all = append(all, f.Message.Attachments...)
	}
	return all
}
