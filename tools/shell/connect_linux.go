package shell

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent/tools/internal/netrule"
)

// maxServers bounds the listening sockets that are remembered for one command.
const maxServers = 1 << 16

var publicPorts = []uint16{22, 443}

// canDial reports whether the supervisor could judge and make the connections of child.
func canDial(child caller) bool {
	fd, err := child.borrow(0)
	if err != nil {
		return false
	}
	unix.Close(fd)
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return false
	}
	defer l.Close()
	_, err = serverAt(l.Addr().(*net.TCPAddr).AddrPort())
	return err == nil
}

// listen remembers a socket as the command's own. It needs no right to trace the
// caller, which Yama withholds for one whose parent has exited.
func (s *supervisor) listen(c caller, args [6]uint64) error {
	var link [32]byte
	n, err := unix.Readlinkat(c.proc, fmt.Sprint("fd/", int32(args[0])), link[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && len(s.servers) < maxServers {
		s.servers[string(link[:n])] = true
	}
	return errProceed
}

// connect makes a TCP connection if its address is allowed. Landlock refuses any
// that the command makes itself, so other sockets are left to it where it can.
func (s *supervisor) connect(ctx context.Context, c caller, args [6]uint64) error {
	protocol := 0
	socket, err := c.borrow(int32(args[0]))
	if err == nil {
		defer unix.Close(socket)
		protocol, _ = unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	}
	switch {
	case protocol != unix.IPPROTO_TCP && s.abi >= abiPorts:
		return errProceed
	case protocol != unix.IPPROTO_TCP && protocol != unix.IPPROTO_UDP:
		return unix.EACCES
	}
	raw, err := c.read(args[1], int(min(uint32(args[2]), unix.SizeofSockaddrInet6)))
	if err != nil {
		return err
	}
	to, err := parseAddress(raw)
	if err == nil && to.IsValid() && protocol == unix.IPPROTO_TCP {
		if err = s.permit(to); err != nil && s.isMirror(ctx, to) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return dial(ctx, socket, raw)
}

// parseAddress reads a struct sockaddr. The zero result asks to disconnect.
// An unspecified address, which means any of this machine's, is rewritten as loopback.
func parseAddress(raw []byte) (netip.AddrPort, error) {
	var field []byte
	switch size := len(raw); {
	case size < unix.SizeofSockaddrInet4:
		return netip.AddrPort{}, unix.EINVAL
	case binary.NativeEndian.Uint16(raw) == unix.AF_UNSPEC:
		return netip.AddrPort{}, nil
	case binary.NativeEndian.Uint16(raw) == unix.AF_INET:
		field = raw[4:8]
	case binary.NativeEndian.Uint16(raw) == unix.AF_INET6 && size >= 24:
		field = raw[8:24]
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	ip, _ := netip.AddrFromSlice(field)
	switch ip = ip.Unmap(); ip {
	case netip.IPv4Unspecified():
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		ip = netip.IPv6Loopback()
	}
	copy(field[len(field)-ip.BitLen()/8:], ip.AsSlice())
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[2:])), nil
}

func (s *supervisor) permit(to netip.AddrPort) error {
	switch {
	case slices.Contains(s.ports, to.Port()), slices.Contains(publicPorts, to.Port()) && netrule.Public(to.Addr()):
		return nil
	case !to.Addr().IsLoopback():
		return unix.EACCES
	}
	server, err := serverAt(to)
	if errors.Is(err, unix.ENOENT) {
		return unix.ECONNREFUSED // the command may be waiting for its server to start
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || !s.servers[server] {
		return unix.EACCES
	}
	return nil
}

// isMirror reports whether to is the address of a package mirror. A public mirror may
// give each look-up another address, so any public one on its port counts.
func (s *supervisor) isMirror(ctx context.Context, to netip.AddrPort) bool {
	for _, mirror := range s.mirrors {
		if mirror.port != to.Port() {
			continue
		}
		ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", mirror.host) // one that fails opens nothing
		for _, ip := range ips {
			if ip.Unmap() == to.Addr() || netrule.Public(ip) && netrule.Public(to.Addr()) {
				return true
			}
		}
	}
	return false
}

// dial connects socket, which may block, until ctx ends.
func dial(ctx context.Context, socket int, raw []byte) error {
	done := make(chan unix.Errno)
	go func() {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw)))
		done <- errno
	}()
	for {
		select {
		case errno := <-done:
			return failure(errno)
		case <-ctx.Done():
			_ = unix.Shutdown(socket, unix.SHUT_RDWR) // again and again, since it may come before the connect
			time.Sleep(time.Millisecond)
		}
	}
}

// A socketID is struct inet_diag_sockid.
type socketID struct {
	Port, _    [2]byte
	Address, _ [16]byte
	_          uint32
	Cookie     uint64
}

// serverAt names the socket that would accept a TCP connection to a local
// address, or returns ENOENT. See sock_diag(7).
func serverAt(to netip.AddrPort) (string, error) {
	var request struct {
		Header                 unix.NlMsghdr
		Family, Protocol, _, _ uint8
		_                      uint32
		ID                     socketID
	}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request.Family, request.Protocol, request.ID.Cookie = unix.AF_INET6, unix.IPPROTO_TCP, 1<<64-1 // any
	if to.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.Port[:], to.Port())
	copy(request.ID.Address[:], to.Addr().AsSlice())
	var reply struct {
		Header unix.NlMsghdr
		Errno  int32 // in an error
		_      socketID
		_      [4]uint32
		Inode  uint32
	}

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return "", err
	}
	diag := os.NewFile(uintptr(fd), "sock_diag")
	defer diag.Close()
	if err := binary.Write(diag, binary.NativeEndian, request); err != nil {
		return "", err
	}
	// Either kind of reply is long enough, since an error quotes the request.
	if err := binary.Read(diag, binary.NativeEndian, &reply); err != nil {
		return "", err
	}
	if reply.Header.Type == unix.NLMSG_ERROR {
		return "", unix.Errno(-reply.Errno)
	}
	return fmt.Sprintf("socket:[%d]", reply.Inode), nil
}
