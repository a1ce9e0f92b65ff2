package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent/tools/internal/proc"
)

const (
	// pipeDelay is how long to wait for a dead child's pipes, which its own children may hold.
	pipeDelay = 250 * time.Millisecond
	tailBytes = 2 << 10
	maxLine   = 8 << 10 // that is logged
)

// inherited lists what a child gets of the host's environment: enough to find
// its runtime and files, on Unix and on Windows.
const inherited = `HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER
	APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES
	SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE`

func environment(extra map[string]string) []string {
	env := []string{} // nil would mean everything
	for name := range strings.FieldsSeq(inherited) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range extra {
		env = append(env, name+"="+value)
	}
	return env
}

// A child is a server's process, as an [sdk.Connection]. The SDK's own cannot
// cancel a write to a full pipe, and ends at the first stray line of output.
type child struct {
	group  *proc.Group
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Scanner
	limit  int
	output *outputLog

	outbox    chan []byte
	closed    chan struct{}
	closeOnce sync.Once
	exited    chan struct{}
	exit      string // set before exited closes
}

func (s *server) start(l *link) (sdk.Connection, error) {
	c := &child{limit: s.client.opts.MaxMessageBytes, output: &outputLog{server: s},
		outbox: make(chan []byte), closed: make(chan struct{}), exited: make(chan struct{})}
	cmd := exec.Command(s.config.Command, s.config.Args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = s.config.Dir, environment(s.config.Env), c.output, pipeDelay
	// With StdoutPipe, Wait would drop a last reply that is still unread.
	stdout, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout = w
	if c.stdin, err = cmd.StdinPipe(); err == nil {
		c.group, err = proc.Start(cmd)
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	c.stdout, c.lines = stdout, bufio.NewScanner(stdout)
	c.lines.Buffer(make([]byte, min(64<<10, c.limit)), c.limit)
	l.child = c
	l.wg.Go(c.send)
	l.wg.Go(func() { c.wait(l.ctx, cmd) })
	return &keepingConn{Connection: c}, nil
}

// wait reaps the child, and ends what it leaves behind.
func (c *child) wait(link context.Context, cmd *exec.Cmd) {
	defer c.stdout.Close()
	defer context.AfterFunc(link, func() { _ = cmd.Process.Kill() })()
	_ = cmd.Wait() // ProcessState says more
	c.group.End()
	c.output.flush()
	c.exit = cmd.ProcessState.String()
	close(c.exited)
	select {
	case <-c.closed:
	case <-time.After(pipeDelay):
	}
}

// send writes whole messages, so that a caller who gives up leaves no half of one.
func (c *child) send() {
	for {
		select {
		case data := <-c.outbox:
			if _, err := c.stdin.Write(data); err != nil {
				_ = c.stdout.SetReadDeadline(time.Now().Add(2 * pipeDelay)) // it is deaf, so stop listening
			}
		case <-c.closed:
			return
		}
	}
}

func (c *child) Write(ctx context.Context, msg jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	select {
	case c.outbox <- append(data, '\n'):
		exchangeOf(ctx).sent.Store(true)
		return nil
	case <-c.closed:
		return io.ErrClosedPipe
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *child) Read(context.Context) (jsonrpc.Message, error) {
	for c.lines.Scan() {
		if err := checkValues(c.lines.Bytes(), c.limit); err != nil {
			return nil, err
		}
		if msg := messageIn(c.lines.Bytes()); msg != nil {
			return msg, nil
		}
		c.output.log("stdout", c.lines.Bytes())
	}
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return nil, tooLarge(c.limit)
	}
	select {
	case <-c.exited:
		return nil, fmt.Errorf("the process ended (%s)", c.exit)
	case <-time.After(4 * pipeDelay):
		return nil, errors.New("the process closed its input or output")
	}
}

// messageIn returns the message in a line of output, or nil.
func messageIn(line []byte) jsonrpc.Message {
	line = bytes.Clone(bytes.TrimPrefix(line, []byte("\uFEFF")))
	if msg := decode(line); msg != nil {
		return msg
	}
	// A result may follow output that lacks its line end, such as a progress bar.
	// Any other message there may be the server's log of one that we sent.
	if i := bytes.Index(line, []byte(`{"`)); i > 0 {
		if resp, ok := decode(line[i:]).(*jsonrpc.Response); ok && len(resp.Result) > len("{ }") {
			return resp
		}
	}
	return nil
}

func (c *child) Close() error {
	c.closeOnce.Do(func() {
		close(c.closed)
		c.stdin.Close()
	})
	return nil
}

func (c *child) SessionID() string { return "" }

// An outputLog logs a child's stderr and stray output, and keeps the last of them for errors.
type outputLog struct {
	server *server
	line   []byte // of stderr, unfinished

	mu   sync.Mutex
	last []byte
}

func (w *outputLog) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.line = append(w.line, piece[:min(len(piece), maxLine-len(w.line))]...)
		if piece[len(piece)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *outputLog) flush() {
	w.log("stderr", w.line)
	w.line = w.line[:0]
}

func (w *outputLog) log(stream string, raw []byte) {
	line := w.server.redactor.Replace(string(bytes.TrimSpace(raw[:min(len(raw), maxLine)])))
	if line == "" {
		return
	}
	w.server.log.Debug("MCP server output", stream, line)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = append(append(w.last, line...), '\n')
	w.last = w.last[max(0, len(w.last)-tailBytes):]
}

func (w *outputLog) tail() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(bytes.TrimSpace(w.last))
}
