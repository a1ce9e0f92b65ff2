// Package discord is a [bus.Channel] for a Discord bot.
//
// A chat is a channel's id; a thread and a direct message each have their own.
// A sender is a user id.
package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const callTimeout = 30 * time.Second

// Options configure a [Channel]. Only Token is required.
type Options struct {
	Token   string // the bot's, from the developer portal
	BaseURL string // empty means https://discord.com

	// HTTPClient may name a proxy; nil uses the environment's. The socket uses the
	// proxy, dialer and TLS settings of its Transport, if that is an *http.Transport.
	HTTPClient *http.Client
}

// A Channel is one bot.
type Channel struct {
	token, base string
	rest        *discordgo.Session // never opened: see socket
	files       *http.Client
	dialer      websocket.Dialer
}

var _ interface {
	bus.Channel
	bus.Editor
	bus.Typer
	bus.Downloader
} = (*Channel)(nil)

// New checks opts. It makes no request.
func New(opts Options) (*Channel, error) {
	token, tokenErr := link.Token(strings.TrimPrefix(opts.Token, "Bot "))
	base, baseErr := link.Base(cmp.Or(opts.BaseURL, "https://discord.com"))
	rest, err := discordgo.New("Bot " + token)
	if err = cmp.Or(tokenErr, baseErr, err); err != nil {
		return nil, fmt.Errorf("discord: %w", err)
	}
	rest.Client = link.Client(opts.HTTPClient, link.MaxReply)
	rest.LogLevel, rest.ShouldRetryOnRateLimit, rest.MaxRestRetries = -1, false, 0 // the host retries
	c := &Channel{token: token, base: base, rest: rest, files: link.Client(opts.HTTPClient, link.MaxFile)}
	if t, ok := link.Transport(opts.HTTPClient).(*http.Transport); ok {
		c.dialer = websocket.Dialer{Proxy: t.Proxy, NetDialContext: t.DialContext, TLSClientConfig: t.TLSClientConfig}
		if c.dialer.TLSClientConfig != nil {
			c.dialer.TLSClientConfig.NextProtos = nil // a socket cannot use HTTP/2
		}
	}
	return c, nil
}

// Info implements [bus.Channel].
func (c *Channel) Info() bus.Info {
	return bus.Info{Name: "discord", MaxText: maxText - 100, MaxFile: 10 << 20, Buttons: true, EditEvery: time.Second, TypingEvery: 8 * time.Second}
}

// A request is one REST call.
type request struct {
	method, path string
	bucket       string // of the rate limit; empty means the method and path
	body         *payload
	file         *discordgo.File
}

// do makes one attempt, and decodes the reply into result unless that is nil.
func (c *Channel) do(ctx context.Context, r request, result any) (err error) {
	kind, body := "application/json", []byte(nil)
	if r.file != nil {
		kind, body, err = discordgo.MultipartBodyWithJSON(r.body, []*discordgo.File{r.file})
	} else if r.body != nil {
		body, err = json.Marshal(r.body)
	}
	if err != nil {
		return err
	}
	bucket, err := c.reserve(ctx, cmp.Or(r.bucket, r.method+r.path))
	if err != nil {
		return err
	}
	reply, err := c.rest.RequestWithLockedBucket(r.method, c.base+"/api/v"+discordgo.APIVersion+r.path, kind, body, bucket, 0, discordgo.WithContext(ctx))
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(reply, result)
}

// reserve locks a bucket once it has room. The library would sleep whatever the context.
func (c *Channel) reserve(ctx context.Context, key string) (*discordgo.Bucket, error) {
	bucket := c.rest.Ratelimiter.GetBucket(key)
	for {
		bucket.Lock()
		wait := c.rest.Ratelimiter.GetWaitTime(bucket, 1)
		if wait <= 0 {
			bucket.Remaining--
			return bucket, nil
		}
		bucket.Unlock()
		if !retry.Sleep(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

// explain tells the host what to do about a failed call.
func (c *Channel) explain(err error) error {
	if e, ok := errors.AsType[*discordgo.RateLimitError](err); ok {
		err = bus.RetryAfter(e.RetryAfter, errors.New("rate limited"))
	} else if refused(err) {
		err = bus.Permanent(err)
	}
	return link.Scrub(err, c.token)
}

// refused reports whether Discord itself, and not a proxy, said no to this very request.
func refused(err error) bool {
	e, ok := errors.AsType[*discordgo.RESTError](err)
	if !ok {
		return false
	}
	switch e.Response.StatusCode {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound:
		return e.Message != nil
	}
	return e.Response.StatusCode == http.StatusRequestEntityTooLarge
}
