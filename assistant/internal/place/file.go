package place

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// ReadText returns a hand-saved file of at most limit bytes, with \n for its line ends.
// Its errors name the file.
func ReadText(root *os.Root, name string, limit int64) (string, error) {
	text, err := readText(root, name, limit)
	if err != nil {
		return "", fmt.Errorf("%s: %w", filepath.Join(root.Name(), name), err)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

func readText(root *os.Root, name string, limit int64) (string, error) {
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer f.Close()
	bounded := &io.LimitedReader{R: f, N: limit + 1}
	text, err := fsutil.Text(bounded)
	if bounded.N == 0 {
		return "", fmt.Errorf("larger than %d KiB", limit>>10)
	}
	return text, err
}

// ReadPath is [ReadText] for a path of the user's own, whose links are followed.
func ReadPath(path string, limit int64) (string, error) {
	dir, name := filepath.Split(Real(path))
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	return ReadText(root, name, limit)
}

// Write durably replaces a private file, making its folder if need be.
func Write(path string, data []byte) error {
	dir, name := filepath.Split(path)
	root, err := Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fsutil.WriteFile(root, name, data)
}

// Open opens a folder, making it private if it is new.
func Open(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}
