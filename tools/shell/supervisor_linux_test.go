package shell

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func (f *fixture) metadata(name string) string {
	var st unix.Stat_t
	f.must(unix.Lstat(f.path(name), &st))
	return fmt.Sprint(st.Mode, st.Uid, st.Gid, st.Mtim, st.Ctim)
}

func TestMetadataChangesOnlyInside(t *testing.T) {
	f := confined(t, abiTruncate)
	outside := []string{"home/key", "home", "opt/doc", "ws/sub/key"}
	f.put("home/key", "secret")
	f.put("opt/doc", "")
	f.put("ws/sub/key", "secret")
	f.put("ws/d/a", "")
	var before []string
	for _, name := range outside {
		before = append(before, f.metadata(name))
	}
	for _, home := range []string{"", f.path("ws/d/home")} {
		f := f.with(Options{Readable: []string{f.path("opt")}, Deny: []string{f.path("ws/sub/key")}, Home: home})
		f.works(`for f in d/a $PWD/d/a ~/a $TMPDIR/a; do
			echo > $f && chmod 751 $f && chown $(id -u) $f && touch -d @1000.5 $f && [ "$(stat -c '%a %.1Y' $f)" = "751 1000.5" ] || exit 1; done`)
		f.works("ln -sf $BASE/home/key d/l && touch -h d/l && chown -h $(id -u) d/l && chmod 700 /proc/self/fd/3 3<d/a")
		f.works("touch /dev/null")
		f.blocked("chmod 777 ../home/key", "chown $(id -u) ../home/key", "touch -c ../home/key", "chmod 700 ../home", "chmod 777 d/l",
			"chmod 777 /dev/fd/3 3<../opt/doc", "cd ../opt && chmod 777 doc", "chmod 777 sub/key")
	}
	for i, name := range outside {
		if f.metadata(name) != before[i] {
			t.Errorf("%s has changed", name)
		}
	}
	if box := (sandbox{grants: []grant{{devices[0], true}}}); box.owns(devices[0]) {
		t.Error("a shared device counts as the command's own")
	}
}

// Each call is made on a file inside and on one outside, in each of the ways that it can name one.
func TestEveryMetadataCall(t *testing.T) {
	needs(t, "perl")
	f := confined(t, abiTruncate)
	f.put("opt/doc", "")
	f = f.with(Options{Readable: []string{f.path("opt")}})
	const mode, owner = "0604", "-1, -1"
	type call struct{ args, mtime string }
	calls := map[uint32][]call{
		unix.SYS_FCHMOD: {{args: "$fd, " + mode}}, unix.SYS_FCHMODAT: {{args: "-100, $path, " + mode}},
		unix.SYS_FCHMODAT2: {{args: "$fd, $empty, " + mode + ", 0x1000"}},
		unix.SYS_FCHOWN:    {{args: "$fd, " + owner}}, unix.SYS_FCHOWNAT: {{args: "-100, $path, " + owner + ", 0"}},
		unix.SYS_UTIMENSAT: {{"$fd, 0, $times, 0", "3.000000004"}, {"-100, $path, $times, 0", "3.000000004"}},
		90:                 {{args: "$path, " + mode}}, 92: {{args: "$path, " + owner}}, 94: {{args: "$path, " + owner}},
		132: {{"$path, $times", "2.000000000"}}, 235: {{"$path, $times", "3.000004000"}}, 261: {{"-100, $path, $times", "3.000004000"}},
	}
	for number := range metadataCalls {
		if calls[number] == nil {
			t.Errorf("call %d is not tested", number)
		}
	}
	for number, ways := range calls {
		if _, ok := metadataCalls[number]; !ok {
			continue // only amd64 has the last six
		}
		for _, c := range ways {
			script := fmt.Sprintf(`perl -e '$path = shift; open F, $path; ($fd, $empty, $times) = (fileno F, "", pack "q4", 1..4);
				syscall(%d, %s) == 0 or die $!' `, number, c.args)
			f.blocked(script + "../opt/doc")
			f.works("rm -f a; echo > a; " + script + "a")
			if c.mtime != "" {
				f.gives("stat -c %.9Y a", c.mtime+"\nExit code: 0")
			} else if strings.Contains(c.args, mode) {
				f.gives("stat -c %a a", "604\nExit code: 0")
			}
		}
	}
}

func TestAPathMustLeadToTheSameFile(t *testing.T) {
	f := setup(t)
	f.put("ws/a", "")
	f.put("home/a", "")
	f.must(os.Symlink("../home", f.path("ws/link")))
	fd, err := openExact(f.path("home/a"))
	f.must(err)
	defer unix.Close(fd)
	if !isAt(fd, f.path("home/a")) || isAt(fd, f.path("ws/a")) || isAt(fd, f.path("ws/link/a")) {
		t.Error("a file was taken for another")
	}
}

