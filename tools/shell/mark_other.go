//go:build unix && !linux

package shell

// Only Linux can find the processes that left a command's group.
type mark struct{}

func newMark(int) mark { return mark{} }

func (mark) sweep() bool { return false }
