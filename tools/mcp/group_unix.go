//go:build unix

package mcp

import (
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// A group is a child and all that it starts: launchers such as npx leave the
// real server a grandchild.
type group struct {
	id       int
	released atomic.Bool // the id may now be another's
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{id: cmd.Process.Pid}, nil
}

// signal reports whether there was anyone to get it.
func (g *group) signal(sig syscall.Signal) bool {
	return !g.released.Load() && syscall.Kill(-g.id, sig) == nil
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }
func (g *group) kill()      { g.signal(syscall.SIGKILL) }

// release kills the rest of the group. The wait is bounded because orphans stay
// listed until init reaps them, which in a container may be never.
func (g *group) release() {
	for end := time.Now().Add(pipeDelay); g.signal(syscall.SIGKILL) && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
	g.released.Store(true)
}
