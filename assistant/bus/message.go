package bus

import (
	"time"

	"github.com/nanoagent/nanoagent"
)

// An Address names a chat.
type Address struct {
	Channel string `json:"channel"`
	Chat    string `json:"chat"`
}

// String returns "channel:chat", which is the id of the chat's session.
func (a Address) String() string { return a.Channel + ":" + a.Chat }

// A Chat is an address, and whose memory and workspace serve it.
type Chat struct {
	// Owner is "" for the person who runs the assistant. Every other person or
	// group has a name of their own, which may hold any character.
	Owner string `json:"owner"`
	Address
}

// Key returns the key of the chat's session.
func (c Chat) Key() nanoagent.Key { return nanoagent.Key{Owner: c.Owner, ID: c.String()} }

// A Sender is a person on a platform.
type Sender struct {
	ID   string `json:"id"`             // stable, and given by the platform: allow-lists match only this
	Name string `json:"name,omitempty"` // a user name, for logs and to tell speakers in a group apart
}

// Forwarded marks another's words, so that they pass for no command or approval.
const Forwarded = "[Forwarded] "

// An Inbound is a person's message, or their press of a [Button].
// Channels leave out what bots write, their own included. With no text and no
// attachment it stands for a kind that cannot be read, and the person is told so.
type Inbound struct {
	// ID is unique within Chat, for ever, and the same on a redelivery.
	// Empty means that the platform never repeats itself.
	ID string `json:"id,omitempty"`

	// Chat is all that Send needs to answer in the same place, thread included.
	Chat   string `json:"chat"`
	Sender Sender `json:"sender"`

	// Time is when it was written, by the platform's clock; zero if unknown. It
	// keeps a "yes" that was held up from answering a later question.
	Time time.Time `json:"time,omitzero"`

	// Group is empty in a private chat. Otherwise it is a stable id for those who
	// can read the message. Chats of one Group share a memory and a workspace, so
	// give threads their parent's id only if the same people can read them.
	Group string `json:"group,omitempty"`

	// Mentioned means that a group message is meant for the bot: a mention, a
	// reply to it, a command that names it, or a press of its button.
	Mentioned bool `json:"mentioned,omitempty"`

	// Text is the text or caption, without the bot's mention: "/new@bot" is "/new".
	// For a press it is the [Button.Data]. Forwarded words begin with [Forwarded].
	Text string `json:"text,omitempty"`

	// Quote is the text of the message that this one replies to.
	Quote string `json:"quote,omitempty"`

	// Attachments need a channel that is a [Downloader]. An album is one Inbound.
	Attachments []Attachment `json:"attachments,omitempty"`
}

// An Attachment announces a file without fetching it.
type Attachment struct {
	// Ref is whatever [Downloader.Download] needs, as valid UTF-8. It is stored
	// with the message, and never logged or shown. Keep the bot's token out of it.
	Ref string `json:"ref"`

	Name string `json:"name,omitempty"` // as the sender gave it; the host makes it safe
	Size int64  `json:"size,omitempty"` // 0 if unknown

	// Voice marks speech. The host transcribes it, unless the platform has given
	// a Transcript. Name's extension should tell the format, as in "voice.ogg".
	Voice      bool   `json:"voice,omitempty"`
	Transcript string `json:"transcript,omitempty"`
}

// An Outbound is exactly one message on the platform: either Text or a File.
type Outbound struct {
	// ID is 24 hex digits, unique to this message and the same on every retry,
	// after a restart too. Pass it on as the platform's nonce, if it has one.
	ID   string
	Chat string

	// Text is Markdown, not blank, and within [Info.MaxText]. A split never leaves
	// a code block open, but other marks may be unbalanced, above all while a reply
	// streams. It comes from a model: it must ping nobody, and stay text.
	Text string

	// Buttons go under Text, which also says what to reply instead. There are at
	// most 11, and the last declines what Text asks.
	Buttons []Button

	File *File
}

// A Button, when pressed, comes back as an [Inbound] from whoever pressed it,
// with Data as its Text and an ID of the press's own.
type Button struct {
	Label string `json:"label"`
	Data  string `json:"data"` // 1 to 64 bytes of ASCII
}

// A File is a file to send, not empty and within [Info.MaxFile].
type File struct {
	Name      string // a base name
	MediaType string // from the content, such as "image/png"
	Data      []byte
}
