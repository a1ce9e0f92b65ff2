//go:build unix

package shell

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a made-up machine: a home, a temporary folder and a workspace under base.
type fixture struct {
	testing.TB
	base  string
	tools *nanoagent.Registry
}

func setup(t testing.TB) *fixture {
	base, err := os.MkdirTemp("", "sh") // short enough for a socket's path
	f := &fixture{TB: t}
	f.must(err)
	t.Cleanup(func() { removeTree(base) })
	f.base, _ = filepath.EvalSymlinks(base)
	for _, dir := range []string{"ws", "home", "tmp"} {
		f.must(os.Mkdir(f.path(dir), 0o755))
	}
	t.Setenv("HOME", f.path("home"))
	t.Setenv("TMPDIR", f.path("tmp"))
	return f.with(Options{Approval: ApproveNever})
}

var machine = sync.OnceValue(func() kernel { k, _ := probe(); return k })

func (f *fixture) with(opts Options) *fixture { return f.on(machine(), opts) }

// withABI stands for an older kernel.
func (f *fixture) withABI(opts Options, abi int) *fixture {
	if abi == 0 {
		return f.on(kernel{}, opts)
	}
	return f.on(kernel{abi, machine().supervises, machine().dials}, opts)
}

func (f *fixture) on(k kernel, opts Options) *fixture {
	opts.Workspace = f.path("ws")
	opts.Env = append(opts.Env, "BASE="+f.base)
	tool, err := newTool(opts, k)
	f.must(err)
	return &fixture{f.TB, f.base, nanoagent.NewRegistry(tool)}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.base, name) }

func (f *fixture) put(name, content string) {
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	f.must(os.WriteFile(f.path(name), []byte(content), 0o755))
}

func (f *fixture) call(ctx context.Context, in execArgs) (string, error) {
	raw, _ := json.Marshal(in)
	out, err := f.tools.Call(ctx, "exec", raw)
	return out.Text(), err
}

func (f *fixture) run(command string) string {
	f.Helper()
	out, err := f.call(f.Context(), execArgs{Command: command, Timeout: 300})
	f.must(err)
	return out
}

func (f *fixture) gives(command, want string) {
	f.Helper()
	if got := f.run(command); got != want {
		f.Errorf("%s\n got %q\nwant %q", command, got, want)
	}
}

func (f *fixture) works(command string) {
	f.Helper()
	if got := f.run(command); !strings.HasSuffix(got, "Exit code: 0") {
		f.Errorf("%s\n%s", command, got)
	}
}

func (f *fixture) fails(in execArgs, want string) {
	f.Helper()
	if out, err := f.call(f.Context(), in); err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("%.80v: got %q, %v; want an error with %q", in, out, err, want)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("waited in vain for %s", what)
			return
		}
	}
}

func TestResults(t *testing.T) {
	f := setup(t)
	f.gives("echo out; echo err >&2; printf 'a\\377'; exit 3", "out\nerr\na\uFFFD\nExit code: 3")
	f.gives("cat; read x", "Exit code: 1")
	f.gives("kill -9 $$", "Exit code: none (signal: killed)")
	f.gives("echo '$0' \"a  b\"\necho c", "$0 a  b\nc\nExit code: 0")
	f.gives("mkdir sub; pwd", f.path("ws")+"\nExit code: 0")
	if got, _ := f.call(t.Context(), execArgs{Command: "pwd", Dir: "sub"}); got != f.path("ws/sub")+"\nExit code: 0" {
		t.Errorf("got %q", got)
	}
	f.works("ln -s ../home up")
	for _, dir := range []string{"..", "up", f.path("home")} {
		f.fails(execArgs{Command: "pwd", Dir: dir}, "outside the workspace")
	}
	f.fails(execArgs{Command: "pwd", Dir: "missing"}, "no folder")
	f.fails(execArgs{Command: strings.Repeat(" ", maxCommandBytes+1)}, "in a file")

	f.works("mkdir -p $TMPDIR/a/b && chmod 0 $TMPDIR/a")
	if left, _ := filepath.Glob(f.path("tmp/*/nanoagent-exec-*")); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestOutputIsBounded(t *testing.T) {
	got := setup(t).run("echo first; head -c 50000000 /dev/zero; echo last")
	if len(got) > 32<<10 || !strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "last\nExit code: 0") || !strings.Contains(got, "of 50000011 bytes") {
		t.Errorf("got %d bytes: %.50q", len(got), got)
	}
	o := output{kept: keptBytes}
	for range 1000 {
		_, _ = o.Write(make([]byte, 32<<10))
	}
	if cap(o.tail) > 1<<20 {
		t.Errorf("it holds %d bytes", cap(o.tail))
	}
}

