package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	day         = 24 * time.Hour
	maxSessions = 450 // a day. Any 24 hours span two such days, and at 1,000 Discord resets the token.
	maxChats    = 200 // in which a gap is looked for
	pageSize    = 100
	maxPages    = 20 // of one chat's gap
)

// state is what outlasts a restart.
type state struct {
	Self    string            `json:"self"` // the bot's user id
	Session session           `json:"session"`
	Gap     bool              `json:"gap"` // a new session has begun, and Chats are yet to be caught up with
	Chats   map[string]cursor `json:"chats"`

	Day      time.Time `json:"day"`
	Sessions int       `json:"sessions"` // begun since Day
}

type session struct {
	ID       string `json:"id"`
	URL      string `json:"url"`
	Sequence int64  `json:"sequence"` // of the last event that was dealt with
}

// A cursor is the last message dealt with in a chat where someone allowed has written.
type cursor struct {
	Message string `json:"message"`
	Guild   string `json:"guild,omitempty"` // which fetched messages do not name
}

// A listener is one call of Run.
type listener struct {
	*Channel
	host bus.Host
	state
	key   string
	saved time.Time

	botOfRole map[string]string // by role id; empty for a role that is no bot's own
}

// Run implements [bus.Channel]. It resumes the last session from the last stored
// message. If Discord has ended that session, it fetches what known chats said since.
func (c *Channel) Run(ctx context.Context, host bus.Host) (err error) {
	account, _, _ := strings.Cut(c.token, ".") // this part outlasts a reset of the token
	l := &listener{Channel: c, host: host, key: "state/" + link.Fingerprint(account), botOfRole: map[string]string{}}
	if l.state, err = link.Load[state](host, l.key); err != nil {
		return err
	}
	if l.Chats == nil {
		l.Chats = map[string]cursor{}
	}
	if err = l.listen(ctx); errors.Is(err, errSessionOver) {
		l.Session = session{}
	}
	if saveErr := l.save(); ctx.Err() != nil || saveErr != nil {
		return saveErr
	}
	return link.Scrub(err, c.token)
}

func (l *listener) save() error {
	l.saved = time.Now()
	return link.Save(l.host, l.key, l.state)
}

func (l *listener) listen(ctx context.Context) error {
	s, err := l.connect(ctx)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	alive, end := context.WithCancelCause(ctx)
	defer end(nil)
	workers.Go(func() {
		<-alive.Done()
		s.close()
	})
	if err := l.introduce(s); err != nil {
		return err
	}
	events := make(chan *discordgo.Event, 256) // so that heartbeats are answered while the disk is slow
	workers.Go(func() { end(s.beat(alive)) })
	workers.Go(func() {
		end(s.read(alive, events))
		close(events)
	})
	for e := range events {
		if err := l.dispatch(ctx, e); err != nil {
			return err
		}
	}
	return context.Cause(alive)
}

func (l *listener) connect(ctx context.Context) (*socket, error) {
	if time.Since(l.Day) >= day {
		l.Day, l.Sessions = time.Now(), 0
	}
	if l.Session.ID == "" && l.Sessions >= maxSessions {
		return nil, bus.RetryAfter(time.Until(l.Day.Add(day)), errors.New("too many new sessions today: more could make Discord reset the token"))
	}
	if l.Session.URL != "" {
		if s, err := l.dial(ctx, l.Session.URL); err == nil {
			return s, nil
		}
	}
	var gateway struct {
		URL string `json:"url"`
	}
	if err := l.get(ctx, "/gateway", &gateway); err != nil {
		return nil, err
	}
	return l.dial(ctx, gateway.URL)
}

func (l *listener) introduce(s *socket) error {
	if l.Session.ID != "" {
		return s.resume(l.rest.Token, l.Session)
	}
	l.Sessions++
	if err := l.save(); err != nil {
		return err
	}
	return s.identify(l.rest.Token)
}

// get reads from the API, and waits out a rate limit.
func (l *listener) get(ctx context.Context, path string, result any) error {
	bucket, _, _ := strings.Cut(path, "?")
	for {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := l.do(call, request{method: http.MethodGet, path: path, bucket: bucket}, result)
		cancel()
		limit, ok := errors.AsType[*discordgo.RateLimitError](err)
		if !ok {
			return err
		}
		if !retry.Sleep(ctx, max(limit.RetryAfter, time.Second)) {
			return ctx.Err()
		}
	}
}

