package git

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// MaxFolders is how many folders a snapshot searches for repositories.
const MaxFolders = 50_000

// harmless lists the settings that everyday commands write and that name no program.
// Any other may name one, and git keeps adding such settings.
var harmless = strings.Fields(`core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase
	core.precomposeunicode core.symlinks core.autocrlf core.eol core.quotepath core.sparsecheckout core.sparsecheckoutcone
	user.name user.email init.defaultbranch index.sparse gc.auto commit.gpgsign fetch.prune lfs.repositoryformatversion
	remote.url remote.pushurl remote.fetch remote.push remote.mirror remote.tagopt remote.promisor remote.partialclonefilter
	branch.remote branch.pushremote branch.merge branch.rebase branch.description submodule.url submodule.active submodule.branch
	pull.rebase pull.ff push.default push.autosetupremote extensions.* color.* advice.*`)

// A Snapshot holds the hooks and the settings that can run programs, for every repository in and around a workspace.
type Snapshot struct {
	items map[item]bool

	// Partial is set if the workspace has too many folders, and the deepest were left out.
	Partial bool
}

// An item is a hook or a setting. One that has changed is another item.
type item struct {
	file    string
	setting Setting
	hook    string // the mode and content of a hook
}

// A Change is a new or altered hook or setting.
type Change struct {
	File string
	Key  string // of a setting; empty for a hook
}

// TakeSnapshot looks at workspace, which has no links in its path.
func TakeSnapshot(workspace string) Snapshot {
	s := newSurvey(MaxFolders)
	s.addEnclosing(workspace)
	s.addTree(workspace)
	snap := Snapshot{items: map[item]bool{}, Partial: s.budget < 0}
	for file := range s.hooks {
		snap.items[item{file: file, hook: fingerprint(file)}] = true
	}
	for file, settings := range s.configs {
		for _, setting := range settings {
			if !isHarmless(setting, file, workspace) {
				snap.items[item{file: file, setting: setting}] = true
			}
		}
	}
	return snap
}

// Since returns, in order, what is new or different. What was removed runs nothing, and is left out.
func (s Snapshot) Since(before Snapshot) []Change {
	var changes []Change
	for it := range s.items {
		switch {
		case before.items[it]:
		case it.setting != Setting{}:
			changes = append(changes, Change{File: it.file, Key: it.setting.Key()})
		case it.hook != "":
			changes = append(changes, Change{File: it.file})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.File+" "+a.Key, b.File+" "+b.Key) })
	return slices.Compact(changes)
}

func isHarmless(s Setting, file, workspace string) bool {
	if s.Key() == "core.worktree" { // every submodule has one
		return paths.Within(resolve(s.Path(filepath.Dir(file))), workspace)
	}
	namesHelper := strings.HasPrefix(s.Value, "ext::") // an address that is a command
	return !namesHelper && (slices.Contains(harmless, s.Key()) || slices.Contains(harmless, s.Section+".*"))
}

// fingerprint returns "" if there is no such file.
func fingerprint(file string) string {
	info, err := os.Lstat(file)
	if err != nil {
		return ""
	}
	if target, err := os.Readlink(file); err == nil {
		return "link to " + target
	}
	content, err := paths.ReadSettings(file)
	if err != nil {
		return fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
	}
	return fmt.Sprint(info.Mode(), sha256.Sum256([]byte(content)))
}
