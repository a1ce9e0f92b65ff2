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

// A condition holds if the word at offset passes the test against value;
// or with not set, if it fails.
type condition struct {
	offset, value uint32
	test          uint16
	not           bool
}

func is(offset, value uint32) condition    { return condition{offset, value, unix.BPF_JEQ, false} }
func isNot(offset, value uint32) condition { return condition{offset, value, unix.BPF_JEQ, true} }
func has(offset, bits uint32) condition    { return condition{offset, bits, unix.BPF_JSET, false} }
func from(offset, value uint32) condition  { return condition{offset, value, unix.BPF_JGE, false} }

type filter []unix.SockFilter

// refuse makes a system call fail if all the conditions hold.
func (f *filter) refuse(errno unix.Errno, all ...condition) {
	f.add(unix.SECCOMP_RET_ERRNO|uint32(errno), all...)
}

// refer hands a system call to the supervisor.
func (f *filter) refer(call uint32) { f.add(unix.SECCOMP_RET_USER_NOTIF, is(callNumber, call)) }

func (f *filter) add(action uint32, all ...condition) {
	for i, c := range all {
		jump := unix.SockFilter{Code: unix.BPF_JMP | c.test | unix.BPF_K, K: c.value, Jf: uint8(2*(len(all)-i) - 1)}
		if c.not {
			jump.Jt, jump.Jf = jump.Jf, 0
		}
		*f = append(*f, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: c.offset}, jump)
	}
	*f = append(*f, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// filter closes what Landlock leaves open.
func (b *sandbox) filter() filter {
	arch, setrlimit := architecture()
	var f filter
	// Other ways to make the same calls: 32-bit, x32, those from file_setattr on, and io_uring.
	f.refuse(unix.ENOSYS, isNot(callArch, arch))
	f.refuse(unix.ENOSYS, from(callNumber, unix.SYS_FILE_SETATTR))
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
	if b.supervises {
		f.guardMetadata()
	}
	f.guardSockets(b)
	return f
}

// guardMetadata refers changes of mode, owner and times, and refuses those of
// attributes as a file system without any would.
func (f *filter) guardMetadata() {
	for call := range metadataCalls {
		f.refer(call)
	}
	for _, call := range []uint32{unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT} {
		f.refuse(unix.EOPNOTSUPP, is(callNumber, call))
	}
	const fsSetXattr = 0x401c5820
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, fsSetXattr, unix.FS_IOC_ENABLE_VERITY} {
		f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_IOCTL), is(arg1, request))
	}
	// Once the host is gone, a supervisor of the command's own would get those calls.
	f.refuse(unix.EPERM, is(callNumber, unix.SYS_SECCOMP), has(arg1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
}

func (f *filter) guardSockets(b *sandbox) {
	socket := is(callNumber, unix.SYS_SOCKET)
	if b.abi < abiSockets {
		// Docker or D-Bus would run anything, and this kernel cannot tell their sockets from
		// the command's own. A connected pair is harmless, unless it is for datagrams.
		f.refuse(unix.EACCES, socket, is(arg0, unix.AF_UNIX))
		f.refuse(unix.EACCES, is(callNumber, unix.SYS_SOCKETPAIR), has(arg1, unix.SOCK_DGRAM))
	}
	if b.offline {
		f.refuse(unix.EACCES, socket, isNot(arg0, unix.AF_UNIX))
	}
	if b.ports == nil {
		return
	}
	// The rules see only TCP and UDP, not MPTCP, SCTP or a virtual machine's socket to its host.
	f.refuse(unix.EAFNOSUPPORT, socket, isNot(arg0, unix.AF_UNIX), isNot(arg0, unix.AF_NETLINK), isNot(arg0, unix.AF_INET), isNot(arg0, unix.AF_INET6))
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		f.refuse(unix.EPROTONOSUPPORT, socket, is(arg0, family), isNot(arg2, 0), isNot(arg2, unix.IPPROTO_TCP), isNot(arg2, unix.IPPROTO_UDP))
		f.refuse(unix.EPROTONOSUPPORT, socket, is(arg0, family), has(arg1, unix.SOCK_SEQPACKET&unix.SOCK_DCCP))
	}
	// Fast Open connects without connect.
	f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDTO), has(arg3, unix.MSG_FASTOPEN))
	f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDMSG), has(arg2, unix.MSG_FASTOPEN))
	f.refuse(unix.EOPNOTSUPP, is(callNumber, unix.SYS_SENDMMSG), has(arg3, unix.MSG_FASTOPEN))
	if b.dials {
		f.refer(unix.SYS_CONNECT)
		f.refer(unix.SYS_LISTEN)
	}
}

// install binds the calling thread, and its children. If they are supervised, it
// returns the descriptor on which referred calls arrive, and otherwise -1.
func (f filter) install(supervised bool) (listener int, _ error) {
	f.add(unix.SECCOMP_RET_ALLOW)
	var flags uintptr
	if supervised { // a signal must not restart a call that the supervisor is making
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || !supervised {
		return -1, failure(errno)
	}
	return int(fd), nil
}
