package shell

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// architecture returns how seccomp names this processor, and its number for setrlimit.
func architecture() (arch, setrlimit uint32) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, 160
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, 164
	}
	return 0, 0
}

// Offsets in struct seccomp_data, on a little-endian processor.
const (
	callNumber = 0
	callArch   = 4
	arg0       = 16
	arg1       = 24
	arg2       = 32
	arg2High   = 36
	arg3       = 40
)

// A condition holds if the word at offset has any of the bits of value (BPF_JSET)
// or equals it (BPF_JEQ); or with not set, if it does not.
type condition struct {
	offset, value uint32
	test          uint16
	not           bool
}

func is(offset, value uint32) condition    { return condition{offset, value, unix.BPF_JEQ, false} }
func isNot(offset, value uint32) condition { return condition{offset, value, unix.BPF_JEQ, true} }
func has(offset, bits uint32) condition    { return condition{offset, bits, unix.BPF_JSET, false} }

type filter []unix.SockFilter

// refuse makes a system call fail if all the conditions hold.
func (f *filter) refuse(errno unix.Errno, all ...condition) {
	for i, c := range all {
		jump := unix.SockFilter{Code: unix.BPF_JMP | c.test | unix.BPF_K, K: c.value, Jf: uint8(2*(len(all)-i) - 1)}
		if c.not {
			jump.Jt, jump.Jf = jump.Jf, 0
		}
		*f = append(*f, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: c.offset}, jump)
	}
	*f = append(*f, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)})
}

// filter closes what Landlock leaves open.
func (b *sandbox) filter() filter {
	arch, setrlimit := architecture()
	var f filter
	// Other ways to make the same calls: 32-bit, x32 and io_uring.
	f.refuse(unix.ENOSYS, isNot(callArch, arch))
	f.refuse(unix.ENOSYS, has(callNumber, 1<<30))
	f.refuse(unix.ENOSYS, is(callNumber, unix.SYS_IO_URING_SETUP))

	// A CPU limit would kill the host as well as a signal does.
	prlimit := is(callNumber, unix.SYS_PRLIMIT64)
	f.refuse(unix.EPERM, prlimit, isNot(arg0, 0))
	// The mark stays on.
	f.refuse(unix.EPERM, prlimit, is(arg1, unix.RLIMIT_LOCKS), isNot(arg2, 0))
	f.refuse(unix.EPERM, prlimit, is(arg1, unix.RLIMIT_LOCKS), isNot(arg2High, 0))
	f.refuse(unix.EPERM, is(callNumber, setrlimit), is(arg0, unix.RLIMIT_LOCKS))
	// The user's key ring holds credentials, and is no file.
	for _, call := range []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY} {
		f.refuse(unix.EPERM, is(callNumber, call))
	}

	socket := is(callNumber, unix.SYS_SOCKET)
	if b.abi < abiSockets {
		// Docker or D-Bus would run anything, and this kernel cannot tell their sockets from
		// the command's own. A connected pair is harmless, unless it is for datagrams.
		f.refuse(unix.EACCES, socket, is(arg0, unix.AF_UNIX))
		f.refuse(unix.EACCES, is(callNumber, unix.SYS_SOCKETPAIR), has(arg1, unix.SOCK_DGRAM))
	}
	if b.limitsPorts() { // ways to connect that the rule on ports does not see
		f.refuse(unix.EPROTONOSUPPORT, socket, is(arg2, unix.IPPROTO_MPTCP))
		f.refuse(unix.EPROTONOSUPPORT, socket, is(arg2, unix.IPPROTO_SMC))
		f.refuse(unix.EAFNOSUPPORT, socket, is(arg0, unix.AF_SMC))
		f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDTO), has(arg3, unix.MSG_FASTOPEN))
		f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDMSG), has(arg2, unix.MSG_FASTOPEN))
		f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDMMSG), has(arg3, unix.MSG_FASTOPEN))
	}
	if b.offline {
		f.refuse(unix.EACCES, socket, isNot(arg0, unix.AF_UNIX))
	}
	return append(f, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
}

// install binds the calling thread, and its children.
func (f filter) install() error {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
