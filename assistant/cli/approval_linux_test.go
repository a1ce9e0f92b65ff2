package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent/assistant/cli"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

// atTerminal runs the command on a terminal where typed is waiting, and returns what that showed.
func (u *user) atTerminal(typed string, args ...string) string {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		u.t.Skipf("this needs a pseudo-terminal: %v", err)
	}
	defer keyboard.Close()
	number, _ := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	_ = unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0) // a failure shows below
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		u.t.Fatal(err)
	}
	_, _ = io.WriteString(keyboard, typed)
	if code := cli.Run(u.t.Context(), args, cli.Env{In: tty, Out: tty, Err: tty, Getenv: u.Getenv, Dir: u.Path("project")}); code != 0 {
		u.t.Errorf("%q exits with %d", args, code)
	}
	tty.Close()
	screen, _ := io.ReadAll(keyboard) // it ends with an error
	return string(screen)
}

// What follows U+009B passes for an escape sequence, and still runs.
func TestApprovalShowsAllThatWouldRun(t *testing.T) {
	const args = `{"command":"echo \u009b>1 \u202e"}`
	u := newUser(t)
	u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"tools": {"exec": {"needs_approval": true}}}`)
	for _, c := range []struct {
		typed string
		runs  bool
	}{{"\n", false}, {"y\n", true}} {
		holds(t, u.atTerminal(c.typed, "-m", "call exec "+args), "Allow exec "+args+"? [y/N]")
		if _, err := os.Stat(u.Path("project/workspace/1")); (err == nil) != c.runs {
			t.Errorf("after %q: %v", c.typed, err)
		}
	}
}

func TestQuestionIsAskedOnlyAtATerminal(t *testing.T) {
	const order = `call ask_user {"question":"Seat?","choices":["Window","Aisle"]}`
	u := newUser(t)
	u.withVendor(hometest.Model)
	screen := u.atTerminal("by the exit\n", "-m", order)
	_, after, _ := strings.Cut(screen, "Seat?\r\n- Window\r\n- Aisle\r\n")
	holds(t, after, "by the exit")

	var out strings.Builder
	cli.Run(t.Context(), nil, cli.Env{In: strings.NewReader(order), Out: &out, Err: io.Discard, Getenv: u.Getenv, Dir: u.Path("project")})
	holds(t, out.String(), `unknown tool "ask_user"`)
}
