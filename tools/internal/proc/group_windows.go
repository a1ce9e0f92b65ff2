package proc

import (
	"fmt"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A Group is a job object, which holds a process and its descendants and ends with its handle.
type Group struct{ job windows.Handle }

// Start starts cmd in a group of its own.
func Start(cmd *exec.Cmd) (*Group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a job object: %w", err)
	}
	g := &Group{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		g.End()
		return nil, err
	}
	// This fails if the process has already ended.
	_ = cmd.Process.WithHandle(func(h uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(h)) })
	return g, nil
}

// Terminate does nothing: Windows has no polite signal.
func (g *Group) Terminate() {}

// End ends the job, and cannot tell whether anything was left. Call it once.
func (g *Group) End() bool {
	_ = windows.CloseHandle(g.job)
	return false
}
