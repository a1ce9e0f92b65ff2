package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"strconv"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	pollWait    = 30 * time.Second
	callTimeout = 15 * time.Second
	fullBatch   = 100
	albumWait   = 600 * time.Millisecond
	albumParts  = 10

	// After an idle week ids restart at random, and an old offset would confirm new
	// updates unseen. Without one, Telegram sends all that are unconfirmed.
	offsetLife = time.Hour
)

// A poller is one call of Run. The library's own would confirm updates as it queues them.
type poller struct {
	*Channel
	host bus.Host
	self *models.User

	offset  int64
	movedAt time.Time
}

// Run implements [bus.Channel]. It confirms an update only once host has stored it.
func (c *Channel) Run(ctx context.Context, host bus.Host) error {
	err := (&poller{Channel: c, host: host}).run(ctx)
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, bot.ErrorUnauthorized), errors.Is(err, bot.ErrorNotFound):
		return c.scrub(bus.Permanent(fmt.Errorf("check the bot's token, which Telegram refused: %w", err)))
	case bot.IsTooManyRequestsError(err):
		return c.explain(err)
	}
	return c.scrub(err)
}

func (p *poller) run(ctx context.Context) (err error) {
	hello, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if p.self, err = p.bot.GetMe(hello); err != nil {
		return err
	}
	p.host.Logger().Info("connected", "bot", p.self.Username)
	for err == nil {
		err = p.step(ctx)
	}
	return err
}

func (p *poller) step(ctx context.Context) error {
	began := time.Now()
	batch, err := p.poll(ctx, pollWait)
	if err == nil {
		batch, err = p.awaitAlbums(ctx, batch)
	}
	if err != nil {
		return err
	}
	if len(batch) == 0 {
		return link.Breathe(ctx, began)
	}
	for _, parts := range gather(batch) {
		if err := p.handle(ctx, parts); err != nil {
			return err
		}
	}
	// The wall clock, which goes on while the machine sleeps.
	p.offset, p.movedAt = batch[len(batch)-1].ID+1, time.Now().Round(0)
	return nil
}

// awaitAlbums asks for the same updates again until no album grows, since none has an end mark.
func (p *poller) awaitAlbums(ctx context.Context, batch []update) (_ []update, err error) {
	for round, before := 0, 0; round < albumParts && len(batch) < fullBatch; round++ {
		parts := 0
		for _, u := range batch {
			if u.album() != "" && p.host.Allowed(sender(u.Message.From)) {
				parts++
			}
		}
		if parts == before {
			break
		}
		if before = parts; !retry.Sleep(ctx, albumWait) {
			return nil, ctx.Err()
		}
		if batch, err = p.poll(ctx, 0); err != nil {
			return nil, err
		}
	}
	if len(batch) >= fullBatch { // its last album may go on in the next
		last := batch[len(batch)-1].album()
		for last != "" && len(batch) > 1 && batch[len(batch)-1].album() == last {
			batch = batch[:len(batch)-1]
		}
	}
	return batch, nil
}

// gather puts an album's updates together, where its first one stood.
func gather(batch []update) (groups [][]update) {
	at := map[string]int{}
	for _, u := range batch {
		if i, ok := at[u.album()]; ok && u.album() != "" {
			groups[i] = append(groups[i], u)
			continue
		}
		at[u.album()] = len(groups)
		groups = append(groups, []update{u})
	}
	return groups
}

func (p *poller) handle(ctx context.Context, parts []update) error {
	if press := parts[0].Press; press != nil {
		return p.press(ctx, press)
	}
	if msg, ok := inbound(p.self, parts); ok {
		return p.host.Receive(ctx, msg)
	}
	fields := cmp.Or(parts[0].Message, &message{}).fields
	p.host.Logger().Info("skipped an update that is not a person's message to this bot", "update", parts[0].ID, "fields", fields)
	return nil
}

func (p *poller) press(ctx context.Context, q *press) error {
	if q.Message != nil {
		msg := bus.Inbound{ID: "press:" + q.ID, Sender: sender(q.From), Text: q.Data, Mentioned: true}
		msg.Chat, msg.Group = q.Message.place()
		if err := p.host.Receive(ctx, msg); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout/3)
	defer cancel()
	if _, err := p.bot.AnswerCallbackQuery(ctx, &bot.AnswerCallbackQueryParams{CallbackQueryID: q.ID}); err != nil {
		p.host.Logger().Debug("cannot answer a button press", "error", p.scrub(err))
	}
	return nil
}

// poll decodes each update apart, so that one of a new shape cannot block the rest.
func (p *poller) poll(ctx context.Context, wait time.Duration) ([]update, error) {
	raw, err := p.getUpdates(ctx, wait)
	batch := make([]update, len(raw))
	for i, data := range raw {
		if err := json.Unmarshal(data, &batch[i]); err != nil {
			p.host.Logger().Error("skipped an update that cannot be read", "update", batch[i].ID, "error", err)
			batch[i] = update{ID: batch[i].ID}
		}
	}
	return batch, err
}

func (p *poller) getUpdates(ctx context.Context, wait time.Duration) ([]json.RawMessage, error) {
	if time.Since(p.movedAt) > offsetLife {
		p.offset = 0
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	err := errors.Join(
		form.WriteField("offset", strconv.FormatInt(p.offset, 10)),
		form.WriteField("timeout", strconv.Itoa(int(wait.Seconds()))),
		form.WriteField("allowed_updates", `["message","callback_query"]`),
		form.Close())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait+callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.base+"/bot"+p.token+"/getUpdates", &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", form.FormDataContentType())
	resp, err := p.api.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return readUpdates(resp)
}

func readUpdates(resp *http.Response) ([]json.RawMessage, error) {
	var reply struct {
		OK          bool              `json:"ok"`
		Result      []json.RawMessage `json:"result"`
		Code        int               `json:"error_code"`
		Description string            `json:"description"`
		Parameters  struct {
			RetryAfter int `json:"retry_after"`
		} `json:"parameters"`
	}
	switch err := json.NewDecoder(resp.Body).Decode(&reply); {
	case err != nil:
		return nil, fmt.Errorf("reading updates (HTTP %d): %w", resp.StatusCode, err)
	case reply.OK:
		return reply.Result, nil
	case reply.Code == http.StatusUnauthorized:
		return nil, bot.ErrorUnauthorized
	case reply.Code == http.StatusTooManyRequests:
		return nil, &bot.TooManyRequestsError{Message: reply.Description, RetryAfter: reply.Parameters.RetryAfter}
	case reply.Code == http.StatusConflict:
		return nil, fmt.Errorf("another program polls this bot, or it has a webhook: %s", reply.Description)
	}
	return nil, fmt.Errorf("getting updates: %d %s", reply.Code, reply.Description)
}
