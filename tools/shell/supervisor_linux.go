package shell

import (
	"context"
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// maxConnecting bounds the host's threads that one command can hold.
const maxConnecting = 64

// errProceed lets the kernel run a call, under Landlock's rules.
var errProceed = errors.New("proceed")

// A supervisor answers the system calls that neither Landlock nor a filter can judge.
//
// A caller's other threads can change its arguments at any time. So the supervisor
// never checks a call and then lets it run: it makes the call itself, on a copy.
type supervisor struct {
	*sandbox
	listener int

	mu      sync.Mutex
	servers map[string]bool // the command's listening sockets, as /proc names them
}

// A notice is struct seccomp_notif, and a verdict struct seccomp_notif_resp.
type (
	notice struct {
		id                   uint64
		thread, _, number, _ uint32
		_                    uint64
		args                 [6]uint64
	}
	verdict struct {
		id, _ uint64
		errno int32
		flags uint32
	}
)

// supervise answers calls until stop, which closes listener. Later ones fail.
func (b *sandbox) supervise(listener int) (stop func(), _ error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		unix.Close(listener)
		return nil, err
	}
	s := &supervisor{sandbox: b, listener: listener, servers: map[string]bool{}}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { s.serve(ctx, wake) })
	return func() {
		cancel()
		_, _ = unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
		wg.Wait()
		unix.Close(wake)
	}, nil
}

func (s *supervisor) serve(ctx context.Context, wake int) {
	// From Linux 6.6 the caller can hand its processor straight to us, and get it back.
	const setFlags = 0x40082104
	_ = unix.IoctlSetInt(s.listener, setFlags, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	var calls errgroup.Group
	calls.SetLimit(maxConnecting)
	for ctx.Err() == nil {
		ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}, {Fd: int32(wake), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil && !errors.Is(err, unix.EINTR) || ready[0].Revents&unix.POLLHUP != 0 {
			break
		}
		var n notice
		if ready[0].Revents&unix.POLLIN == 0 || s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != nil {
			continue
		}
		if handle := func() error { return s.reply(n.id, s.answer(ctx, &n)) }; n.number == unix.SYS_CONNECT {
			calls.Go(handle) // it may block
		} else {
			_ = handle()
		}
	}
	_ = calls.Wait() // a reply fails only if its caller has died
	unix.Close(s.listener)
}

func (s *supervisor) answer(ctx context.Context, n *notice) error {
	c, err := openCaller(int(n.thread))
	if err != nil {
		return err
	}
	defer c.close()
	// If the call still waits, its thread's id has not gone to another.
	const idValid = 0x40082102
	if err := s.ioctl(idValid, unsafe.Pointer(&n.id)); err != nil {
		return err
	}
	switch n.number {
	case unix.SYS_CONNECT:
		return s.connect(ctx, c, n.args)
	case unix.SYS_LISTEN:
		return s.listen(c, n.args)
	}
	return s.changeMetadata(c, metadataCalls[n.number], n.args)
}

func (s *supervisor) reply(id uint64, err error) error {
	v := verdict{id: id}
	switch errno, ok := errors.AsType[unix.Errno](err); {
	case ok:
		v.errno = -int32(errno)
	case errors.Is(err, errProceed):
		v.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case err != nil:
		v.errno = -int32(unix.EPERM)
	}
	return s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v))
}

func (s *supervisor) ioctl(request uintptr, arg unsafe.Pointer) error {
	for {
		// The runtime's own signals interrupt it, and a lost reply would hang the caller.
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(arg)); errno != unix.EINTR {
			return failure(errno)
		}
	}
}
