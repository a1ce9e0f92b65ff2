//go:build !linux

package shell

import (
	"errors"
	"os/exec"
)

var errNoLandlock = errors.New("commands can be confined only on Linux")

func landlockABI() (int, error) { return 0, errNoLandlock }

func (*sandbox) start(*exec.Cmd) error { return errNoLandlock }
