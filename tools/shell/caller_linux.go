package shell

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A caller is a thread of a command, held by its folder in /proc.
type caller struct{ proc int }

func openCaller(thread int) (caller, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(thread), unix.O_PATH|unix.O_CLOEXEC, 0)
	return caller{fd}, err
}

func (c caller) close() { unix.Close(c.proc) }

// readFile returns up to size bytes of one of the caller's files in /proc.
func (c caller) readFile(name string, offset int64, size int) ([]byte, error) {
	fd, err := unix.Openat(c.proc, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	data := make([]byte, size)
	n, _ := unix.Pread(fd, data, offset) // it stops where the memory ends
	return data[:max(n, 0)], nil
}

// read copies size bytes of the caller's memory.
func (c caller) read(address uint64, size int) ([]byte, error) {
	data, err := c.readFile("mem", int64(address), size)
	if err == nil && len(data) < size {
		return nil, unix.EFAULT
	}
	return data, err
}

// readPath copies a C string.
func (c caller) readPath(address uint64) (string, error) {
	data, err := c.readFile("mem", int64(address), unix.PathMax)
	switch path, _, ended := bytes.Cut(data, []byte{0}); {
	case ended || err != nil:
		return string(path), err
	case len(data) == unix.PathMax:
		return "", unix.ENAMETOOLONG
	}
	return "", unix.EFAULT
}

// find returns a handle on what path means to the caller, from its descriptor dir.
// An empty path is dir itself.
func (c caller) find(dir int32, path string, follow bool) (int, error) {
	flags := unix.O_PATH | unix.O_CLOEXEC
	if !follow && path != "" {
		flags |= unix.O_NOFOLLOW
	}
	// C libraries name a descriptor so, and to us "self" is the host.
	for _, prefix := range []string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"} {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			return unix.Openat(c.proc, "fd/"+rest, flags, 0)
		}
	}
	start := "fd/" + strconv.Itoa(int(dir))
	if dir == unix.AT_FDCWD {
		start = "cwd"
	}
	if path != "" {
		start += "/"
	}
	if strings.HasPrefix(path, "/") {
		start = ""
	}
	return unix.Openat(c.proc, start+path, flags, 0)
}

// borrow returns a descriptor of ours for the same open file as the caller's fd.
func (c caller) borrow(fd int32) (int, error) {
	status, err := c.readFile("status", 0, 512)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\nTgid:\t")
	rest, _, _ = strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(rest) // pidfd_open refuses 0
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	// If the caller still lives, its process's id has not gone to another.
	if _, err := c.readFile("status", 0, 0); err != nil {
		return 0, err
	}
	return unix.PidfdGetfd(process, int(fd), 0)
}
