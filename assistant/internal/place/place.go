// Package place says where a path really lies, and reads and writes small files there.
package place

import (
	"os"
	"path/filepath"
)

// Real returns path made absolute, with the links in the part that exists resolved.
func Real(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// Within reports whether path is dir or lies below it. Neither has to exist.
func Within(path, dir string) bool {
	dir = Real(dir)
	want, err := os.Stat(dir)
	for path = Real(path); path != dir; path = filepath.Dir(path) {
		// Names can differ in case and still be one folder.
		if got, statErr := os.Stat(path); err == nil && statErr == nil && os.SameFile(got, want) {
			break
		}
		if filepath.Dir(path) == path {
			return false
		}
	}
	return true
}

// Overlap reports whether either path lies within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }
