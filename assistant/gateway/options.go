// Package gateway serves an agent on chat channels.
//
// Each chat is a session keyed "channel:chat". It keeps its order and holds up no
// other. A message is acknowledged only once it is stored, and runs once however
// often it is delivered. A reply stays stored until its platform has taken it.
// After a crash or a shutdown, the next start carries on.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
)

// ErrRunning means that another gateway is serving platforms from the same folder,
// or has for a minute been serving one of these channels from the same session store.
var ErrRunning = errors.New("another gateway is already running")

// Options configure a [Gateway]. Dir and Agent are required.
type Options struct {
	// Dir holds the queues. Keep it outside every workspace. One gateway for
	// platforms, and any number of consoles and calls of Ask, may share it.
	Dir string

	// Agent returns who answers in a chat, and the folder where attachments are
	// saved and from which files may be sent ("" allows neither). It is called for
	// each turn, concurrently, and for [Direct] at the start, to claim the channels
	// in the agent's Store, which it must have. Give each chat.Owner tools and a
	// workspace of their own, with [MessageTool] and [SpawnTool] if you like. See also [Attended].
	Agent func(ctx context.Context, chat bus.Chat) (agent *nanoagent.Agent, workspace string, err error)

	Routes []Route

	// Meta, if set, returns the host's own values for a message, such as the sender's role. They go in its
	// [nanoagent.Message.Meta] beside [MetaChannel], [MetaChat] and [MetaSender], which they cannot replace.
	// The sender is zero in Ask, a job and the heartbeat. A message steers only a turn with the same
	// values, so leave out what changes with each message. An error fails the turn.
	Meta func(ctx context.Context, chat bus.Chat, sender bus.Sender) (map[string]string, error)

	// SteerPastMiddleware lets a message join a running turn although the agent has Turn
	// middleware, which never sees such a message. Otherwise it waits for a turn of its own.
	SteerPastMiddleware bool

	// Transcribe turns a voice message into text. With nil it is only saved.
	Transcribe func(ctx context.Context, name string, audio []byte) (string, error)

	// Cron has the jobs to fire: those of the Routes' channels and of [Direct].
	// Nil means none.
	Cron cron.Store

	// Heartbeat is how often to work through HEARTBEAT.md in the workspace of
	// Owner "". 0 means never.
	Heartbeat time.Duration

	Limits Limits
	Logger *slog.Logger // gets the cause of every failure; nil logs nothing
}

// A Route is a channel, who may use it, and how much of a turn it shows.
type Route struct {
	Channel bus.Channel

	// AllowFrom lists who is let in and may approve, as "id" or "id|name". Only the
	// id counts, since names can change hands. "*" lets anyone in, but not approve.
	// Empty means nobody.
	AllowFrom []string

	// Owners lists, in the same form, the accounts whose private chats are Owner "".
	// AllowFrom must still let them in.
	Owners []string

	OpenGroups  bool // answer listed people in a group even when they do not address the bot
	Progress    bool // send what the model says between tool calls
	ToolHints   bool // send a line for each tool call
	NoStreaming bool // send replies whole, even where the channel can edit
}

// Limits bound the queues.
type Limits struct {
	// Inbox is how many messages may wait on one channel before Receive waits for
	// room; 0 means 10,000. ChatInbox is how many may wait in one chat before its
	// user is told to send the next one later; 0 means 1,000.
	Inbox, ChatInbox int

	// ChatOutbox is how many messages may wait to be sent to one chat before it
	// starts no more turns; 0 means 1,000.
	ChatOutbox int

	Tasks      int   // spawned and unfinished, in one chat; 0 means 4
	Attachment int64 // bytes in a file that comes or goes; 0 means 50 MiB

	// Drain is how long a shutdown lets turns and sends go on; 0 means 10 s, and
	// negative no time. What is left carries on at the next start.
	Drain time.Duration

	// Grace is how long a cancelled turn may take to end, after /stop, /new, the drain or the end of
	// Ask's context; 0 means 5 s. Then a tool that ignores its context is left running, its
	// outcome is recorded as unknown, and the session is free again.
	Grace time.Duration
}

func (l Limits) withDefaults() Limits {
	l.Inbox = cmp.Or(max(l.Inbox, 0), 10_000)
	l.ChatInbox = cmp.Or(max(l.ChatInbox, 0), 1000)
	l.ChatOutbox = cmp.Or(max(l.ChatOutbox, 0), 1000)
	l.Tasks = cmp.Or(max(l.Tasks, 0), 4)
	l.Attachment = cmp.Or(max(l.Attachment, 0), 50<<20)
	l.Drain = cmp.Or(l.Drain, 10*time.Second)
	l.Grace = cmp.Or(max(l.Grace, 0), 5*time.Second)
	return l
}

// Direct returns the owner's chat on the machine itself, "cli:direct".
func Direct() bus.Chat { return bus.Chat{Address: bus.Address{Channel: "cli", Chat: "direct"}} }
