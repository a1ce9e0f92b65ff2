package shell

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// The versions of Landlock that added what we use.
const (
	abiTruncate = 3 // before it, a command could empty any of the user's files
	abiPorts    = 4
	abiIoctl    = 5
	abiScopes   = 6
	abiSockets  = 9
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	neverRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch arch, _ := architecture(); {
	case arch == 0:
		return 0, errors.New("commands can be confined only on amd64 and arm64")
	case errno != 0:
		return 0, fmt.Errorf("this kernel or container offers no Landlock: %w", errno)
	case abi < abiTruncate:
		return 0, fmt.Errorf("this kernel has Landlock version %d, and version %d (Linux 6.2) is needed", abi, abiTruncate)
	}
	return int(abi), nil
}

// start starts cmd in the sandbox. Landlock binds a thread and its children, so
// one thread is restricted, forks, and is thrown away.
//
// While that thread lives, the child may signal it and read the host's memory
// through it. So start returns only when it is gone, and until then the child
// must run nothing of the model's.
func (b *sandbox) start(cmd *exec.Cmd) error {
	rules, err := b.ruleset()
	if err != nil {
		return fmt.Errorf("making the sandbox: %w", err)
	}
	defer unix.Close(rules.fd)
	return onSpareThread(func() error {
		var err error
		if !b.loose {
			err = freezeMounts(b.writable)
		}
		if err == nil {
			err = restrictThread(rules.fd)
		}
		if err == nil && !b.loose {
			err = b.filter().install()
		}
		if err != nil {
			return fmt.Errorf("entering the sandbox: %w", err)
		}
		return cmd.Start()
	})
}

// onSpareThread runs fn on a thread, and returns when that thread has exited,
// as a locked one does with its goroutine.
func onSpareThread(fn func() error) error {
	var tid int
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if id := unix.Gettid(); id != os.Getpid() {
			tid = id
			done <- fn()
			return
		}
		// The main thread never exits. While we hold it, the next goroutine gets another.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(fn)
	}()
	err := <-done
	for deadline := time.Now().Add(time.Minute); tid != 0 && !errors.Is(unix.Tgkill(os.Getpid(), tid, 0), unix.ESRCH); {
		if time.Now().After(deadline) {
			return errors.New("the sandbox's thread did not end")
		}
		time.Sleep(50 * time.Microsecond)
	}
	return err
}

func restrictThread(ruleset int) error {
	// Root keeps only its hold on files, which Landlock bounds. With the rest it
	// could load a module, or read the host's environment.
	const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var caps [2]unix.CapUserData
	if err := unix.Capget(&header, &caps[0]); err != nil {
		return err
	}
	caps = [2]unix.CapUserData{{Effective: caps[0].Effective & kept, Permitted: caps[0].Permitted & kept}}
	if err := unix.Capset(&header, &caps[0]); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

type ruleset struct {
	fd   int
	deny []string
}

func (b *sandbox) ruleset() (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1}
	if b.limitsPorts() {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if b.abi >= abiIoctl {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if b.abi >= abiScopes && !b.loose {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if b.abi >= abiSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, errno
	}
	r := ruleset{fd: int(fd), deny: b.deny}
	for _, g := range b.grants {
		rights := uint64(readRights)
		if g.write {
			rights = attr.Handled_access_fs &^ neverRights
		}
		err := r.allow(g.path, rights)
		if err == nil && g.write && g.path != "/" {
			err = r.add(g.path, unix.LANDLOCK_ACCESS_FS_READ_DIR) // ls must work in a workspace with a hole
		}
		if err != nil {
			unix.Close(r.fd)
			return ruleset{}, fmt.Errorf("%s: %w", g.path, err)
		}
	}
	for i := 0; b.limitsPorts() && i < len(b.ports); i++ {
		if err := r.addPort(b.ports[i]); err != nil {
			unix.Close(r.fd)
			return ruleset{}, fmt.Errorf("port %d: %w", b.ports[i], err)
		}
	}
	return r, nil
}

func (b *sandbox) limitsPorts() bool { return b.ports != nil && b.abi >= abiPorts }

func (r ruleset) addPort(port uint16) error {
	const ruleNetPort = 2
	rule := [2]uint64{unix.LANDLOCK_ACCESS_NET_CONNECT_TCP, uint64(port)} // struct landlock_net_port_attr
	if _, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), ruleNetPort, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allow grants path or, if it holds something denied, each of its other entries.
func (r ruleset) allow(path string, rights uint64) error {
	if slices.Contains(r.deny, path) {
		return nil
	}
	if !slices.ContainsFunc(r.deny, func(d string) bool { return paths.Within(d, path) }) {
		return r.add(path, rights)
	}
	entries, _ := os.ReadDir(path) // what cannot be listed stays closed
	for _, e := range entries {
		if err := r.allow(filepath.Join(path, e.Name()), rights); err != nil {
			return err
		}
	}
	return nil
}

// add leaves closed what is missing, or has become a link since it was resolved.
func (r ruleset) add(path string, rights uint64) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if slices.Contains([]error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES}, err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if rights == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
