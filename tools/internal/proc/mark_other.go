//go:build unix && !linux

package proc

import "os/exec"

// Only Linux can find the processes that left a group.
type mark struct{}

func newMark() mark { return mark{} }

func (mark) announce(*exec.Cmd) {}
func (mark) put(int)            {}
func (mark) sweep() bool        { return false }
