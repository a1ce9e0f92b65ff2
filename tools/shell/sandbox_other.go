//go:build !linux

package shell

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("commands can be confined only on Linux")

func probe() (kernel, error) { return kernel{}, errNotLinux }

func (*sandbox) start(*exec.Cmd) (stop func(), _ error) { return nil, errNotLinux }