func dialing(t *testing.T) *fixture {
	f := confined(t, abiTruncate)
	if !machine().dials {
		t.Skip("this needs pidfd_getfd and sock_diag")
	}
	return f
}

func (f *fixture) server(address string) (connect string, port uint16) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return "", 0
	}
	f.Cleanup(func() { l.Close() })
	port = l.Addr().(*net.TCPAddr).AddrPort().Port()
	return fmt.Sprint("true </dev/tcp/127.0.0.1/", port), port
}

func TestHostServersAreOutOfReach(t *testing.T) {
	needs(t, "bash")
	f := dialing(t)
	connect, port := f.server("127.0.0.1:0")
	for _, abi := range []int{abiTruncate, machine().abi} {
		f.withABI(Options{Env: []string{fmt.Sprint("NO_PROXY=db.test:", port)}}, abi).blocked(connect,
			strings.Replace(connect, "127.0.0.1", "0.0.0.0", 1))
		for _, opts := range []Options{{Ports: []uint16{port}}, {AnyPort: true},
			{Env: []string{fmt.Sprint("https_proxy=http://127.0.0.1:", port)}}, {Env: []string{fmt.Sprint("HTTPS_PROXY=127.0.0.1:", port)}}} {
			f.withABI(opts, abi).works(connect)
		}
	}
}

func TestOwnServersAreReached(t *testing.T) {
	needs(t, "python3")
	home := os.Getenv("HOME")
	f := dialing(t)
	t.Setenv("HOME", home) // where the toolchain may be
	f.put("ws/own.py", `
import concurrent.futures, socket
def talk(bound, to, timeout):
    with socket.socket(socket.AF_INET6 if ":" in bound else socket.AF_INET) as server:
        server.bind((bound, 0))
        address = (to, server.getsockname()[1])
        try:
            socket.create_connection(address)
            raise SystemExit("it connected before listen")
        except ConnectionRefusedError:
            server.listen()
        socket.create_connection(address, timeout).sendall(b"x")
        assert server.accept()[0].recv(1) == b"x"
ways = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "0.0.0.0")]
try:
    socket.socket(socket.AF_INET6).bind(("::1", 0))
    ways += [("::1", "::1"), ("::1", "::"), ("127.0.0.1", "::ffff:127.0.0.1")]
except OSError:
    pass
with concurrent.futures.ThreadPoolExecutor() as pool:
    for job in [pool.submit(talk, *way, timeout) for way in ways for timeout in (None, 60)]:
        job.result()
`)
	f.works("python3 own.py")
	f.withABI(Options{}, abiTruncate).works("python3 own.py")
}

