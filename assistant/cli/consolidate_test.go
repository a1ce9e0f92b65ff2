package cli_test

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/cli"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

// withSlowNotes sets up a user whose next turn consolidates. The model's notes wait for release.
func withSlowNotes(t *testing.T) (u *user, asked <-chan struct{}, release func()) {
	u = newUser(t)
	asking, released := make(chan struct{}), make(chan struct{})
	signal, release := sync.OnceFunc(func() { close(asking) }), sync.OnceFunc(func() { close(released) })
	u.withVendor(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if strings.Contains(req.Messages[len(req.Messages)-1].Text(), `{"summary"`) {
			signal()
			<-released
		}
		return hometest.Model(ctx, req)
	})
	t.Cleanup(release)
	u.run("-m", "one")
	u.run("-m", "two")
	return u, asking, release
}

func TestOneShotPrintsItsAnswerBeforeItConsolidates(t *testing.T) {
	u, asked, release := withSlowNotes(t)
	var out, errs output
	code := make(chan int)
	go func() { code <- cli.Run(t.Context(), []string{"-m", "three"}, u.env(&out, &errs)) }()
	<-asked
	early := out.String()
	release()
	if got := <-code; got != 0 || early != "echo: three\n" || out.String() != early {
		t.Errorf("exit %d, with %q before the notes and %q after them\n%s", got, early, &out, &errs)
	}
	holds(t, u.Read("project/workspace/memory/MEMORY.md"), "Likes tea")
}

func TestChatGoesOnDuringAConsolidation(t *testing.T) {
	u, asked, release := withSlowNotes(t)
	var out output
	env := u.env(&out, &out)
	in, keys := io.Pipe()
	env.In = in
	code := make(chan int)
	go func() { code <- cli.Run(t.Context(), nil, env) }()
	go func() {
		_, _ = io.WriteString(keys, "three\n")
		<-asked
		_, _ = io.WriteString(keys, "four\n")
	}()
	u.await("echo: four", out.String)
	release()
	u.await("Likes tea", func() string {
		page, _ := os.ReadFile(u.Path("project/workspace/memory/MEMORY.md")) // it may not be there yet
		return string(page)
	})
	u.Must(keys.Close())
	if got := <-code; got != 0 || strings.Count(out.String(), "echo: three") != 1 {
		t.Errorf("exit %d:\n%s", got, &out)
	}
}
