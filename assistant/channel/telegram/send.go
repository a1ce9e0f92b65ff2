package telegram

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"
	"golang.org/x/time/rate"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

const maxPhoto = 10_000_000

type target struct {
	chat  int64
	topic int
}

// Send implements [bus.Channel].
func (c *Channel) Send(ctx context.Context, msg bus.Outbound) (id string, err error) {
	err = c.call(msg.Chat, func(to target) error {
		if err := c.pace.wait(ctx, to.chat); err != nil {
			return err
		}
		sent, err := c.post(ctx, to, msg)
		if err == nil {
			id = strconv.Itoa(sent.ID)
		} else if taken(err) {
			return nil
		}
		return err
	})
	return id, err
}

func (c *Channel) post(ctx context.Context, to target, msg bus.Outbound) (*models.Message, error) {
	if msg.File != nil {
		return c.upload(ctx, to, msg.File)
	}
	return formatted(msg.Text, func(text string, mode models.ParseMode) (*models.Message, error) {
		return c.bot.SendMessage(ctx, &bot.SendMessageParams{
			ChatID: to.chat, MessageThreadID: to.topic, Text: text, ParseMode: mode,
			LinkPreviewOptions: noPreview(), ReplyMarkup: keyboard(msg.Buttons),
		})
	})
}

// Edit implements [bus.Editor].
func (c *Channel) Edit(ctx context.Context, chat, id, markdown string) error {
	number, err := strconv.Atoi(id)
	if err != nil {
		return bus.Permanent(err)
	}
	return c.call(chat, func(to target) error {
		if err := c.pace.wait(ctx, to.chat); err != nil {
			return err
		}
		_, err := formatted(markdown, func(text string, mode models.ParseMode) (*models.Message, error) {
			return c.bot.EditMessageText(ctx, &bot.EditMessageTextParams{
				ChatID: to.chat, MessageID: number, Text: text, ParseMode: mode, LinkPreviewOptions: noPreview(),
			})
		})
		if unchanged(err) || taken(err) {
			return nil
		}
		return err
	})
}

// Typing implements [bus.Typer]. The sign ends by itself.
func (c *Channel) Typing(ctx context.Context, chat string, on bool) error {
	if !on {
		return nil
	}
	return c.call(chat, func(to target) error {
		_, err := c.bot.SendChatAction(ctx, &bot.SendChatActionParams{ChatID: to.chat, MessageThreadID: to.topic, Action: models.ChatActionTyping})
		return err
	})
}

// call runs f for a chat, and again if that has become a supergroup.
func (c *Channel) call(chat string, f func(target) error) error {
	var to target
	id, topic, inTopic := strings.Cut(chat, topicMark)
	var err error
	if to.chat, err = strconv.ParseInt(id, 10, 64); err == nil && inTopic {
		to.topic, err = strconv.Atoi(topic)
	}
	if err != nil {
		return bus.Permanent(fmt.Errorf("%q is not a Telegram chat", chat))
	}
	if now, ok := c.moved.Load(id); ok {
		to.chat = now.(int64)
	}
	err = f(to)
	if e, ok := errors.AsType[*bot.MigrateError](err); ok {
		to.chat = int64(e.MigrateToChatID)
		c.moved.Store(id, to.chat)
		err = f(to)
	}
	return c.explain(err)
}

// formatted sends Markdown as HTML, or as it is if that cannot be done.
func formatted(markdown string, send func(string, models.ParseMode) (*models.Message, error)) (*models.Message, error) {
	if html, ok := render(markdown); ok {
		sent, err := send(html, models.ParseModeHTML)
		if !errors.Is(err, bot.ErrorBadRequest) || unchanged(err) {
			return sent, err
		}
	}
	return send(plain(markdown), "")
}

// taken reports that Telegram took a message, and only its copy in the reply is of a
// shape that the library refuses. Each retry would show the message again.
func taken(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "error decode response result")
}

func unchanged(err error) bool {
	return errors.Is(err, bot.ErrorBadRequest) && strings.Contains(err.Error(), "message is not modified")
}

// noPreview keeps Telegram from fetching an address, into which a misled model could have put secrets.
func noPreview() *models.LinkPreviewOptions {
	return &models.LinkPreviewOptions{IsDisabled: bot.True()}
}

func keyboard(buttons []bus.Button) models.ReplyMarkup {
	if len(buttons) == 0 {
		return nil
	}
	var all []models.InlineKeyboardButton
	for _, b := range buttons {
		all = append(all, models.InlineKeyboardButton{Text: b.Label, CallbackData: b.Data})
	}
	// With more than two in a row, a phone cuts their labels short.
	return &models.InlineKeyboardMarkup{InlineKeyboard: slices.Collect(slices.Chunk(all, 2))}
}

// upload sends a photo or speech as such if Telegram takes it, and all else as a document.
func (c *Channel) upload(ctx context.Context, to target, f *bus.File) (sent *models.Message, err error) {
	content := func() models.InputFile {
		return &models.InputFileUpload{Filename: link.FileName(f.Name), Data: bytes.NewReader(f.Data)}
	}
	switch {
	case (f.MediaType == "image/jpeg" || f.MediaType == "image/png") && len(f.Data) <= maxPhoto:
		sent, err = c.bot.SendPhoto(ctx, &bot.SendPhotoParams{ChatID: to.chat, MessageThreadID: to.topic, Photo: content()})
	case f.MediaType == "application/ogg":
		sent, err = c.bot.SendVoice(ctx, &bot.SendVoiceParams{ChatID: to.chat, MessageThreadID: to.topic, Voice: content()})
	default:
		err = bot.ErrorBadRequest
	}
	if !errors.Is(err, bot.ErrorBadRequest) {
		return sent, err
	}
	return c.bot.SendDocument(ctx, &bot.SendDocumentParams{ChatID: to.chat, MessageThreadID: to.topic, Document: content()})
}

// A pacer keeps to about 1 message a second in a chat, 20 a minute in a group, and 30 a second in all.
type pacer struct {
	all *rate.Limiter

	mu    sync.Mutex
	chats map[int64]*rate.Limiter
	swept time.Time
}

func newPacer() *pacer { return &pacer{all: rate.NewLimiter(25, 5), chats: map[int64]*rate.Limiter{}} }

func (p *pacer) wait(ctx context.Context, chat int64) error {
	if err := p.of(chat).Wait(ctx); err != nil {
		return err
	}
	return p.all.Wait(ctx)
}

func (p *pacer) of(chat int64) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.swept) > time.Minute {
		maps.DeleteFunc(p.chats, func(_ int64, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
		p.swept = time.Now()
	}
	switch {
	case p.chats[chat] != nil:
	case chat < 0: // a group
		p.chats[chat] = rate.NewLimiter(17.0/60, 3)
	default:
		p.chats[chat] = rate.NewLimiter(1, 5)
	}
	return p.chats[chat]
}
