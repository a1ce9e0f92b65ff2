package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/bwmarrin/discordgo"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

// A payload is the body of a request. The library's has no nonce.
type payload struct {
	Type discordgo.InteractionResponseType `json:"type,omitempty"`

	Content      string                            `json:"content,omitempty"`
	Components   []discordgo.ActionsRow            `json:"components,omitempty"`
	Mentions     *discordgo.MessageAllowedMentions `json:"allowed_mentions,omitempty"`
	Flags        discordgo.MessageFlags            `json:"flags,omitempty"`
	Nonce        string                            `json:"nonce,omitempty"`
	EnforceNonce bool                              `json:"enforce_nonce,omitempty"`
}

// quiet returns a message that pings nobody. It has no link previews either: they
// would fetch an address into which a misled model could have put secrets.
func quiet(markdown string) *payload {
	return &payload{
		Content:  render(markdown),
		Mentions: &discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}},
		Flags:    discordgo.MessageFlagsSuppressEmbeds,
	}
}

func messagesOf(chat string) string { return "/channels/" + url.PathEscape(chat) + "/messages" }

// Send implements [bus.Channel]. Discord drops a repeat of msg.ID for a few minutes.
func (c *Channel) Send(ctx context.Context, msg bus.Outbound) (string, error) {
	r := request{method: http.MethodPost, path: messagesOf(msg.Chat), body: quiet(msg.Text)}
	r.body.Nonce, r.body.EnforceNonce = msg.ID, msg.ID != ""
	for buttons := range slices.Chunk(msg.Buttons, 5) { // Discord refuses a longer row.
		var row discordgo.ActionsRow
		for _, b := range buttons {
			row.Components = append(row.Components, discordgo.Button{Label: b.Label, CustomID: b.Data, Style: discordgo.SecondaryButton})
		}
		r.body.Components = append(r.body.Components, row)
	}
	if f := msg.File; f != nil {
		r.file = &discordgo.File{Name: link.FileName(f.Name), ContentType: f.MediaType, Reader: bytes.NewReader(f.Data)}
	}
	var sent struct{ ID string }
	err := c.do(ctx, r, &sent)
	return sent.ID, c.explain(err)
}

// Edit implements [bus.Editor].
func (c *Channel) Edit(ctx context.Context, chat, id, markdown string) error {
	r := request{method: http.MethodPatch, path: messagesOf(chat) + "/" + url.PathEscape(id), bucket: "edit " + chat, body: quiet(markdown)}
	return c.explain(c.do(ctx, r, nil))
}

// Typing implements [bus.Typer]. The sign ends by itself.
func (c *Channel) Typing(ctx context.Context, chat string, on bool) error {
	if !on {
		return nil
	}
	return c.explain(c.do(ctx, request{method: http.MethodPost, path: "/channels/" + url.PathEscape(chat) + "/typing"}, nil))
}

// A fileRef finds an attachment, even after its address has expired.
type fileRef struct {
	URL     string `json:"url"`
	Chat    string `json:"chat"`
	Message string `json:"message"`
	ID      string `json:"id"`
}

// Download implements [bus.Downloader].
func (c *Channel) Download(ctx context.Context, ref string) (io.ReadCloser, error) {
	var f fileRef
	if err := json.Unmarshal([]byte(ref), &f); err != nil {
		return nil, bus.Permanent(err)
	}
	body, err := c.fetch(ctx, f.URL)
	if !errors.Is(err, bus.ErrPermanent) {
		return body, err
	}
	var fresh message
	r := request{method: http.MethodGet, path: messagesOf(f.Chat) + "/" + url.PathEscape(f.Message), bucket: "read " + f.Chat}
	if err := c.do(ctx, r, &fresh); err != nil {
		return nil, c.explain(err)
	}
	for _, a := range fresh.files() {
		if a.ID == f.ID {
			return c.fetch(ctx, a.URL)
		}
	}
	return nil, err
}

func (c *Channel) fetch(ctx context.Context, address string) (io.ReadCloser, error) {
	if !link.Trusted(address, c.base, "discordapp.com", "discordapp.net", "discord.com") {
		return nil, bus.Permanent(errors.New("the attachment is not on Discord's servers"))
	}
	body, err := link.Get(ctx, c.files, address)
	return body, link.Scrub(err)
}
