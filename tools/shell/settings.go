package shell

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// locations are the variables that say where the user's settings are.
// They are of use only to a command that has the user's home.
var locations = strings.Fields(`XDG_CONFIG_HOME XDG_CONFIG_DIRS GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GOENV PIP_CONFIG_FILE
	NPM_CONFIG_USERCONFIG npm_config_userconfig NPM_CONFIG_GLOBALCONFIG npm_config_globalconfig`)

// userSettings are what one command gets of the user's own settings.
//
// A confined command cannot read the user's files, which also hold tokens. It gets
// filtered copies in their place. Each program reads its copy as the settings of
// the whole system, so a project's settings and those in the command's home still win.
type userSettings struct {
	env      []string
	files    map[string]string // the content of each copy, by its path
	readable []string          // the mirrors' certificates and local folders
	mirrors  []server
}

// A collector gathers the userSettings of one command.
type collector struct {
	userSettings
	dir     string                 // for the copies
	planted func(path string) bool // whether a command could have chosen what is at path
}

// userSettings reads the settings anew for each command, so that a change counts at once.
func (s *shell) userSettings(f folders) (userSettings, error) {
	c := &collector{dir: filepath.Join(f.temp, ".settings"), planted: func(path string) bool { return s.planted(path, f) }}
	c.files = map[string]string{}
	if !s.opts.NoUserSettings {
		c.inherit(gitIdentityVariables)
		c.addMirrorVariables(os.Environ())
	}
	switch {
	case s.confined() && s.opts.NoUserSettings:
		c.addGitConfig("")
	case s.confined():
		c.addGitConfig(c.userGitConfig())
		c.addNpmConfig(s.path())
		c.addPipConfig()
		c.addGoEnv()
	case !s.opts.NoUserSettings:
		c.inherit(locations)
	}
	c.addMirrorVariables(s.opts.Env) // so that these mirrors can be reached too

	for path, content := range c.files {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			return userSettings{}, fmt.Errorf("copying the user's settings: %w", err)
		}
	}
	return c.userSettings, nil
}

func (c *collector) inherit(names []string) {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			c.env = append(c.env, name+"="+value)
		}
	}
}

// addFile returns the path at which the command will find content.
func (c *collector) addFile(name, content string) string {
	path := filepath.Join(c.dir, name)
	c.files[path] = content
	return path
}
