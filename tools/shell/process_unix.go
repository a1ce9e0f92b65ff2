//go:build unix

package shell

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/nanoagent/nanoagent/tools/internal/proc"
)

func interpreter() string {
	if exists("/bin", "bash") {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// command returns a process that waits for a line of input before it runs script.
// A session of its own gives it a process group, and keeps it off the host's terminal.
func command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", `read -r _ && exec "$0" -c -- "$1" </dev/null`, interpreter(), script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// A family is a command and all that it starts.
type family struct {
	group   *proc.Group
	watcher *exec.Cmd
	release func() // the sandbox
}

func start(cmd *exec.Cmd, box *sandbox) (*family, error) {
	gate, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	defer gate.Close()
	f := &family{release: func() {}}
	if box != nil {
		f.release, err = box.start(cmd)
	} else {
		err = cmd.Start()
	}
	if cmd.Process == nil {
		if r, ok := cmd.Stdin.(io.Closer); ok {
			r.Close()
		}
		return nil, err
	}
	f.group = proc.Adopt(cmd.Process)
	if err == nil {
		if f.watcher, err = watch(cmd.Process.Pid); err != nil {
			f.release()
		}
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	_, _ = io.WriteString(gate, "\n") // if it has died, Wait will say how
	return f, nil
}

// watch starts a process that kills the group if the host dies, which closes its
// input. Pdeathsig cannot serve: it fires when the forking thread exits.
func watch(group int) (*exec.Cmd, error) {
	cmd := exec.Command("/bin/sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(group))
	cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	if _, err := cmd.StdinPipe(); err != nil { // cmd holds it open until Wait
		return nil, err
	}
	return cmd, cmd.Start()
}

// end kills what the command left behind, and reports whether there was any.
func (f *family) end() bool {
	strays := f.group.End()
	f.release()
	_ = f.watcher.Process.Kill()
	_ = f.watcher.Wait()
	return strays
}

// makePrivate makes a folder in a place where another user may have come first.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if st, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(st.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user's; remove it, or set Options.Home", dir)
	}
	return os.Chmod(dir, 0o700)
}
