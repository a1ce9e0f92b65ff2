package proc

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds the wait for processes that were killed.
const patience = 2 * time.Second

// A mark finds a process's descendants even after setsid, a double fork or env -i.
// It is a random value of RLIMIT_LOCKS, which children inherit and Linux has
// ignored since 2.4.25.
type mark struct {
	limit    uint64 // 0 if there is none
	variable string // empty if there is none
}

func newMark() mark {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil || limit.Max < 1<<48 {
		return mark{} // too few values to be sure that no other process has ours
	}
	half := min(limit.Max, 1<<62) / 2
	return mark{limit: half + rand.Uint64N(half)}
}

// announce also marks cmd's environment, for what it starts before put can run.
func (m *mark) announce(cmd *exec.Cmd) {
	m.variable = "NANOAGENT_GROUP=" + strconv.FormatUint(rand.Uint64()|1<<63, 16)
	cmd.Env = append(cmd.Env, m.variable)
}

func (m mark) put(pid int) {
	if m.limit != 0 {
		_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: m.limit, Max: m.limit}, nil) // it may have ended
	}
}

func (m mark) on(pid int) bool {
	var limit unix.Rlimit
	if m.limit != 0 && unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Max == m.limit {
		return true
	}
	if m.variable == "" {
		return false
	}
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(env, []byte(m.variable))
}

// sweep kills the marked processes and waits for them. It reports whether any was alive.
func (m mark) sweep() (found bool) {
	for deadline := time.Now().Add(patience); m != (mark{}) && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		alive := false
		entries, _ := os.ReadDir("/proc")
		for _, e := range entries {
			if pid, err := strconv.Atoi(e.Name()); err == nil && m.on(pid) && m.kill(pid) {
				alive = true
			}
		}
		if !alive {
			break
		}
		found = true
	}
	return found
}

// kill reports whether the process has yet to die.
func (m mark) kill(pid int) bool {
	p, err := os.FindProcess(pid) // a handle, so that a reused id is never hit
	if err != nil {
		return false
	}
	defer p.Release() //nolint:errcheck // it only closes the handle
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil || !m.on(pid) || p.Kill() != nil {
		return false
	}
	if !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z")) {
		return true
	}
	// Orphans fall to a host that is process 1 of its container.
	_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
	return false
}