// The rule is checked alone: no connection is made.
func TestAddressRule(t *testing.T) {
	s := supervisor{sandbox: &sandbox{ports: []uint16{5432}}}
	for address, want := range map[string]bool{
		"93.184.216.34:443": true, "93.184.216.34:22": true, "[2606:2800::1]:443": true, "10.0.0.1:5432": true,
		"93.184.216.34:80": false, "93.184.216.34:40000": false, "10.0.0.1:443": false, "192.168.1.1:22": false,
		"169.254.0.1:443": false, "[fd00::1]:443": false, "[64:ff9b::a00:1]:443": false,
	} {
		if err := s.permit(netip.MustParseAddrPort(address)); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add([]byte("\x02\x00\x01\xbb\x00\x00\x00\x00........"))
	f.Add([]byte("\x0a\x00\x01\xbb....\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00\x00\x00...."))
	f.Fuzz(func(t *testing.T, raw []byte) {
		to, _ := parseAddress(raw)
		// What was checked is what the kernel gets.
		if ip := to.Addr(); ip.IsUnspecified() || ip.Is4In6() || !strings.Contains(string(raw), string(ip.AsSlice())) {
			t.Errorf("got %v from %x", to, raw)
		}
	})
}

func TestOnlyPortsAreCheckedWithoutDialing(t *testing.T) {
	needs(t, "bash")
	f := confined(t, abiPorts)
	var connect string
	var port uint16
	for n := 20000; port == 0; n++ {
		connect, port = f.server(fmt.Sprint("127.0.0.1:", n))
	}
	ephemeral, _ := f.server("127.0.0.1:0")
	k := kernel{abi: machine().abi, supervises: true}
	f.on(k, Options{}).blocked(connect)
	f.on(k, Options{}).works(ephemeral)
	f.on(k, Options{Ports: []uint16{port}}).works(connect)
	// With dialing, Landlock is behind the supervisor for calls that it lets proceed.
	box := sandbox{kernel: kernel{abiPorts, true, true}, ports: []uint16{53}}
	if got := box.portRules()[unix.LANDLOCK_ACCESS_NET_CONNECT_TCP]; !slices.Equal(got, box.ports) {
		t.Errorf("Landlock opens %d ports", len(got))
	}
}

func TestProbeInAContainer(t *testing.T) {
	f := dialing(t)
	f.must(onSpareThread(func() error {
		var docker filter
		docker.refuse(unix.EPERM, is(callNumber, unix.SYS_PIDFD_GETFD))
		if err := dropPrivileges(); err != nil {
			return err
		}
		if _, err := docker.install(false); err != nil {
			return err
		}
		if k, err := probe(); err != nil || !k.supervises || k.dials {
			return fmt.Errorf("got %+v, %w", k, err)
		}
		return nil
	}))
}

func TestProbeUnderAnotherSupervisor(t *testing.T) {
	if os.Getenv("SHELL_TEST_NESTED") != "" {
		fmt.Println(Check())
		return
	}
	f := confined(t, abiTruncate)
	self, _ := os.Executable()
	got := f.with(Options{Readable: []string{self}}).run("SHELL_TEST_NESTED=1 " + self + " -test.run=" + t.Name())
	if !strings.Contains(got, "cannot supervise") {
		t.Error(got)
	}
}

func TestUDPIsClosed(t *testing.T) {
	needs(t, "bash")
	f := confined(t, abiUDP)
	c, err := net.ListenPacket("udp", "127.0.0.1:0")
	f.must(err)
	defer c.Close()
	port := c.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	send := fmt.Sprint("echo >/dev/udp/127.0.0.1/", port)
	f.blocked(send)
	f.with(Options{Ports: []uint16{port}}).works(send)
	f.withABI(Options{}, abiTruncate).works(send) // as DNS must
}

func TestAStuckConnectionEndsWithTheCall(t *testing.T) {
	f := setup(t)
	socket := func() int {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		f.must(err)
		t.Cleanup(func() { unix.Close(fd) })
		return fd
	}
	// Once this server's queue is full, a connect waits for minutes.
	server := socket()
	f.must(errors.Join(unix.Bind(server, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), unix.Listen(server, 0)))
	address, err := unix.Getsockname(server)
	f.must(err)
	port := address.(*unix.SockaddrInet4).Port
	for err == nil {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		err = dial(ctx, socket(), []byte{unix.AF_INET, 0, byte(port >> 8), byte(port), 127, 0, 0, 1, 15: 0})
		cancel()
	}
	if errors.Is(err, unix.ETIMEDOUT) {
		t.Error("it waited for the kernel to give up")
	}
}

// Most hosts are not root, and may neither mount nor trace.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the other tests already run so")
	}
	f := confined(t, abiTruncate)
	self, err := os.ReadFile("/proc/self/exe")
	f.must(err)
	f.put("test", string(self))
	f.must(errors.Join(os.Chmod(f.base, 0o755), os.Chmod(f.path("tmp"), 0o777)))
	cmd := exec.Command(f.path("test"), "-test.run=Metadata|HostServers|UDP|FilesAre", "-test.v")
	cmd.Dir, cmd.Env = f.base, []string{"TMPDIR=" + f.path("tmp"), "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &unix.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestMetadata") {
		t.Errorf("%v\n%s", err, out)
	}
}

// A start script leaves such a process. Yama may not let the host trace it, which must open nothing.
func TestAProcessWhoseParentHasExited(t *testing.T) {
	needs(t, "bash")
	f := dialing(t)
	open, port := f.server("127.0.0.1:0")
	closed, _ := f.server("127.0.0.1:0")
	f = f.with(Options{Ports: []uint16{port}})
	f.put("home/key", "")
	f.put("ws/orphan", `while kill -0 $1 2>/dev/null; do sleep 0.01; done; eval "$2"; echo $? >fifo`)
	orphan := func(work string) string {
		return `rm -f fifo; mkfifo fifo; bash -c 'bash orphan $$ "$0" &' '` + work + `'; exit $(cat fifo)`
	}
	f.works(orphan("touch a"))
	f.blocked(orphan(closed), orphan("chmod 777 ../home/key"))
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) == 0 || scope[0] == '0' {
		f.works(orphan("chmod 600 a && " + open))
	} else if machine().abi >= abiPorts {
		f.works(orphan(open))
	}
}