func TestEnvironment(t *testing.T) {
	f := setup(t)
	t.Setenv("ANY_NAME", "secret")
	t.Setenv("HTTPS_PROXY", "http://user:secret@proxy.test")
	t.Setenv("TZ", "Asia/Tokyo")
	t.Setenv("PATH", ".:"+os.Getenv("PATH"))
	f.put("extra/hello", "#!/bin/sh\necho hello $GIVEN $TZ")
	f.put("ws/ls", "#!/bin/sh\necho secret")
	opts := Options{Approval: ApproveNever, PathAppend: []string{f.path("extra")}, Env: []string{"GIVEN=1"}}
	for _, f := range []*fixture{f.with(opts), f.withABI(opts, 0)} {
		f.gives("hello", "hello 1 Asia/Tokyo\nExit code: 0")
		if got := f.run("env; ls"); strings.Contains(got, "secret") {
			t.Error(got)
		}
	}
}

func TestTimeoutAndCancel(t *testing.T) {
	f := setup(t)
	f.fails(execArgs{Command: "trap '' TERM; sleep 600", Timeout: 0.05}, "timed out after 50ms")
	f.with(Options{Approval: ApproveNever, Timeout: time.Millisecond}).fails(execArgs{Command: "sleep 600"}, "after 1ms")
	f.with(Options{Approval: ApproveNever, MaxTimeout: time.Millisecond}).fails(execArgs{Command: "sleep 600", Timeout: 1e30}, "after 1ms")

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		eventually(t, "the start", func() bool { return exists(f.base, "ws/started") })
	}()
	_, err := f.call(ctx, execArgs{Command: "echo partial; touch started; sleep 600"})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "partial") {
		t.Errorf("got %v", err)
	}
}

func TestApproval(t *testing.T) {
	f := setup(t)
	none, partial, whole := kernel{}, kernel{abi: 3}, kernel{abi: 3, supervises: true}
	for _, c := range []struct {
		opts  Options
		k     kernel
		needs bool
	}{
		{Options{}, none, true}, {Options{}, partial, true}, {Options{}, whole, false},
		{Options{Approval: ApproveAlways}, whole, true}, {Options{Approval: ApproveNever}, none, false}, {Options{Approval: 9}, none, true},
		{Options{Unrestricted: true}, none, false}, {Options{Unrestricted: true, Approval: ApproveAlways}, none, true},
	} {
		_, err := f.on(c.k, c.opts).call(t.Context(), execArgs{Command: "true"})
		if errors.Is(err, nanoagent.ErrNeedsApproval) != c.needs {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestBadOptions(t *testing.T) {
	dir := t.TempDir()
	for _, opts := range []Options{{}, {Workspace: dir, Timeout: -1}, {Workspace: dir, Offline: true, Unrestricted: true}, {Workspace: dir, Env: []string{"NAME"}}} {
		if _, err := New(opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func BenchmarkExec(b *testing.B) {
	f := setup(b)
	portsOnly := machine()
	portsOnly.dials = false
	for name, f := range map[string]*fixture{"sandbox": f, "ports-only": f.on(portsOnly, Options{Approval: ApproveNever}), "unconfined": f.withABI(Options{Approval: ApproveNever}, 0)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.works("true")
			}
		})
	}
	b.Run("1000-chmods", func(b *testing.B) {
		for b.Loop() {
			f.works("echo > a; chmod 600 " + strings.Repeat("a ", 1000))
		}
	})
}
