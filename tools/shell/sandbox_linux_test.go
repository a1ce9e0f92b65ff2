package shell

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

func confined(t *testing.T, version int) *fixture {
	if k := machine(); k.abi < version || !k.supervises {
		t.Skipf("this needs a kernel with Landlock version %d: it has %d (%v)", version, k.abi, Check())
	}
	return setup(t).with(Options{})
}

var refusal = regexp.MustCompile(`denied|not permitted|cross-device`)

func (f *fixture) blocked(commands ...string) {
	f.Helper()
	for _, command := range commands {
		got := f.run(command)
		if !refusal.MatchString(got) {
			f.Errorf("%s was not blocked:\n%s", command, got)
		}
	}
}

func needs(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("this needs %s on PATH", program)
	}
}

func TestFilesAreConfined(t *testing.T) {
	f := confined(t, abiTruncate)
	f.put("home/key", "secret")
	f.put("tmp/other", "secret")
	newest := machine().abi
	for abi := abiTruncate; abi <= newest; abi += 3 {
		f := f.withABI(Options{}, abi)
		f.works("mkdir -p a/b && echo 1 > a/f && mv a/f a/b && ln -f a/b/f g && echo 2 > $TMPDIR/t && mv $TMPDIR/t ~ && echo >/dev/null >/dev/stderr")
		f.blocked("cat ../home/key", "ls ../home", "cat ../tmp/other", "ls ../tmp", "ls ~/..", "echo > ../new", "echo >> ../home/key",
			"rm ../home/key", "mv ../home/key .", "ln ../home/key .", "ln -sf ../home/key l; cat l", "mknod null c 1 3")
		if _, err := exec.LookPath("perl"); err == nil {
			f.blocked(`perl -e 'truncate("../home/key", 0) or die $!'`)
		}
	}
	f.gives("cat ~/t", "2\nExit code: 0")
	if data, _ := os.ReadFile(f.path("home/key")); string(data) != "secret" {
		t.Errorf("the host reads %q", data)
	}
}

func TestReadableAndDeny(t *testing.T) {
	f := confined(t, abiTruncate)
	for _, name := range []string{"opt/doc", "opt/app/doc", "opt/app/conf/key", "ws/sub/a", "ws/key", "home/key", "home/sub/a"} {
		f.put(name, "x")
	}
	f.must(os.Symlink("app/conf", f.path("opt/alias")))
	f.must(os.Symlink("../home", f.path("ws/skills")))
	deny := []string{f.path("opt/app/conf"), f.path("ws/key"), f.path("ws/later"), f.path("home/key")}
	g := f.with(Options{Readable: []string{f.path("opt"), f.path("ws/skills")}, Deny: append(deny, f.base)})
	g.works("cat ../opt/doc ../opt/app/doc && ls . && touch sub/new")
	g.blocked("echo > ../opt/doc", "cat skills/sub/a")

	u := f.with(Options{Unrestricted: true, Deny: deny})
	u.works("cat ~/sub/a && touch ~/sub/new")
	for _, f := range []*fixture{g, u} {
		f.blocked("cat ../opt/app/conf/key", "cat ../opt/alias/key", "ls ../opt/app/conf", "cat key", "mv key sub", "ln key sub/k", "touch later", "cat ../home/key")
	}
	f.with(Options{Unrestricted: true}).works("cat ~/key && touch ~/new")
}

