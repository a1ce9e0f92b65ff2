package paths

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

const maxSettingsBytes = 1 << 20

// ReadSettings reads a small regular file. A command may have put anything at path,
// so it neither waits for a pipe nor reads without end.
func ReadSettings(path string) (string, error) {
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() > maxSettingsBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxSettingsBytes)
	}
	data, err := io.ReadAll(io.LimitReader(f, info.Size()))
	return string(data), err
}
