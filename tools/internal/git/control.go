package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

const (
	maxIncludeDepth = 10 // git's own limit

	// nearbyFolders bounds the search for repositories that lie beside a written file.
	nearbyFolders = 1000
)

// Controls reports whether a write to name, which is absolute, could make git run a
// program. That is so for a repository's own folder, and for the hooks and config files
// of the user and of the repositories around name, wherever links and settings put them.
func Controls(workspace, name string) bool {
	path := resolve(name)
	for entry := path; entry != workspace && filepath.Dir(entry) != entry; entry = filepath.Dir(entry) {
		// The write makes entry if it is missing, and may so complete a repository.
		dir, made := filepath.Dir(entry), filepath.Base(entry)
		if sameName(made, ".git") || sameName(made, "git~1") ||
			isGitDir(func(part string) bool { return sameName(made, part) || paths.Exists(filepath.Join(dir, part)) }) {
			return true
		}
	}
	s := newSurvey(nearbyFolders)
	s.addEnclosing(workspace)
	s.addEnclosing(filepath.Dir(name))
	s.addEnclosing(filepath.Dir(path))
	s.addTree(workspace)
	for _, set := range []map[string]bool{s.gitDirs, s.hookDirs, s.hooks} {
		for controlled := range set {
			// A work tree may lie inside its repository's folder.
			if within(path, controlled) && (!s.gitDirs[controlled] || !paths.Within(workspace, controlled)) {
				return true
			}
		}
	}
	for file := range s.configs {
		if within(path, file) {
			return true
		}
	}
	return false
}

// sameName reports whether some file system takes name for want. Case, invisible
// characters, final dots and spaces, and the name of a stream may not count.
func sameName(name, want string) bool {
	name, _, _ = strings.Cut(paths.Fold(name), ":")
	return strings.EqualFold(strings.TrimRight(name, ". "), want)
}

// within is paths.Within for a file system that may ignore case and Unicode form.
func within(path, dir string) bool {
	return paths.Within(strings.ToLower(paths.Fold(path)), strings.ToLower(paths.Fold(dir)))
}

// isGitDir reports whether git takes a folder with such entries for a repository, whatever its name.
func isGitDir(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// A survey collects what decides which programs git runs. Its paths have no links, and need not exist.
type survey struct {
	gitDirs, hookDirs, hooks map[string]bool
	configs                  map[string][]Setting

	userHookDirs []Setting // core.hooksPath outside any repository, which applies to each
	budget       int       // folders and included files left to read; negative once some were left out
}

// unreadable stands for the rest of a config file that cannot be read or parsed.
var unreadable = Setting{Section: "unreadable", Name: "settings"}

func newSurvey(budget int) *survey {
	s := &survey{budget: budget, gitDirs: map[string]bool{}, hookDirs: map[string]bool{}, hooks: map[string]bool{}, configs: map[string][]Setting{}}
	for _, file := range append(UserConfigs(), SystemConfig()) {
		s.userHookDirs = append(s.userHookDirs, s.addConfig(file, 0, map[string]bool{})...)
	}
	for _, setting := range s.userHookDirs {
		if filepath.IsAbs(setting.Value) || strings.HasPrefix(setting.Value, "~") {
			s.addHooks(setting.Path(""))
		}
	}
	return s
}

// addEnclosing adds the repositories that git could find from dir.
func (s *survey) addEnclosing(dir string) {
	for ; ; dir = filepath.Dir(dir) {
		s.addWorkTree(dir)
		if filepath.Dir(dir) == dir {
			return
		}
	}
}

// addTree adds the repositories under root, the nearest first.
func (s *survey) addTree(root string) {
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		entries := s.list(dir)
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), name) })
		}
		if has(".git") {
			s.addWorkTree(dir)
		}
		isRepository := isGitDir(has)
		if isRepository {
			s.addRepository(dir, dir)
		}
		for _, e := range entries {
			if e.IsDir() && (!isRepository || e.Name() != "objects") {
				queue = append(queue, filepath.Join(dir, e.Name()))
			}
		}
	}
}

// addWorkTree adds the repository of dir/.git. In a linked work tree or a submodule, that is a file which names it.
func (s *survey) addWorkTree(dir string) {
	gitDir := filepath.Join(dir, ".git")
	if !paths.Exists(gitDir) {
		return
	}
	if target := readPointer(gitDir, "gitdir: "); target != "" {
		s.gitDirs[resolve(gitDir)] = true
		gitDir = target
	}
	s.addRepository(resolve(gitDir), dir)
}

func (s *survey) addRepository(gitDir, workTree string) {
	common := gitDir
	if target := readPointer(filepath.Join(gitDir, "commondir"), ""); target != "" {
		common = resolve(target)
	}
	if gitDir == "" || common == "" {
		return
	}
	s.gitDirs[gitDir], s.gitDirs[common] = true, true
	s.addHooks(filepath.Join(common, "hooks"))
	seen := map[string]bool{}
	for _, setting := range slices.Concat(s.userHookDirs,
		s.addConfig(filepath.Join(common, "config"), 0, seen), s.addConfig(filepath.Join(gitDir, "config.worktree"), 0, seen)) {
		s.addHooks(setting.Path(workTree))
	}
}

// addConfig adds a file and all that it may include, and returns their settings of core.hooksPath.
func (s *survey) addConfig(file string, depth int, seen map[string]bool) (hookDirs []Setting) {
	real := resolve(file)
	if real == "" || depth > maxIncludeDepth || seen[file] {
		return nil
	}
	seen[file] = true
	settings, known := s.configs[real]
	if !known {
		var err error
		if settings, err = ReadConfig(real); err != nil && !errors.Is(err, fs.ErrNotExist) {
			settings = append(settings, unreadable)
		}
		s.configs[real] = settings
	}
	for _, setting := range settings {
		if setting.IsInclude() && s.spend() {
			hookDirs = append(hookDirs, s.addConfig(setting.Path(filepath.Dir(file)), depth+1, seen)...)
		} else if setting.Key() == "core.hookspath" {
			hookDirs = append(hookDirs, setting)
		}
	}
	return hookDirs
}

func (s *survey) addHooks(dir string) {
	if dir = resolve(dir); dir == "" || s.hookDirs[dir] {
		return
	}
	s.hookDirs[dir] = true
	for _, e := range s.list(dir) {
		if e.IsDir() || strings.HasSuffix(e.Name(), ".sample") {
			continue
		}
		hook := filepath.Join(dir, e.Name())
		s.hooks[hook] = true
		if target := resolve(hook); target != "" {
			s.hooks[target] = true
		}
	}
}

// spend counts one more folder or included file, and reports whether the limit allows it.
func (s *survey) spend() bool {
	s.budget--
	return s.budget >= 0
}

func (s *survey) list(dir string) []fs.DirEntry {
	if !s.spend() {
		return nil
	}
	entries, _ := os.ReadDir(dir) // git could not read it either
	return entries
}

// readPointer returns the path that file holds after prefix, or "".
func readPointer(file, prefix string) string {
	content, _ := paths.ReadSettings(file)
	target, ok := strings.CutPrefix(strings.TrimRight(content, "\r\n"), prefix)
	if !ok || target == "" {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(file), target)
	}
	return target
}

// resolve returns path without links, or "" if it has none to give.
func resolve(path string) string {
	if path == "" {
		return ""
	}
	real, _ := paths.Resolve("", path)
	return real
}
