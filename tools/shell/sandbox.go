package shell

import (
	"slices"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// A kernel is what this machine offers for confining commands.
type kernel struct {
	abi        int  // of Landlock; 0 if there is none
	supervises bool // the host can make a command's system calls for it
	dials      bool // including connect, so that addresses can be checked
}

// A sandbox is what one command may reach.
type sandbox struct {
	kernel
	grants  []grant
	deny    []string // holes in the grants
	loose   bool     // restrict only the content of files
	offline bool
	ports   []uint16 // open at any address; nil means all
	mirrors []server // open as well
}

// A grant opens a path, which has no links, and all that is under it.
type grant struct {
	path  string
	write bool
}

// sandbox returns nil if the command runs unconfined.
func (s *shell) sandbox(f folders, env []string, user userSettings) *sandbox {
	if s.abi == 0 {
		return nil
	}
	return &sandbox{kernel: s.kernel, grants: s.grants(f, user.readable), deny: s.holes(),
		loose: s.opts.Unrestricted, offline: s.opts.Offline, ports: s.openPorts(env), mirrors: user.mirrors}
}

// owns reports whether path, which has no links, lies in one of the command's own folders.
func (b *sandbox) owns(path string) bool {
	return slices.ContainsFunc(b.grants, func(g grant) bool {
		return g.write && paths.Within(path, g.path) && !slices.Contains(devices, g.path) && !paths.Rules{Deny: b.deny}.Denied(g.path, path)
	})
}
