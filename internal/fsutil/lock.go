package fsutil

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/nanoagent/nanoagent/internal/retry"
)

const maxPoll = 20 * time.Millisecond

// Lock waits until no other goroutine or process holds the lock file name, or
// until ctx ends. The file exists only while it is held, or if its holder died,
// which frees it. Call unlock once, before closing root.
func Lock(ctx context.Context, root *os.Root, name string) (unlock func() error, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A waiter holds a second lock, which newcomers must pass. Otherwise a busy
	// process would take the first again before anyone polling saw it free.
	queue := name + ".wait"
	if _, err := root.Lstat(queue); errors.Is(err, fs.ErrNotExist) {
		if unlock, err := TryLock(root, name); unlock != nil || err != nil {
			return unlock, err
		}
	}
	leave, err := poll(ctx, root, queue)
	if err != nil {
		return nil, err
	}
	defer func() { _ = leave() }() // a file left behind blocks nobody
	return poll(ctx, root, name)
}

func poll(ctx context.Context, root *os.Root, name string) (func() error, error) {
	for wait := time.Millisecond; ; wait = min(2*wait, maxPoll) {
		if unlock, err := TryLock(root, name); unlock != nil || err != nil {
			return unlock, err
		}
		if !retry.Sleep(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

// TryLock is [Lock] without the wait: unlock is nil if somebody holds name.
func TryLock(root *os.Root, name string) (unlock func() error, err error) {
	for {
		f, err := Open(root, name, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return nil, err
		}
		if ok, err := tryLock(f); !ok {
			f.Close()
			return nil, err
		}
		if Same(root, name, f) {
			return func() (err error) {
				if Same(root, name, f) {
					err = root.Remove(name)
				}
				return errors.Join(err, f.Close())
			}, nil
		}
		f.Close() // its last holder removed it after we had opened it
	}
}
