package shell

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// freezeMounts gives the calling thread a view of the files that is read-only
// outside the given folders, since Landlock does not cover modes, owners, times or
// attributes. It does nothing for a host that may not mount, which is any but root.
func freezeMounts(writable []string) error {
	// Without MS_SLAVE, the mounts below would appear in the host's view too.
	if unix.Unshare(unix.CLONE_NEWNS) != nil || unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil {
		return nil //nolint:nilerr // Landlock still holds
	}
	copies := map[string]int{}
	for _, dir := range writable {
		if dir == "/" {
			return nil
		}
		if dir != writable[0] && paths.Within(dir, writable[0]) {
			continue
		}
		fd, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return nil //nolint:nilerr // a container's filter may allow only the older calls
		}
		defer unix.Close(fd)
		copies[dir] = fd
	}
	if unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}) != nil {
		return nil //nolint:nilerr // as above
	}
	for dir, fd := range copies {
		if err := unix.MoveMount(fd, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("mounting %s: %w", dir, err)
		}
	}
	return nil
}
