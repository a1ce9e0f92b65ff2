// Package bus is the contract between chat platforms and a gateway.
//
// A [Channel] only translates: it turns what its platform delivers into an
// [Inbound] and makes one attempt at each [Outbound]. Its [Host], normally
// package gateway, does what all platforms share: it admits people, queues,
// drops repeats, splits, throttles, retries, restarts, saves and transcribes.
package bus

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/nanoagent/nanoagent"
)

// A Channel connects one account on one platform. It is safe for concurrent use.
// It may also be an [Editor], a [Typer], a [Downloader] or a [Console].
//
// Every method returns soon after its context ends, and no error holds a secret.
type Channel interface {
	// Info describes the channel. It is read once, before Run.
	Info() Info

	// Run connects, and gives host each message, in order within a chat, until
	// ctx ends or the connection fails. It leaves no goroutine behind.
	//
	// It need not retry or reconnect: after an error it is called again, with
	// back-off or as [RetryAfter] asks, unless the error is [Permanent]. Nil means
	// that ctx or the input has ended, and that it is not to be called again.
	Run(ctx context.Context, host Host) error

	// Send makes one attempt at one message, and returns the platform's id for
	// it, which only an [Editor] needs. Nil means that the platform has taken it.
	//
	// An error is retried with back-off and the same [Outbound.ID], unless it is
	// [RetryAfter], [ErrHold] or [Permanent]. A message that keeps failing while its
	// chat takes others is given up. Sends to one chat never overlap.
	//
	// Send may come before Run has connected, and must still work after Run has
	// returned, because a shutdown stops receiving first.
	Send(ctx context.Context, msg Outbound) (id string, err error)
}

// Info is what a host needs to know of a platform.
type Info struct {
	// Name, such as "telegram", is 1 to 32 of a-z 0-9 _ -. It leads session keys.
	Name string

	// MaxText is the longest [Outbound.Text], in UTF-16 units of Markdown source.
	// 0 means no limit. Leave a margin if the channel's rendering can lengthen it.
	MaxText int

	// MaxFile is the largest file that can be sent, in bytes. 0 means that none can.
	MaxFile int64

	// Buttons means that [Outbound.Buttons] are shown.
	Buttons bool

	// Unattended means that the input was written beforehand, as on a pipe, so nobody can answer a question.
	Unattended bool

	// Metered means that sends are scarce, so none is spent on progress or hints.
	Metered bool

	EditEvery   time.Duration // an [Editor]'s least time between edits in a chat; 0 means 1 s
	TypingEvery time.Duration // how often a [Typer] must renew its sign; 0 means 4 s
}

// A Host is what a running channel talks to. It is safe for concurrent use.
type Host interface {
	// Receive takes one message. Nil means that the channel may acknowledge it or
	// move its cursor: it would now survive a power cut, or it was dropped for
	// good (a repeat, a stranger's, group talk not meant for the bot). After an
	// error, leave the cursor where it was and return the error from Run.
	//
	// It downloads nothing and waits for no turn, only for the disk, and for room
	// if the whole inbox is full.
	Receive(ctx context.Context, msg Inbound) error

	// Allowed reports whether Receive would let this sender in. A channel needs it
	// only to avoid keeping state for strangers, or answering their button presses.
	Allowed(sender Sender) bool

	// Load returns what was last saved under key, or nil. Keys are the channel's own.
	Load(key string) ([]byte, error)

	// Save keeps a small value, such as a cursor or a reply token, so that it
	// would survive a power cut. An empty value removes the key. Load and Save
	// go on working after Run has returned, for as long as Send may be called.
	// Keep what people wrote only under a key that starts with [ChatKeyPrefix].
	Save(key string, value []byte) error

	// Logger is never nil.
	Logger() *slog.Logger
}

// ChatKeyPrefix, followed by a chat's id, is the key for [Host.Save] whose value is
// erased when that chat's session is deleted.
const ChatKeyPrefix = "chat/"

// An Editor can change a message it has sent, which lets replies stream.
type Editor interface {
	// Edit replaces the text of the message to which Send gave id. Text that is
	// already so is a success. Errors are as for Send; after a [Permanent] one,
	// such as for a deleted message, the text is sent as a new message.
	Edit(ctx context.Context, chat, id, text string) error
}

// A Typer can show that a reply is on its way.
type Typer interface {
	// Typing is called with true every [Info.TypingEvery] during a turn, and once
	// with false after it. It may overlap a Send. Errors are only logged.
	Typing(ctx context.Context, chat string, on bool) error
}

// A Downloader can fetch the attachments that it announces.
type Downloader interface {
	// Download opens the content of an [Attachment.Ref], decrypted if need be. It
	// is called when the message's turn begins, which may be after a restart, and
	// never for a stranger. The host limits the size and the time, and tries a
	// few times unless the error is [Permanent].
	Download(ctx context.Context, ref string) (io.ReadCloser, error)
}

// A Console is a channel on the host's own machine, such as a terminal. Whoever
// writes there is let in as Owner "", and when its Run returns the gateway stops.
// It shows turns from their events, so it is not sent their progress or answers.
type Console interface {
	// Event reports a moment of the turn that runs in chat.
	Event(chat string, e nanoagent.Event)

	// Idle reports that chat's messages up to the one with this [Inbound.ID] have
	// been dealt with, and all there was to send has been sent. It must not block.
	Idle(chat, id string)
}
