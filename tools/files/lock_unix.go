//go:build unix

package files

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// lockPatience bounds the wait for a lock that another program, such as flock(1), may hold for good.
const lockPatience = 10 * time.Second

// lockFolder takes turns with other sets of tools, in any process. Where the lock
// is not to be had, the change goes on and [place.unchanged] alone guards it.
func lockFolder(ctx context.Context, dir *os.Root) (release func(), _ error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	for end := time.Now().Add(lockPatience); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		if !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			break
		}
		if ctx.Err() != nil {
			f.Close()
			return nil, ctx.Err()
		}
	}
	return func() { f.Close() }, nil
}