func TestToolchainsOpenNoCredentials(t *testing.T) {
	f := confined(t, abiTruncate)
	open := strings.Fields("bin/x .cargo/bin/x .local/lib/x .pyenv/versions/x .nvm/v1/lib/x .rustup/toolchains/x sdk/go/src/x sdk/go/pkg/tool/x app/bin/x app/lib/x")
	closed := strings.Fields("key lib/key .cargo/credentials.toml .local/share/keyrings/key .nvm/v1/etc/npmrc .nvm/v1/lib/key denied/bin/key app/bin/key")
	for _, name := range append(open, closed...) {
		f.put("home/"+name, "x")
	}
	f.must(os.Symlink("../app/bin/x", f.path("home/bin/app")))
	// A command could have made these links.
	f.put("ws/venv/bin/x", "")
	f.must(os.Symlink(f.path("home/lib"), f.path("ws/venv/lib")))
	f.must(os.Symlink(f.path("home/.cargo"), f.path("ws/tools")))
	f.must(os.Symlink(f.path("home/key"), f.path("ws/venv/bin/key")))
	t.Setenv("RUSTUP_HOME", "")
	g := f.with(Options{
		PathAppend: append(under(f.path("home"), ". .. bin .cargo/bin .local/bin .pyenv/shims .nvm/v1/bin sdk/go/bin denied/bin"), "venv/bin", "tools"),
		Deny:       under(f.path("home"), ".nvm/v1/lib/key denied"),
	})
	g.works("cd ../home && cat " + strings.Join(open, " "))
	for _, name := range closed {
		g.blocked("cat ../home/" + name)
	}
}

func TestHomeCannotBeRedirected(t *testing.T) {
	f := confined(t, abiTruncate)
	f.must(os.Symlink(f.path("home"), homes()))
	f.fails(execArgs{Command: "true"}, "not a folder of this user's")
	f.must(os.Symlink("../home", f.path("ws/.home")))
	f.with(Options{Home: f.path("ws/.home")}).fails(execArgs{Command: "true"}, "a link leads")
}

func TestOrdinaryWork(t *testing.T) {
	home := os.Getenv("HOME")
	for program, command := range map[string]string{
		"git":     "git init -q && echo a > a && git add a && git commit -qm one && git clone -q . $TMPDIR/c && git log | grep one",
		"python3": `python3 -c "import json, ssl, sqlite3, tempfile; tempfile.TemporaryFile()" && python3 -m venv --without-pip v && v/bin/python -V`,
		"go":      `go mod init x && echo 'package main; func main() { println(1) }' > m.go && go build && ./x`,
		"node":    `node -e 'require("fs").writeFileSync("a", require("os").userInfo().username)'`,
		"cargo":   "cargo init -q --name x && cargo run -q --offline",
		"tar": `mkdir -p d/e && echo a > d/a && ln -s a d/l && chmod 750 d/a && touch -d 2001-02-03 d/a && mkdir x && tar c d | tar xp -C x &&
			cp -a x/d y && cp -p y/a b && gzip b && gunzip b.gz && install -p -m 751 b $TMPDIR/c && mv $TMPDIR/c . && sed -i s/a/b/ y/a &&
			[ "$(stat -c %a b c y/a | xargs) $(date -r c +%F)" = "750 751 750 2001-02-03" ]`,
		"cc": "echo 'int main(){return 0;}' > m.c && cc m.c && ./a.out",
	} {
		t.Run(program, func(t *testing.T) {
			needs(t, program)
			f := confined(t, abiTruncate)
			t.Setenv("HOME", home) // where the toolchain may be
			if exec.Command(program, "--version").Run() != nil && program != "go" {
				t.Skipf("%s is on PATH, but does not run", program)
			}
			if program != "go" { // too slow to build twice
				f.withABI(Options{}, abiTruncate).works("mkdir old && cd old && " + command)
				f.works("rm -rf old")
			}
			f.works(command)
		})
	}
}

// Commands start at once and in parallel, to meet the restricted thread if it were still there.
func TestHostIsOutOfReach(t *testing.T) {
	f := confined(t, abiScopes)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 5 {
				f.gives(`for t in /proc/$PPID/task/*; do
					true <$t/environ && echo environ; true <$t/mem && echo mem; kill -0 ${t##*/} && echo signal
				done 2>/dev/null; [ "${t##*/}" -gt 0 ]`, "Exit code: 0")
			}
		})
	}
	wg.Wait()
	threads, _ := filepath.Glob("/proc/self/task/*/status")
	own, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	for _, name := range threads {
		if status, _ := os.ReadFile(name); own == 0 && strings.Contains(string(status), "NoNewPrivs:\t1") {
			t.Errorf("%s is restricted", name)
		}
	}
	if got := f.run("grep CapEff /proc/self/status"); !strings.Contains(got, "\t000000000000000") {
		t.Error(got)
	}
}

