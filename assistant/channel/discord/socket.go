package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/retry"
)

// The gateway's operations.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11
)

const intents = discordgo.IntentGuilds | discordgo.IntentGuildMessages | discordgo.IntentDirectMessages | discordgo.IntentMessageContent

var (
	errSessionOver = errors.New("the session cannot be resumed")
	errReconnect   = errors.New("asked by Discord to reconnect")
)

// A socket is one connection to Discord's gateway. The library's own moves its
// sequence before a message is stored, cannot resume where Discord says to or after
// a restart, hides close codes, and deadlocks if told to reconnect while it opens.
type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex
	every   time.Duration // between heartbeats
	last    atomic.Int64  // the sequence number last read, which may not be stored yet
	heard   atomic.Bool   // since the last heartbeat
}

// dial connects and reads the greeting.
func (c *Channel) dial(ctx context.Context, address string) (*socket, error) {
	if !link.Trusted(address, c.base, "discord.gg", "discord.com") {
		return nil, errors.New("the gateway's address is not Discord's, so it is not given the token")
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	dialer, connect := c.dialer, c.dialer.NetDialContext
	if connect == nil {
		connect = new(net.Dialer).DialContext
	}
	keep := func() bool { return true }
	dialer.NetDialContext = func(dialing context.Context, network, addr string) (net.Conn, error) {
		conn, err := connect(dialing, network, addr)
		if err == nil { // neither the handshake nor a read heeds a context
			keep = context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	address, _, _ = strings.Cut(address, "?")
	conn, resp, err := dialer.DialContext(ctx, strings.TrimRight(address, "/")+"/?v="+discordgo.APIVersion+"&encoding=json", http.Header{"User-Agent": {c.rest.UserAgent}})
	if err != nil {
		return nil, fmt.Errorf("connecting to the gateway: %w", err)
	}
	resp.Body.Close()
	conn.SetReadLimit(4 * link.MaxReply) // a large server arrives as one event
	conn.SetCloseHandler(func(int, string) error { return nil })
	s := &socket{conn: conn}
	if err := s.greeting(); err != nil {
		return nil, err
	}
	keep()
	return s, nil
}

func (s *socket) greeting() error {
	var e discordgo.Event
	if err := s.conn.ReadJSON(&e); err != nil {
		return closure(err)
	}
	var hello struct {
		Interval float64 `json:"heartbeat_interval"`
	}
	if e.Operation != opHello || json.Unmarshal(e.RawData, &hello) != nil || hello.Interval < 1 || hello.Interval > 1e9 {
		return fmt.Errorf("the gateway began with operation %d, and no usable greeting", e.Operation)
	}
	s.every = time.Duration(hello.Interval) * time.Millisecond
	return nil
}

func (s *socket) send(op int, data any) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.conn.SetWriteDeadline(time.Now().Add(callTimeout)); err != nil {
		return err
	}
	return s.conn.WriteJSON(map[string]any{"op": op, "d": data})
}

func (s *socket) identify(token string) error {
	return s.send(opIdentify, map[string]any{
		"token": token, "intents": intents,
		"properties": map[string]string{"os": runtime.GOOS, "browser": "nanoagent", "device": "nanoagent"},
	})
}

func (s *socket) resume(token string, from session) error {
	s.last.Store(from.Sequence)
	return s.send(opResume, map[string]any{"token": token, "session_id": from.ID, "seq": from.Sequence})
}

func (s *socket) heartbeat() error {
	if last := s.last.Load(); last > 0 {
		return s.send(opHeartbeat, last)
	}
	return s.send(opHeartbeat, nil)
}

// beat keeps the connection alive, and returns when it is not.
func (s *socket) beat(ctx context.Context) error {
	s.heard.Store(true)
	for wait := rand.N(s.every); retry.Sleep(ctx, wait); wait = s.every {
		if !s.heard.Swap(false) {
			return errors.New("the gateway did not answer a heartbeat")
		}
		if err := s.heartbeat(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// read passes on events until the connection ends.
func (s *socket) read(ctx context.Context, events chan<- *discordgo.Event) error {
	for {
		e := new(discordgo.Event)
		if err := s.conn.ReadJSON(e); err != nil {
			return closure(err)
		}
		switch e.Operation {
		case opDispatch:
			s.last.Store(e.Sequence)
			select {
			case events <- e:
			case <-ctx.Done():
				return ctx.Err()
			}
		case opHeartbeat:
			if err := s.heartbeat(); err != nil {
				return err
			}
		case opHeartbeatAck:
			s.heard.Store(true)
		case opReconnect:
			return errReconnect
		case opInvalidSession:
			if string(e.RawData) == "true" {
				return errReconnect
			}
			return bus.RetryAfter(time.Second, errSessionOver)
		}
	}
}

// close leaves the session open to a resume, which codes 1000 and 1001 would not.
func (s *socket) close() {
	_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseServiceRestart, ""), time.Now().Add(time.Second))
	s.conn.Close()
}

// closure explains the end of a connection.
func closure(err error) error {
	switch {
	case websocket.IsCloseError(err, 4004):
		return bus.Permanent(fmt.Errorf("check the bot's token, which Discord refused: %w", err))
	case websocket.IsCloseError(err, 4014):
		return bus.Permanent(fmt.Errorf("turn on Message Content Intent on the Bot page of Discord's developer portal: %w", err))
	case websocket.IsCloseError(err, 4010, 4011, 4012, 4013):
		return bus.Permanent(err)
	case websocket.IsCloseError(err, 4003, 4007, 4009):
		return fmt.Errorf("%w: %w", errSessionOver, err)
	}
	return err
}
