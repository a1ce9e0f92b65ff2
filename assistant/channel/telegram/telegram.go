// Package telegram is a [bus.Channel] for a Telegram bot. It polls, so it needs no
// public address.
//
// A chat is Telegram's chat id, or "id:topic:N" in a topic. A sender is a user id.
package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-telegram/bot"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

// Options configure a [Channel]. Only Token is required.
type Options struct {
	Token   string // from @BotFather
	BaseURL string // of the Bot API; empty means https://api.telegram.org

	// HTTPClient may name a proxy; nil uses the environment's. A Timeout under a
	// minute would cut polls and uploads short.
	HTTPClient *http.Client
}

// A Channel is one bot.
type Channel struct {
	token, base string
	api, files  *http.Client
	bot         *bot.Bot
	pace        *pacer
	moved       sync.Map // a group's id: that of the supergroup it became
}

var _ interface {
	bus.Channel
	bus.Editor
	bus.Typer
	bus.Downloader
} = (*Channel)(nil)

// New checks opts. It makes no request.
func New(opts Options) (*Channel, error) {
	token, tokenErr := link.Token(opts.Token)
	if strings.ContainsAny(token, "/?#%") {
		tokenErr = errors.New("the token should look like 123456:ABC-DEF")
	}
	base, err := link.Base(cmp.Or(opts.BaseURL, "https://api.telegram.org"))
	if err = cmp.Or(tokenErr, err); err != nil {
		return nil, fmt.Errorf("telegram: %w", err)
	}
	c := &Channel{
		token: token, base: base, pace: newPacer(),
		api: link.Client(opts.HTTPClient, link.MaxReply), files: link.Client(opts.HTTPClient, link.MaxFile),
	}
	c.bot, err = bot.New(token, bot.WithSkipGetMe(), bot.WithServerURL(base),
		bot.WithHTTPClient(pollWait, doer{c.api}), bot.WithErrorsHandler(func(error) {}))
	if err != nil {
		return nil, c.scrub(err)
	}
	return c, nil
}

// A doer reports the one refusal that comes without the API's JSON.
type doer struct{ client *http.Client }

func (d doer) Do(req *http.Request) (*http.Response, error) {
	resp, err := d.client.Do(req)
	if err == nil && resp.StatusCode == http.StatusRequestEntityTooLarge {
		resp.Body.Close()
		return nil, link.Refusal(resp)
	}
	return resp, err
}

// Info implements [bus.Channel].
func (c *Channel) Info() bus.Info {
	return bus.Info{Name: "telegram", MaxText: maxText - 196, MaxFile: 50_000_000, Buttons: true, EditEvery: time.Second, TypingEvery: 4 * time.Second}
}

// Download implements [bus.Downloader]. Telegram gives a bot no file over 20 MB.
func (c *Channel) Download(ctx context.Context, ref string) (io.ReadCloser, error) {
	file, err := c.bot.GetFile(ctx, &bot.GetFileParams{FileID: ref})
	if err != nil {
		return nil, c.explain(err)
	}
	body, err := link.Get(ctx, c.files, c.bot.FileDownloadLink(file))
	return body, c.scrub(err)
}

// explain tells the host what to do about a failed call.
func (c *Channel) explain(err error) error {
	if e, ok := errors.AsType[*bot.TooManyRequestsError](err); ok {
		err = bus.RetryAfter(time.Duration(max(e.RetryAfter, 1))*time.Second, err)
	} else if errors.Is(err, bot.ErrorBadRequest) || errors.Is(err, bot.ErrorForbidden) {
		err = bus.Permanent(err)
	}
	return c.scrub(err)
}

func (c *Channel) scrub(err error) error {
	_, secret, _ := strings.Cut(c.token, ":")
	return link.Scrub(err, c.token, secret)
}