// dispatch deals with an event, and only then moves the sequence past it.
func (l *listener) dispatch(ctx context.Context, e *discordgo.Event) (err error) {
	var ready struct {
		User      discordgo.User `json:"user"`
		SessionID string         `json:"session_id"`
		ResumeURL string         `json:"resume_gateway_url"`
	}
	if e.Type == "READY" && l.decode(e.RawData, &ready) {
		l.Self, l.Gap, l.saved = ready.User.ID, true, time.Time{}
		l.Session = session{ready.SessionID, ready.ResumeURL, e.Sequence}
		l.host.Logger().Info("connected", "bot", ready.User.Username)
	}
	if err := l.closeGap(ctx); err != nil {
		return err
	}
	var m message
	var p press
	var guild struct {
		Roles []role `json:"roles"`
	}
	switch {
	case e.Type == "GUILD_CREATE" && l.decode(e.RawData, &guild):
		l.learnRoles(guild.Roles)
	case e.Type == "MESSAGE_CREATE" && l.decode(e.RawData, &m):
		err = l.receive(ctx, &m)
	case e.Type == "INTERACTION_CREATE" && l.decode(e.RawData, &p):
		err = l.press(ctx, &p)
	}
	if err != nil {
		return err
	}
	// What a crash leaves unsaved comes again, and the host drops the repeats.
	if l.Session.Sequence = max(l.Session.Sequence, e.Sequence); time.Since(l.saved) > time.Minute {
		return l.save()
	}
	return nil
}

func (l *listener) decode(data []byte, into any) bool {
	err := json.Unmarshal(data, into)
	if err != nil {
		l.host.Logger().Error("skipped an event that cannot be read", "error", err)
	}
	return err == nil
}

func (l *listener) receive(ctx context.Context, m *message) error {
	if err := l.resolveRoleMentions(ctx, m); err != nil {
		return err
	}
	msg, ok := m.inbound(l.Self)
	if ok {
		if err := l.host.Receive(ctx, msg); err != nil {
			return err
		}
	} else if !m.Author.Bot && l.host.Allowed(sender(m.Author)) {
		l.host.Logger().Warn("skipped a kind of message that is not read", "chat", m.Chat, "id", m.ID, "type", int(m.Type))
	}
	at, known := l.Chats[m.Chat]
	allowed := ok && l.host.Allowed(msg.Sender)
	if !known && !allowed || compareIDs(m.ID, at.Message) <= 0 {
		return nil
	}
	l.Chats[m.Chat] = cursor{m.ID, m.Guild}
	if len(l.Chats) > maxChats {
		delete(l.Chats, slices.MinFunc(slices.Collect(maps.Keys(l.Chats)), func(a, b string) int {
			return compareIDs(l.Chats[a].Message, l.Chats[b].Message)
		}))
	}
	if allowed {
		l.saved = time.Time{} // save at once: the host remembers repeats for only so long
	}
	return nil
}

func (l *listener) press(ctx context.Context, p *press) error {
	if p.Type != discordgo.InteractionMessageComponent {
		l.host.Logger().Warn("skipped an interaction that is not a button press", "chat", p.Chat, "type", int(p.Type))
		return nil
	}
	if err := l.host.Receive(ctx, p.inbound()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // after which it is too late
	defer cancel()
	err := l.do(ctx, request{
		method: http.MethodPost, path: "/interactions/" + url.PathEscape(p.ID) + "/" + url.PathEscape(p.Token) + "/callback",
		bucket: "presses", body: &payload{Type: discordgo.InteractionResponseDeferredMessageUpdate},
	}, nil)
	if err != nil {
		l.host.Logger().Debug("cannot acknowledge a button press", "error", link.Scrub(err, l.token, p.Token))
	}
	return nil
}

// closeGap fetches what was said between two sessions, since a new one replays nothing.
func (l *listener) closeGap(ctx context.Context) error {
	if !l.Gap {
		return nil
	}
	for chat := range l.Chats {
		if err := l.catchUp(ctx, chat); refused(err) {
			l.host.Logger().Warn("cannot read what a chat said while the bot was away", "chat", chat, "error", l.explain(err))
			delete(l.Chats, chat)
		} else if err != nil {
			return err
		}
	}
	l.Gap = false
	return nil
}

func (l *listener) catchUp(ctx context.Context, chat string) error {
	for range maxPages {
		at := l.Chats[chat]
		var raw []json.RawMessage // decoded apart, so that one of a new shape cannot block the channel
		if err := l.get(ctx, messagesOf(chat)+"?limit=100&after="+url.QueryEscape(at.Message), &raw); err != nil {
			return err
		}
		var page []message
		for _, data := range raw {
			if m := (message{}); l.decode(data, &m) {
				page = append(page, m)
			}
		}
		slices.SortFunc(page, func(a, b message) int { return compareIDs(a.ID, b.ID) })
		for _, m := range page {
			m.Chat, m.Guild = chat, at.Guild
			if err := l.receive(ctx, &m); err != nil {
				return err
			}
		}
		if len(raw) < pageSize {
			return nil
		}
	}
	l.host.Logger().Warn("a chat said too much while the bot was away, and the rest is not read", "chat", chat, "read", maxPages*pageSize)
	return nil
}

// compareIDs orders Discord's decimal ids, which grow with time.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
