//go:build unix

package proc

import (
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
)

// A Group is a process and its descendants.
type Group struct {
	id    int
	mark  mark
	ended atomic.Bool // the id may now be another's
}

// Start starts cmd, whose Env is set, in a group of its own.
func Start(cmd *exec.Cmd) (*Group, error) {
	g := &Group{mark: newMark()}
	g.mark.announce(cmd)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g.id = cmd.Process.Pid
	g.mark.put(g.id)
	return g, nil
}

// Adopt takes a process that leads its process group, and has yet to start another.
func Adopt(p *os.Process) *Group {
	g := &Group{id: p.Pid, mark: newMark()}
	g.mark.put(g.id)
	return g
}

// signal reports whether there was anyone to get it.
func (g *Group) signal(sig syscall.Signal) bool {
	return !g.ended.Load() && syscall.Kill(-g.id, sig) == nil
}

// Terminate asks the process group to end.
func (g *Group) Terminate() { g.signal(syscall.SIGTERM) }

// End kills what the first process left behind, and reports whether there was
// any. Call it once, after waiting for that process.
func (g *Group) End() bool {
	strays := g.signal(syscall.SIGKILL)
	g.ended.Store(true)
	return g.mark.sweep() || strays
}
