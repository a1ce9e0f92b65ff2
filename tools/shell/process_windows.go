package shell

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func interpreter() string { return cmp.Or(os.Getenv("ComSpec"), "cmd.exe") }

func command(script string) *exec.Cmd {
	cmd := exec.Command(interpreter())
	// cmd.exe does not parse its arguments as Go quotes them.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + script + `"`, HideWindow: true}
	return cmd
}

// A family is a command and all that it starts: a job, which ends with its handle.
type family struct{ job windows.Handle }

func start(cmd *exec.Cmd, box *sandbox) (*family, error) {
	if box != nil {
		return nil, box.start(cmd)
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	f := &family{job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		f.end()
		return nil, err
	}
	// This fails if the command has already ended.
	_ = cmd.Process.WithHandle(func(h uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(h)) })
	return f, nil
}

func (f *family) end() bool {
	_ = windows.CloseHandle(f.job)
	return false
}

func makePrivate(dir string) error { return os.MkdirAll(dir, 0o700) }
