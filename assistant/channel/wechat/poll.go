package wechat

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	pollWait    = 35 * time.Second // unless the server names another
	maxPollWait = 5 * time.Minute
	pollMargin  = 5 * time.Second
	expiredRest = time.Hour
	cursorKey   = "cursor"
)

// A cursor is how far one login has read.
type cursor struct {
	Login  string `json:"login"`
	Buffer string `json:"buffer"`
}

// A grant is what lets the bot answer a user: the token of their latest message.
type grant struct {
	Token string `json:"token"`
	Time  int64  `json:"time"` // of the message, in milliseconds
}

func grantKey(user string) string { return "user/" + user }

// Run implements [bus.Channel]. It moves its cursor only once host has stored a batch.
// When the login expires, it waits for a new one in [Options.AccountFile].
func (c *Channel) Run(ctx context.Context, host bus.Host) error {
	c.mu.Lock()
	c.host, c.expired = host, false
	c.mu.Unlock()
	c.start.Do(func() { close(c.started) })
	for {
		c.renew()
		err := c.poll(ctx, host)
		if ctx.Err() != nil {
			return nil
		} else if !errors.Is(err, errExpired) {
			return err
		}
		host.Logger().Error("WeChat is paused", "error", err)
		c.rest(ctx)
	}
}

// renew takes up a new login, and reports whether there was one.
func (c *Channel) renew() bool {
	account, err := c.currentAccount()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || account == c.account {
		return false
	}
	c.account = account
	return true
}

// rest stops all calls until there is a new login, or the old one is worth another try.
func (c *Channel) rest(ctx context.Context) {
	pause := func(on bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.expired = on
	}
	pause(true)
	defer pause(false)
	for until := time.Now().Add(expiredRest); time.Now().Before(until) && !c.renew(); {
		if !retry.Sleep(ctx, time.Second) {
			return
		}
	}
}

type updates struct {
	Messages []json.RawMessage `json:"msgs"`
	Buffer   string            `json:"get_updates_buf"`
	Wait     int64             `json:"longpolling_timeout_ms"`
}

func (c *Channel) poll(ctx context.Context, host bus.Host) error {
	at, err := link.Load[cursor](host, cursorKey)
	if login := link.Fingerprint(c.account.Token); at.Login != login { // only Run changes the account
		at = cursor{Login: login}
	}
	for wait := pollWait; err == nil; {
		var got updates
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, wait+pollMargin)
		err = c.call(call, "getupdates", fields{"get_updates_buf": at.Buffer}, &got)
		cancel()
		if errors.Is(err, bus.ErrPermanent) { // such as a proxy's 400, which must not end the channel
			return errors.New(err.Error())
		}
		if err != nil && (call.Err() != context.DeadlineExceeded || ctx.Err() != nil) { // a time-out is normal
			return err
		}
		if got.Wait > 0 {
			wait = time.Duration(min(got.Wait, maxPollWait.Milliseconds())) * time.Millisecond
		}
		if err = c.take(ctx, host, &at, got); err == nil && len(got.Messages) == 0 {
			err = link.Breathe(ctx, began)
		}
	}
	return err
}

func (c *Channel) take(ctx context.Context, host bus.Host, at *cursor, got updates) error {
	for _, data := range got.Messages {
		var m message
		if err := json.Unmarshal(data, &m); err != nil {
			host.Logger().Error("skipped a message that cannot be read", "error", err)
		} else if err := c.receive(ctx, host, &m); err != nil {
			return err
		}
	}
	if got.Buffer == "" || got.Buffer == at.Buffer {
		return nil
	}
	at.Buffer = got.Buffer
	return link.Save(host, cursorKey, *at)
}

func (c *Channel) receive(ctx context.Context, host bus.Host, m *message) error {
	msg, ok := m.inbound()
	if !ok {
		if m.Type != fromBot {
			host.Logger().Warn("skipped a message that is empty or not from a direct chat", "id", m.ID, "type", m.Type)
		}
		return nil
	}
	for _, it := range m.Items {
		if it.Text == nil && len(it.attachments()) == 0 {
			host.Logger().Warn("a message has an item of a kind that is not read", "id", m.ID, "type", it.Type)
		}
	}
	if !host.Allowed(msg.Sender) { // Nothing is kept for a stranger.
		return host.Receive(ctx, msg)
	}
	restoreQuote(host, m, &msg)
	c.remember(host, m.From, summarize(m.ID, m.Items))
	if m.Context != "" { // first, since Receive sets held replies going
		if err := c.keepGrant(host, m.From, grant{m.Context, m.Time}); err != nil {
			return err
		}
	}
	return host.Receive(ctx, msg)
}

func (c *Channel) keepGrant(host bus.Host, user string, g grant) error {
	old, err := link.Load[grant](host, grantKey(user))
	if err != nil || old == g || old.Time > g.Time { // a redelivery
		return err
	}
	c.mu.Lock()
	delete(c.sent, user)
	c.mu.Unlock()
	return link.Save(host, grantKey(user), g)
}
