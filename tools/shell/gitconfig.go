package shell

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nanoagent/nanoagent/tools/internal/git"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// maxGitFiles bounds the config files read for one command, which may include each other.
const maxGitFiles = 100

var (
	gitIdentityVariables = strings.Fields("GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL")
	gitIdentityKeys      = strings.Fields("user.name user.email author.name author.email committer.name committer.email")
)

// stockIdentity lets git commit where the user has no name of their own.
const stockIdentity = "[user]\n\tname = nanoagent\n\temail = nanoagent@localhost\n"

// addGitConfig gives the command the system's config, and then the user's settings.
func (c *collector) addGitConfig(user string) {
	system := git.Setting{Section: "include", Name: "path", Value: "/etc/gitconfig"}
	c.env = append(c.env, "GIT_CONFIG_SYSTEM="+c.addFile("gitconfig", stockIdentity+system.String()+user))
}

// userGitConfig returns the user's name and ignore rules, as the text of a config file.
func (c *collector) userGitConfig() string {
	var config string
	if email := os.Getenv("EMAIL"); email != "" {
		config += git.Setting{Section: "user", Name: "email", Value: email}.String()
	}
	if paths.Exists(git.DefaultIgnore()) {
		config += c.ignoreSetting(git.DefaultIgnore(), true)
	}
	budget := maxGitFiles
	for _, file := range append([]string{git.SystemConfig()}, git.UserConfigs()...) {
		config += c.filterGitConfig(file, true, &budget)
	}
	return config
}

// filterGitConfig returns the settings of file that carry over. An included file gets a
// copy of its own under the same condition, so that git decides in each repository.
func (c *collector) filterGitConfig(file string, trusted bool, budget *int) string {
	if *budget--; *budget < 0 {
		return ""
	}
	settings, _ := git.ReadConfig(file) // a missing file has none
	trusted = trusted && !c.planted(file)
	var config strings.Builder
	for _, s := range settings {
		switch {
		case slices.Contains(gitIdentityKeys, s.Key()):
			config.WriteString(s.String())
		case s.Key() == "core.excludesfile" && (filepath.IsAbs(s.Value) || strings.HasPrefix(s.Value, "~/")):
			config.WriteString(c.ignoreSetting(s.Path(""), trusted))
		case s.Key() == "core.excludesfile": // in each repository, or none
			config.WriteString(s.String())
		case s.IsInclude():
			if included := c.filterGitConfig(s.Path(filepath.Dir(file)), trusted, budget); included != "" {
				s.Subsection = absoluteCondition(s.Subsection, filepath.Dir(file))
				s.Value = c.addFile(fmt.Sprint("gitconfig-", len(c.files)), included)
				config.WriteString(s.String())
			}
		}
	}
	return config.String()
}

// ignoreSetting returns the setting that applies the rules in file. If a command could
// have chosen the file, it is not copied, and the sandbox decides whether git can read it.
func (c *collector) ignoreSetting(file string, trusted bool) string {
	if rules, err := paths.ReadSettings(file); err == nil && trusted && !c.planted(file) {
		file = c.addFile(fmt.Sprint("gitignore-", len(c.files)), rules)
	}
	return git.Setting{Section: "core", Name: "excludesFile", Value: file}.String()
}

// absoluteCondition rewrites "gitdir:~/work/" and "gitdir:./work/" for a copy that has another home and folder.
func absoluteCondition(condition, dir string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	start, rest, ok := strings.Cut(pattern, "/")
	if !strings.HasPrefix(kind, "gitdir") || !ok || start != "~" && start != "." {
		return condition
	}
	real, _ := paths.Resolve(dir, start)
	return kind + ":" + strings.TrimSuffix(real, "/") + "/" + rest
}

// dropStockIdentity makes sure that home has a .gitconfig, and that it does not start with
// the stock identity. Homes made by earlier releases have it there, where it hides the user's.
func dropStockIdentity(home string) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	f, err := root.OpenFile(".gitconfig", os.O_RDWR|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil // a command has put something else there, which is its own affair
	}
	head := make([]byte, len(stockIdentity))
	if _, err := f.ReadAt(head, 0); err != nil || string(head) != stockIdentity {
		return f.Close()
	}
	// Blanks of the same length leave the rest alone, even for a command that is reading it.
	_, err = f.WriteAt(fmt.Appendf(nil, "%-*s\n", len(stockIdentity)-1, "[user]"), 0)
	return cmp.Or(err, f.Close())
}