func TestCommandWaitsForTheThread(t *testing.T) {
	f := confined(t, abiTruncate)
	cmd := command("touch ran")
	cmd.Dir = f.path("ws")
	if _ = cmd.Run(); exists(cmd.Dir, "ran") {
		t.Error("it ran without being let go")
	}
	for range 500 {
		var tid int
		f.must(onSpareThread(func() error { tid = unix.Gettid(); return nil }))
		if unix.Tgkill(os.Getpid(), tid, 0) == nil {
			t.Fatal("the thread is still there")
		}
	}
}

func TestSystemFoldersAreNotOpenedWhole(t *testing.T) {
	f := confined(t, abiTruncate)
	t.Setenv("PATH", "/bin:/usr/bin:/usr/local/bin:/opt/bin")
	s := shell{rules: paths.Rules{Workspace: f.path("ws")}}
	for _, open := range s.implied(folders{home: f.path("tmp")}) {
		for name := range strings.FieldsSeq("/etc/app /etc/ssl/private /usr/local/etc /usr/src/app /opt/app /run/app /var/lib/app /dev/shm") {
			if paths.Within(name, open) {
				t.Errorf("%s opens %s", open, name)
			}
		}
	}
}

func TestHostSocketsAreOutOfReach(t *testing.T) {
	needs(t, "perl")
	for prefix, version := range map[string]int{"@": abiScopes, "": abiSockets} {
		t.Run(fmt.Sprint("version", version), func(t *testing.T) {
			f := confined(t, version)
			l, err := net.Listen("unix", prefix+f.path("home/s"))
			f.must(err)
			defer l.Close()
			connect := `perl -MSocket -e '($_ = shift) =~ s/^@/\0/; socket(S, AF_UNIX, SOCK_STREAM, 0) or die $!;
				connect(S, pack("S", AF_UNIX) . $_) or die $!' ` + l.Addr().String()
			f.with(Options{Unrestricted: true}).works(connect)
			f.blocked(connect)
			f.withABI(Options{}, abiTruncate).blocked(connect, `perl -MSocket -e 'socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) or die $!'`)
			f.withABI(Options{}, abiTruncate).works(`perl -MSocket -e 'socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) or die $!'`)
		})
	}
}

func TestOffline(t *testing.T) {
	needs(t, "bash")
	f := confined(t, abiTruncate)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer l.Close()
	connect := fmt.Sprintf("true </dev/tcp/127.0.0.1/%d", l.Addr().(*net.TCPAddr).Port)
	f.with(Options{AnyPort: true}).works(connect)
	f.with(Options{AnyPort: true, Offline: true}).blocked(connect)
}

func TestLimitsStayWithTheCommand(t *testing.T) {
	needs(t, "prlimit")
	f := confined(t, abiTruncate)
	f.works("ulimit -a && ulimit -n 100")
	f.blocked("sleep 9 & prlimit --pid $! --cpu=9", "prlimit --locks=9:9 true")
}

