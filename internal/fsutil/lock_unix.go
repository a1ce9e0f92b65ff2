//go:build unix

package fsutil

import (
	"errors"
	"os"
	"syscall"
)

// tryLock takes an open file, as the locking libraries do not: they open a path
// themselves, outside any os.Root.
func tryLock(f *os.File) (bool, error) {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}
