package shell

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A mark finds a command's descendants even after setsid, a double fork or env -i.
// It is a random value of RLIMIT_LOCKS, which children inherit and Linux has
// ignored since 2.4.25. Zero means none.
type mark uint64

func newMark(pid int) mark {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil || limit.Max < 1<<48 {
		return 0 // too few values to be sure that no other process has ours
	}
	half := min(limit.Max, 1<<62) / 2
	m := half + rand.Uint64N(half)
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: m, Max: m}, nil) != nil {
		return 0
	}
	return mark(m)
}

func (m mark) on(pid int) bool {
	var limit unix.Rlimit
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && mark(limit.Max) == m
}

// sweep kills the marked processes and waits for them. It reports whether any was alive.
func (m mark) sweep() (found bool) {
	for deadline := time.Now().Add(patience); m != 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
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