func TestFilteredCalls(t *testing.T) {
	needs(t, "perl")
	f := confined(t, abiPorts)
	_, setrlimit := architecture()
	// With these arguments each call does nothing, and unfiltered it fails otherwise.
	for call, errno := range map[string]unix.Errno{
		fmt.Sprint(unix.SYS_IO_URING_SETUP, ", 0, 0"): unix.ENOSYS, fmt.Sprint(unix.SYS_KEYCTL, ", -1"): unix.EPERM,
		fmt.Sprint(unix.SYS_SENDTO, ", -1, 0, 0, ", unix.MSG_FASTOPEN, ", 0, 0"):            unix.EOPNOTSUPP,
		fmt.Sprint(unix.SYS_SOCKET, ", 2, 0, ", unix.IPPROTO_MPTCP):                         unix.EPROTONOSUPPORT,
		fmt.Sprint(unix.SYS_SOCKET, ", 10, ", unix.SOCK_SEQPACKET|1<<30, ", 0"):             unix.EPROTONOSUPPORT,
		fmt.Sprint(unix.SYS_SOCKET, ", ", unix.AF_VSOCK, ", -1, 0"):                         unix.EAFNOSUPPORT,
		fmt.Sprint(unix.SYS_FSETXATTR, ", -1, 0, 0, 0, 0"):                                  unix.EOPNOTSUPP,
		fmt.Sprint(unix.SYS_IOCTL, ", -1, ", unix.FS_IOC_SETFLAGS, ", 0"):                   unix.EOPNOTSUPP,
		fmt.Sprint(unix.SYS_FILE_SETATTR, ", -1, 0, 0, 0, 0"):                               unix.ENOSYS,
		fmt.Sprint(unix.SYS_SECCOMP, ", 1, ", unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, ", 0"): unix.EPERM,
		fmt.Sprint(setrlimit, ", ", unix.RLIMIT_LOCKS, ", 0"):                               unix.EPERM,
		fmt.Sprint(unix.SYS_PRLIMIT64, ", 0, ", unix.RLIMIT_LOCKS, ", 1<<32, 0"):            unix.EPERM,
	} {
		f.gives(fmt.Sprintf("perl -e 'syscall(%s); exit $!'", call), fmt.Sprint("Exit code: ", int(errno)))
	}
}

func TestOtherWorkspacesHomesStayClosed(t *testing.T) {
	f := confined(t, abiTruncate)
	f = f.with(Options{Readable: []string{f.path("tmp")}})
	f.put(filepath.Join("tmp", filepath.Base(homes()), "other/key"), "secret")
	f.put("tmp/open", "")
	f.works("cat ../tmp/open ~/.gitconfig")
	f.blocked("cat ~/../other/key")
}

func (f *fixture) pid(name string) int {
	data, _ := os.ReadFile(f.path("ws/" + name))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return pid
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z")
}

func TestNothingOutlivesTheCall(t *testing.T) {
	needs(t, "setsid")
	f := setup(t)
	// Orphans then fall to us, as to process 1 of a container, and must be reaped.
	f.must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) //nolint:errcheck // it worked above
	for _, f := range []*fixture{f, f.withABI(Options{Approval: ApproveNever}, 0)} {
		f.gives(`rm -f b; sleep 100 & echo $! > a; (env -i setsid /bin/sh -c 'echo $$ > b; exec /bin/sleep 100' &); until [ -s b ]; do sleep 0.01; done`,
			"[Processes left in the background were stopped.]\nExit code: 0")
		for _, name := range []string{"a", "b"} {
			if exists("/proc", fmt.Sprint(f.pid(name))) {
				t.Errorf("process %s is still there", name)
			}
		}
	}
}

func TestEscapeeDoesNotHangTheCall(t *testing.T) {
	needs(t, "setsid")
	needs(t, "prlimit")
	f := setup(t).withABI(Options{Approval: ApproveNever}, 0)
	f.works(`prlimit --locks=9:9 setsid sh -c 'echo $$ > a; exec sleep 600' & until [ -s a ]; do sleep 0.01; done`)
	if pid := f.pid("a"); pid > 0 {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

func TestCommandDiesWithTheHost(t *testing.T) {
	if dir := os.Getenv("SHELL_TEST_WORKSPACE"); dir != "" {
		tool, _ := New(Options{Workspace: dir, Approval: ApproveNever})
		_, _ = nanoagent.NewRegistry(tool).Call(t.Context(), "exec", []byte(`{"command": "sleep 100 & echo $! > a; wait"}`))
		return
	}
	f := setup(t)
	host := exec.Command(os.Args[0], "-test.run=^TestCommandDiesWithTheHost$")
	host.Env = append(os.Environ(), "SHELL_TEST_WORKSPACE="+f.path("ws"))
	f.must(host.Start())
	eventually(t, "the command to start", func() bool { return f.pid("a") > 0 })
	f.must(host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the command to end", func() bool { return !alive(f.pid("a")) })
}
