package shell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/tools/internal/git"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

const maxNamedChanges = 10

// gitWarning tells the host what the command has left for git to run, and returns a note
// for the result. Landlock cannot close these files without closing the rest of .git.
func (s *shell) gitWarning(ctx context.Context, before git.Snapshot, f folders) string {
	after := git.TakeSnapshot(s.rules.Workspace)
	var named []string
	for _, change := range after.Since(before) {
		name := change.File
		if paths.Within(name, s.rules.Workspace) {
			name, _ = filepath.Rel(s.rules.Workspace, name)
		} else if s.confined() && !paths.Within(name, f.home) {
			continue // the command cannot have written it, and must not learn what is there
		}
		name = strconv.Quote(text.Short(name, 200))
		if change.Key != "" {
			name += " (" + text.Short(change.Key, 100) + ")"
		}
		named = append(named, name)
	}
	if more := len(named) - maxNamedChanges; more > 0 {
		named = append(named[:maxNamedChanges], fmt.Sprint(more, " more"))
	}
	if after.Partial && !before.Partial {
		named = append(named, fmt.Sprintf("perhaps some beyond the first %d folders, which were not checked", git.MaxFolders))
	}
	if named == nil {
		return ""
	}
	warning := "A command changed git hooks or settings: " + strings.Join(named, ", ") +
		". They can run programs with all of the user's rights at the next git command, so check them first."
	if s.opts.Warn != nil {
		s.opts.Warn(context.WithoutCancel(ctx), warning) // a cancel does not undo the change
	}
	return "[" + warning + " Tell the user.]\n"
}

// A homeEntry is the state of a file or folder at the top of a command's home.
type homeEntry struct {
	name     string
	isFile   bool
	size     int64
	modified time.Time
}

func listHome(f folders) map[homeEntry]bool {
	list := map[homeEntry]bool{}
	entries, _ := os.ReadDir(f.home) // none if the command has the user's
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			list[homeEntry{e.Name(), !e.IsDir(), info.Size(), info.ModTime()}] = true
		}
	}
	return list
}

// namesHome matches ~ and $HOME in a command, but not HEAD~1.
var namesHome = regexp.MustCompile(`(^|[\s=:<>("'])~($|[\s/;)"'])|\$\{?HOME\b`)

// homeNote says where ~ is, if the command wrote there or may have looked for the user's
// files there. Programs keep caches in their home unasked, and those get no note.
func (s *shell) homeNote(command string, succeeded bool, before map[homeEntry]bool, f folders) string {
	usersHome, _ := paths.Resolve("", "~")
	if f.home == "" || f.home == usersHome {
		return ""
	}
	named := namesHome.MatchString(command)
	due := named && !succeeded
	for e := range listHome(f) {
		due = due || !before[e] && (named || e.isFile && !strings.HasPrefix(e.name, "."))
	}
	if !due {
		return ""
	}
	return fmt.Sprintf("[In commands, ~ is %s. For the user and the file tools it is another folder, so keep files for them in the workspace, %s.]\n",
		f.home, s.rules.Workspace)
}
