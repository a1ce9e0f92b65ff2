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
)

const (
	// pipeDelay is how long to wait for a dead child's pipes, which its own children may hold.
	pipeDelay = 250 * time.Millisecond
	tailBytes = 2 << 10
	maxLine   = 8 << 10 // of stderr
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
	group  *group
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Scanner
	limit  int
	stderr *stderrLog

	outbox    chan []byte
	closed    chan struct{}
	closeOnce sync.Once
	exited    chan struct{}
	exit      string // set before exited closes
}

func (s *server) start(l *link) (sdk.Connection, error) {
	c := &child{limit: s.client.opts.MaxMessageBytes, stderr: &stderrLog{server: s},
		outbox: make(chan []byte), closed: make(chan struct{}), exited: make(chan struct{})}
	cmd := exec.Command(s.config.Command, s.config.Args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = s.config.Dir, environment(s.config.Env), c.stderr, pipeDelay
	// With StdoutPipe, Wait would drop a last reply that is still unread.
	stdout, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout = w
	if c.stdin, err = cmd.StdinPipe(); err == nil {
		c.group, err = startGroup(cmd)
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
	defer context.AfterFunc(link, c.group.kill)()
	_ = cmd.Wait() // ProcessState says more
	c.group.release()
	c.stderr.flush()
	c.exit = cmd.ProcessState.String()
	close(c.exited)
	select {
	case <-c.closed:
	case <-time.After(pipeDelay):
	}
}

// stop returns when the child is gone: by the end of its input, by a signal
// after patience, or at last because the link is aborted.
func (c *child) stop(patience time.Duration) {
	c.Close()
	select {
	case <-c.exited:
	case <-time.After(patience):
		c.group.terminate()
		<-c.exited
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
		line := bytes.TrimSpace(c.lines.Bytes())
		if msg, err := jsonrpc.DecodeMessage(bytes.Clone(line)); err == nil {
			return msg, nil
		}
		c.stderr.log("stdout", line)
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

func (c *child) Close() error {
	c.closeOnce.Do(func() {
		close(c.closed)
		c.stdin.Close()
	})
	return nil
}

func (c *child) SessionID() string { return "" }

// A stderrLog logs a child's lines, and keeps the last of them for errors.
type stderrLog struct {
	server *server
	mu     sync.Mutex
	line   []byte // unfinished
	last   []byte
}

func (w *stderrLog) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.mu.Lock()
		w.line = append(w.line, piece[:min(len(piece), maxLine-len(w.line))]...)
		w.mu.Unlock()
		if piece[len(piece)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *stderrLog) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if line := w.log("stderr", bytes.TrimSpace(w.line)); line != "" {
		w.last = append(append(w.last, line...), '\n')
		w.last = w.last[max(0, len(w.last)-tailBytes):]
	}
	w.line = w.line[:0]
}

// log returns the line as it was logged, without secrets.
func (w *stderrLog) log(stream string, raw []byte) string {
	line := w.server.redactor.Replace(string(raw[:min(len(raw), maxLine)]))
	if line != "" {
		w.server.log.Debug("MCP server output", stream, line)
	}
	return line
}

func (w *stderrLog) tail() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(bytes.TrimSpace(w.last))
}
