package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestHowLongInputIsAwaited(t *testing.T) {
	const both = "```\nLOG\n```\n\nexplain"
	for name, c := range map[string]struct {
		args          string
		before, after time.Duration // the pauses around the first byte
		want          string
		warned        bool
	}{
		"slow to end":        {"-m explain", time.Second, time.Hour, both, false},
		"silent":             {"-m explain", time.Hour, 0, "explain", true},
		"silent and awaited": {"-m explain -", time.Hour, 0, both, false},
		"the message itself": {"-m -", time.Hour, 0, "LOG\n", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			in, producer := io.Pipe()
			go func() {
				time.Sleep(c.before)
				_, _ = io.WriteString(producer, "L")
				time.Sleep(c.after)
				_, _ = io.WriteString(producer, "OG\n")
				producer.Close()
			}()
			var stderr strings.Builder
			call := &call{Env: Env{In: in, Err: &stderr}}
			if rest, err := call.parse(strings.Fields(c.args)); err != nil || len(rest) > 0 {
				t.Fatal(rest, err)
			}
			got, err := call.readMessage(t.Context())
			if err != nil || got != c.want || strings.Contains(stderr.String(), "left out") != c.warned {
				t.Errorf("%s: got %q, %v and %q", name, got, err, &stderr)
			}
			time.Sleep(2 * time.Hour) // Let the producer end.
		})
	}
}

func TestInputThatIsNoText(t *testing.T) {
	read := func(in io.Reader) (string, error) {
		return (&call{Env: Env{In: in}, flags: flags{message: "hi"}}).readMessage(t.Context())
	}
	for _, in := range []io.Reader{strings.NewReader(" \n"), iotest.ErrReader(syscall.EBADF)} {
		if got, err := read(in); got != "hi" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	for want, in := range map[string]string{"UTF-8": "\x89PNG", "10 MiB": strings.Repeat("x", maxInputBytes+1)} {
		if _, err := read(strings.NewReader(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnInterruptEndsTheWaitForInput(t *testing.T) {
	in, producer := io.Pipe()
	defer producer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (&call{Env: Env{In: in}, flags: flags{message: "-"}}).readMessage(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
