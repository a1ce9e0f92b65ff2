package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxInputBytes = 10 << 20

	// firstByteWait is how long an input that nobody asked for may stay silent. A slow
	// command's pipe looks just like one that a parent process left open by accident.
	firstByteWait = 3 * time.Second
)

// chatCommand matches a message such as /new, which takes no input.
var chatCommand = regexp.MustCompile(`^\s*/\w+\s*$`)

// readMessage returns the text of -m. Whatever is on standard input goes before it,
// since models answer better when the question follows a long document.
func (c *call) readMessage(ctx context.Context) (string, error) {
	message, wanted := c.message, c.waitForInput
	switch {
	case message == "-":
		message, wanted = "", true
	case text.Blank(message):
		return "", usageError("the message is empty")
	case !wanted && (isTerminal(c.In) || chatCommand.MatchString(message)):
		return message, nil
	}
	input, err := c.readInput(ctx, wanted)
	switch {
	case err != nil:
		return "", err
	case message == "" && text.Blank(input):
		return "", usageError("the message is empty")
	case message == "":
		return input, nil
	case text.Blank(input):
		return message, nil
	}
	return fence.Block(strings.TrimRight(input, "\r\n")) + "\n\n" + message, nil
}

// readInput reads standard input to its end. Unless the user asked for it, an input
// that is silent at first, or that cannot be read at all as under nohup, is empty.
func (c *call) readInput(ctx context.Context, wanted bool) (string, error) {
	type result struct {
		text string
		err  error
	}
	silence := time.NewTimer(firstByteWait)
	defer silence.Stop()
	if wanted {
		silence.Stop()
	}
	done := make(chan result, 1)
	go func() { // A read cannot be cancelled, so one that blocks ends with the process.
		var r result
		in := bufio.NewReader(c.In)
		if wanted || hasInput(in) {
			silence.Stop()
			r.text, r.err = readText(in)
		}
		done <- r
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-silence.C:
		c.note(`warning: standard input was silent for %v, and is left out. Add "-" to the command to wait for it, or "</dev/null" not to.`, firstByteWait)
		return "", nil
	}
}

func hasInput(in *bufio.Reader) bool {
	_, err := in.Peek(1)
	return err == nil
}

func readText(in io.Reader) (string, error) {
	bounded := &io.LimitedReader{R: in, N: maxInputBytes + 1}
	input, err := fsutil.Text(bounded)
	if bounded.N == 0 {
		return "", fmt.Errorf("standard input is larger than %d MiB", maxInputBytes>>20)
	} else if err != nil {
		return "", fmt.Errorf("standard input: %w", err)
	}
	return input, nil
}
