package shell

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"

	"github.com/nanoagent/nanoagent/tools/internal/proc"
)

func interpreter() string { return cmp.Or(os.Getenv("ComSpec"), "cmd.exe") }

func command(script string) *exec.Cmd {
	cmd := exec.Command(interpreter())
	// cmd.exe does not parse its arguments as Go quotes them.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + script + `"`, HideWindow: true}
	return cmd
}

// A family is a command and all that it starts.
type family struct{ group *proc.Group }

func start(cmd *exec.Cmd, box *sandbox) (*family, error) {
	if box != nil {
		_, err := box.start(cmd)
		return nil, err
	}
	group, err := proc.Start(cmd)
	return &family{group}, err
}

func (f *family) end() bool { return f.group.End() }

func makePrivate(dir string) error { return os.MkdirAll(dir, 0o700) }
