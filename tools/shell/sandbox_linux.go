package shell

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// probe tries what a sandbox needs, since a container or a security module can refuse any of it.
func probe() (k kernel, err error) {
	if k.abi, err = landlockABI(); err != nil {
		return k, err
	}
	if k.dials, err = trySupervising(); err != nil {
		return k, fmt.Errorf("the host cannot supervise a command's system calls: %w", err)
	}
	k.supervises = true
	return k, nil
}

func trySupervising() (dials bool, err error) {
	err = onSpareThread(func() error {
		if err := dropPrivileges(); err != nil {
			return err
		}
		listener, err := filter{}.install(true) // it fails under another supervisor
		if err != nil {
			return fmt.Errorf("seccomp: %w", err)
		}
		return unix.Close(listener)
	})
	if err != nil {
		return false, err
	}
	cmd := command("")
	cmd.Env = []string{}
	gate, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, err
	}
	defer func() { gate.Close(); _ = cmd.Wait() }()
	child, err := openCaller(cmd.Process.Pid)
	if err != nil {
		return false, err
	}
	defer child.close()
	if _, err := child.read(0, 0); err != nil {
		return false, fmt.Errorf("reading a child's memory: %w", err)
	}
	return canDial(child), nil
}

// start starts cmd in the sandbox; call stop when it and its children have ended.
// Landlock binds a thread and its children, so one thread is restricted, forks,
// and is thrown away.
//
// While that thread lives, the child may signal it and read the host's memory
// through it. So start returns only when it is gone, and until then the child
// must run nothing of the model's.
func (b *sandbox) start(cmd *exec.Cmd) (stop func(), _ error) {
	rules, err := b.ruleset()
	if err != nil {
		return nil, fmt.Errorf("making the sandbox: %w", err)
	}
	defer unix.Close(rules.fd)
	listener := -1
	err = onSpareThread(func() (err error) {
		if listener, err = b.enter(rules); err != nil {
			return fmt.Errorf("entering the sandbox: %w", err)
		}
		return cmd.Start()
	})
	switch {
	case listener < 0:
		return func() {}, err
	case err != nil:
		unix.Close(listener)
		return nil, err
	}
	return b.supervise(listener)
}

// enter binds the calling thread. The listener is -1 if there are no calls to supervise.
func (b *sandbox) enter(rules ruleset) (listener int, _ error) {
	if err := dropPrivileges(); err != nil {
		return -1, err
	}
	if err := rules.restrict(); err != nil || b.loose {
		return -1, err
	}
	return b.filter().install(b.supervises)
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

// dropPrivileges leaves root only its hold on files, which the sandbox bounds.
// With the rest it could load a module, or read the host's environment.
func dropPrivileges() error {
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
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// openExact returns a handle on path, unless a link lies on the way to it.
func openExact(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func failure(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
