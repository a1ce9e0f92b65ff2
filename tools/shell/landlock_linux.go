package shell

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// The versions of Landlock that added what we use.
const (
	abiTruncate = 3 // before it, a command could empty any of the user's files
	abiPorts    = 4
	abiIoctl    = 5
	abiScopes   = 6
	abiSockets  = 9
	abiUDP      = 10
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	neverRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch arch, _ := architecture(); {
	case arch == 0:
		return 0, errors.New("commands can be confined only on amd64 and arm64")
	case errno != 0:
		return 0, fmt.Errorf("this kernel or container offers no Landlock: %w", errno)
	case abi < abiTruncate:
		return 0, fmt.Errorf("this kernel has Landlock version %d, and version %d (Linux 6.2) is needed", abi, abiTruncate)
	}
	return int(abi), nil
}

type ruleset struct {
	fd   int
	deny []string
}

func (b *sandbox) ruleset() (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1}
	ports := b.portRules()
	for right := range ports {
		attr.Handled_access_net |= right
	}
	if b.abi >= abiIoctl {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if b.abi >= abiScopes && !b.loose {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if b.abi >= abiSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, errno
	}
	r := ruleset{fd: int(fd), deny: b.deny}
	if err := errors.Join(r.addGrants(b.grants, attr.Handled_access_fs&^neverRights), r.addPorts(ports)); err != nil {
		unix.Close(r.fd)
		return ruleset{}, err
	}
	return r, nil
}

// portRules returns the ports that Landlock itself leaves open, for each right that it handles.
func (b *sandbox) portRules() map[uint64][]uint16 {
	if b.ports == nil || b.abi < abiPorts {
		return nil
	}
	tcp := slices.Clone(b.ports)
	if !b.dials {
		// Only ports can keep the command from a cloud's metadata service and the
		// databases beside the host. Its own servers get these if they ask for any.
		tcp = append(tcp, publicPorts...)
		for port := uint16(32768); port <= 60999; port++ {
			tcp = append(tcp, port)
		}
		for _, mirror := range b.mirrors {
			if mirror.port != httpPort { // the metadata service has it too
				tcp = append(tcp, mirror.port)
			}
		}
	}
	rules := map[uint64][]uint16{unix.LANDLOCK_ACCESS_NET_CONNECT_TCP: tcp}
	if b.abi >= abiUDP {
		const muslProbe = 65535 // its getaddrinfo fails if it cannot connect there
		rules[unix.LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP] = append(slices.Clip(b.ports), muslProbe)
	}
	return rules
}

func (r ruleset) addPorts(rules map[uint64][]uint16) error {
	const ruleNetPort = 2
	for right, ports := range rules {
		for _, port := range ports {
			rule := [2]uint64{right, uint64(port)} // struct landlock_net_port_attr
			if _, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), ruleNetPort, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
				return fmt.Errorf("port %d: %w", port, errno)
			}
		}
	}
	return nil
}

func (r ruleset) addGrants(grants []grant, writeRights uint64) error {
	for _, g := range grants {
		rights := uint64(readRights)
		if g.write {
			rights = writeRights
		}
		err := r.allow(g.path, rights)
		if err == nil && g.write && g.path != "/" {
			err = r.add(g.path, unix.LANDLOCK_ACCESS_FS_READ_DIR) // ls must work in a workspace with a hole
		}
		if err != nil {
			return fmt.Errorf("%s: %w", g.path, err)
		}
	}
	return nil
}

// allow grants path or, if it holds something denied, each of its other entries.
func (r ruleset) allow(path string, rights uint64) error {
	if slices.Contains(r.deny, path) {
		return nil
	}
	if !slices.ContainsFunc(r.deny, func(d string) bool { return paths.Within(d, path) }) {
		return r.add(path, rights)
	}
	entries, _ := os.ReadDir(path) // what cannot be listed stays closed
	for _, e := range entries {
		if err := r.allow(filepath.Join(path, e.Name()), rights); err != nil {
			return err
		}
	}
	return nil
}

// add leaves closed what is missing, or has become a link since it was resolved.
func (r ruleset) add(path string, rights uint64) error {
	fd, err := openExact(path)
	if slices.Contains([]error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES}, err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if rights == 0 || st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return failure(errno)
}

// restrict binds the calling thread, and its children.
func (r ruleset) restrict() error {
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0)
	return failure(errno)
}
