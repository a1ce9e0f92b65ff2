// Package paths compares file paths by where they really lead.
package paths

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	maxLinks = 40
	maxBytes = 4096
)

// Within reports whether path is dir or lies under it. Both are clean and absolute.
func Within(path, dir string) bool {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		path, dir = strings.ToLower(path), strings.ToLower(dir)
	}
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

// Abs returns name as seen from dir. A leading ~ is the user's home.
func Abs(dir, name string) (string, error) {
	if len(name) > maxBytes {
		return "", fmt.Errorf("the path is longer than %d bytes", maxBytes)
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		name = home + name[1:]
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	// Windows would log in to the named server just to look.
	if v := filepath.VolumeName(name); len(v) > len("C:") && dir != "" && !strings.EqualFold(v, filepath.VolumeName(dir)) {
		return "", errors.New("network and device paths are not allowed")
	}
	return filepath.Abs(name)
}

// Resolve is [Abs] with no link left in the result. The end of the path need not exist.
func Resolve(dir, name string) (string, error) {
	name, err := Abs(dir, name)
	if err != nil {
		return "", err
	}
	links := 0
	return follow(name, &links)
}

func follow(path string, links *int) (string, error) {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real, nil
	}
	if filepath.Dir(path) == path {
		return path, nil
	}
	dir, err := follow(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil {
		return path, nil // not a link; opening it will say what else is wrong
	}
	if *links++; *links > maxLinks {
		return "", errors.New("too many levels of symbolic links")
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	return follow(filepath.Clean(target), links)
}

// Through reports whether the way to path passes through dir. Whoever can write
// in dir then decides, with a link, where path leads.
func Through(path, dir string) bool {
	links := 0
	return through(path, dir, &links)
}

func through(path, dir string, links *int) bool {
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if real, err := filepath.EvalSymlinks(path); err == nil && Within(real, dir) {
			return true
		}
		// A link may lead into dir, and a second one out again.
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		if !filepath.IsAbs(target) {
			parent, _ := filepath.EvalSymlinks(filepath.Dir(path))
			target = filepath.Join(parent, target)
		}
		if *links++; *links > maxLinks || through(filepath.Clean(target), dir, links) {
			return true
		}
	}
	return false
}

// Rules are a host's folders, resolved. Of those that hold a path, the deepest decides.
type Rules struct {
	Workspace      string
	Readable, Deny []string
}

// NewRules resolves a host's options. Only the workspace has to exist.
func NewRules(workspace string, readable, deny []string) (Rules, error) {
	if workspace == "" {
		return Rules{}, errors.New("the Workspace option is empty")
	}
	if slices.Contains(readable, "") || slices.Contains(deny, "") {
		return Rules{}, errors.New("a path in Readable or Deny is empty")
	}
	workspace, err := Resolve("", workspace)
	if err != nil {
		return Rules{}, fmt.Errorf("workspace: %w", err)
	}
	if info, err := os.Stat(workspace); err != nil {
		return Rules{}, fmt.Errorf("workspace: %w", err)
	} else if !info.IsDir() {
		return Rules{}, fmt.Errorf("the workspace %s is not a folder", workspace)
	}
	r := Rules{Workspace: workspace}
	for _, path := range deny {
		real, err := Resolve("", path)
		if err != nil {
			return Rules{}, fmt.Errorf("denied path %s: %w", path, err)
		}
		if real == workspace {
			return Rules{}, fmt.Errorf("the workspace %s is itself denied", workspace)
		}
		r.Deny = append(r.Deny, real)
		abs, _ := Abs("", path)
		// If it is a link, the link must not be replaced either.
		if dir, err := Resolve("", filepath.Dir(abs)); err == nil {
			r.Deny = append(r.Deny, filepath.Join(dir, filepath.Base(abs)))
		}
	}
	slices.Sort(r.Deny)
	r.Deny = slices.Compact(r.Deny)
	for _, path := range readable {
		abs, _ := Abs("", path)
		real, err := Resolve("", path)
		// In the workspace only a denied folder needs the grant, and only there is it safe from links.
		if err == nil && (!Through(abs, workspace) || real == abs && r.Denied(workspace, filepath.Dir(real))) {
			r.Readable = append(r.Readable, real)
		}
	}
	return r, nil
}

// Denied reports whether a denied path lies on the way from root down to path.
func (r Rules) Denied(root, path string) bool {
	return slices.ContainsFunc(r.Deny, func(d string) bool { return Within(path, d) && Within(d, root) })
}
