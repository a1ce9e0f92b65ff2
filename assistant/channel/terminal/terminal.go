// Package terminal is the channel of the person at the machine, "cli:direct".
//
// On a terminal it edits lines, keeps a history and streams styled Markdown.
// Ctrl-C stops the turn and Ctrl-D leaves. On a pipe each line is one message,
// and approvals and questions are declined. No escape or control code in a reply gets through.
package terminal

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	chatID       = "direct"
	maxLineBytes = 16 << 20
)

// Options configure a [Terminal].
type Options struct {
	// In and Out default to standard input and output. A read cannot be cancelled,
	// so if Run's context ends during one, it goes on until In has more or is closed.
	In  io.Reader
	Out io.Writer

	History string // the file that keeps typed lines; "" keeps them only in memory

	// Progress shows what the model says between tool calls, and what tools report.
	// Streaming needs it, since text is not known to be the answer until it is whole.
	Progress bool

	ToolHints bool // show a line for each tool call
}

// A Terminal is a [bus.Channel] and a [bus.Console].
type Terminal struct {
	opts Options

	mu      sync.Mutex
	screen  screen
	reply   reply
	busy    bool   // a turn is under way
	awaited string // the id of the last message, until it has been dealt with
	deny    string // what declines the approval or question that waits

	idleMu sync.Mutex // apart, since the screen can block
	idleID string
	idle   chan struct{}
}

// New returns a terminal. It touches nothing until Run.
func New(opts Options) *Terminal {
	if opts.In == nil {
		opts.In = os.Stdin
	}
	if opts.Out == nil {
		opts.Out = os.Stdout
	}
	t := &Terminal{opts: opts, screen: screen{out: opts.Out}, idle: make(chan struct{}, 1)}
	_, keyboard := descriptor(opts.In)
	if fd, ok := descriptor(opts.Out); ok && keyboard && os.Getenv("TERM") != "dumb" {
		t.screen.color = os.Getenv("NO_COLOR") == ""
		t.screen.size = func() (int, int) {
			if width, height, err := term.GetSize(fd); err == nil && width > 0 && height > 0 {
				return width, height
			}
			return 80, 24
		}
	}
	return t
}

// descriptor returns stream's file descriptor if it is a terminal.
func descriptor(stream any) (int, bool) {
	f, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// Info implements [bus.Channel].
func (t *Terminal) Info() bus.Info {
	_, keyboard := descriptor(t.opts.In)
	return bus.Info{Name: "cli", MaxFile: math.MaxInt64, Buttons: true, Unattended: !keyboard}
}

// Run implements [bus.Channel]. It returns nil when the input ends.
func (t *Terminal) Run(ctx context.Context, host bus.Host) error {
	run := t.readLines
	if t.screen.interactive() {
		run = t.edit
	}
	err := run(ctx, host)
	if err == nil || errors.Is(err, io.EOF) || ctx.Err() != nil {
		return nil
	}
	return bus.Permanent(err)
}

// Send implements [bus.Channel]. A file is only named: it is on this machine already.
func (t *Terminal) Send(_ context.Context, msg bus.Outbound) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if msg.File != nil {
		t.screen.note("[file: " + msg.File.Name + "]")
		return "", t.screen.err
	}
	if n := len(msg.Buttons); n > 0 {
		t.deny = msg.Buttons[n-1].Data
	}
	t.screen.markdown(termtext.Clean(msg.Text))
	return "", t.screen.err
}

// Idle implements [bus.Console].
func (t *Terminal) Idle(_, id string) {
	t.idleMu.Lock()
	defer t.idleMu.Unlock()
	if id != "" {
		t.idleID = id
	}
	select {
	case t.idle <- struct{}{}:
	default:
	}
}

// settle follows a signal from Idle, and reports whether all has been dealt with.
func (t *Terminal) settle() bool {
	t.idleMu.Lock()
	id := t.idleID
	t.idleMu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaited != "" && t.awaited != id {
		return false
	}
	t.awaited = ""
	t.setBusy(t.reply.open)
	return true
}

func (t *Terminal) setBusy(busy bool) {
	t.busy = busy
	t.screen.setQuiet(busy)
}

func (t *Terminal) submit(ctx context.Context, host bus.Host, line string) error {
	msg := bus.Inbound{ID: rand.Text(), Chat: chatID, Sender: bus.Sender{ID: "user"}, Text: line}
	t.mu.Lock()
	t.awaited, t.deny = msg.ID, ""
	t.setBusy(true)
	t.mu.Unlock()
	return host.Receive(ctx, msg)
}

func leaves(line string) bool {
	return slices.Contains([]string{"exit", "quit", "/exit", "/quit"}, strings.ToLower(strings.TrimSpace(line)))
}

type input struct {
	data string
	err  error
}

// later makes one read without blocking the caller.
func later(read func() (string, error)) <-chan input {
	done := make(chan input, 1)
	go func() {
		data, err := read()
		done <- input{data, err}
	}()
	return done
}

// readLines answers one line after another.
func (t *Terminal) readLines(ctx context.Context, host bus.Host) error {
	lines := bufio.NewScanner(transform.NewReader(t.opts.In, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	for {
		var in input
		select {
		case <-ctx.Done():
			return nil
		case in = <-later(func() (string, error) {
			if lines.Scan() {
				return lines.Text(), nil
			}
			if err := lines.Err(); err != nil {
				return "", fmt.Errorf("reading the input: %w", err)
			}
			return "", io.EOF
		}):
		}
		if in.err != nil || leaves(in.data) {
			return in.err
		}
		for line := in.data; !text.Blank(line); line = t.refusal() {
			if err := t.exchange(ctx, host, line); err != nil {
				return err
			}
		}
	}
}

// exchange submits a line and waits until it has been dealt with.
func (t *Terminal) exchange(ctx context.Context, host bus.Host, line string) error {
	if err := t.submit(ctx, host, line); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.idle:
			if t.settle() {
				return nil
			}
		}
	}
}

// refusal declines a waiting approval or question unless a person is typing: the next line of
// a pipe was written before the question.
func (t *Terminal) refusal() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, keyboard := descriptor(t.opts.In); keyboard || t.deny == "" {
		return ""
	}
	t.screen.note("(declined: the input is not a terminal)")
	return t.deny
}
