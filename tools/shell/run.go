package shell

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// So much is kept of each end of the output, and more if the model can search it and need not read it all.
	keptBytes           = 15 << 10
	searchableKeptBytes = 4 << 20

	// patience bounds the wait for a process that got away with the pipe.
	patience = 2 * time.Second
)

// run returns once the command and all that it started have ended. It gives the
// output beside an error too, and leaves the exit code in cmd.ProcessState.
func run(ctx context.Context, cmd *exec.Cmd, box *sandbox, timeout time.Duration) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return "", fmt.Errorf("the command did not run: %w", err)
	}
	defer r.Close()
	cmd.Stdout, cmd.Stderr = w, w
	family, err := start(cmd, box)
	w.Close()
	if err != nil {
		return "", fmt.Errorf("the command did not run: %w", err)
	}

	out := output{kept: keptBytes}
	if nanoagent.ResultLimit(ctx) > 0 {
		out.kept = searchableKeptBytes
	}
	drained, exited := make(chan struct{}), make(chan struct{})
	go func() { defer close(drained); _, _ = io.Copy(&out, r) }()
	go func() { defer close(exited); _ = cmd.Wait() }() // ProcessState has the outcome
	select {
	case <-exited:
	case <-ctx.Done():
		err = fmt.Errorf("the command was stopped: %w", ctx.Err())
	case <-time.After(timeout):
		err = fmt.Errorf("the command timed out after %v and was stopped", timeout)
	}
	_ = cmd.Process.Kill()
	<-exited
	strays := family.end()
	select {
	case <-drained:
	case <-time.After(patience):
		r.Close()
		<-drained
	}

	result := out.String()
	if strays && err == nil {
		result += "[Processes left in the background were stopped.]\n"
	}
	return result, err
}

// output keeps the start and the end of what is written to it.
type output struct {
	kept       int // bytes of each
	head, tail []byte
	total      int64
}

func (o *output) Write(p []byte) (int, error) {
	o.total += int64(len(p))
	n := min(len(p), o.kept-len(o.head))
	o.head = append(o.head, p[:n]...)
	if o.tail = append(o.tail, p[n:]...); len(o.tail) > 2*o.kept {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-o.kept:]...)
	}
	return len(p), nil
}

// String returns valid text, which ends with a line end unless it is empty.
func (o *output) String() string {
	tail := o.tail[max(0, len(o.tail)-o.kept):]
	var gap string
	if cut := o.total - int64(len(o.head)+len(tail)); cut > 0 {
		gap = fmt.Sprintf("\n[... truncated: %d of %d bytes cut here ...]\n", cut, o.total)
	}
	s := text.Valid(string(o.head) + gap + string(tail))
	if s != "" && !strings.HasSuffix(s, "\n") {
		s += "\n"
	}
	return s
}
