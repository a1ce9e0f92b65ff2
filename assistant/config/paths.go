package config

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// SessionsDir is where conversations are kept.
func (c *Config) SessionsDir() string { return filepath.Join(c.Home, "sessions") }

// PeopleDir holds the workspace of each person or group other than the owner.
func (c *Config) PeopleDir() string { return filepath.Join(c.Home, "people") }

// CronDir is where scheduled jobs are kept.
func (c *Config) CronDir() string { return filepath.Join(c.Home, "cron") }

// StateDir holds queues, logins and tokens.
func (c *Config) StateDir() string { return filepath.Join(c.Home, "state") }

// SkillsDir holds the skills that everyone may use.
func (c *Config) SkillsDir() string { return filepath.Join(c.Home, "skills") }

func defaultHome(getenv func(string) string) (string, error) {
	if home := getenv("NANOAGENT_HOME"); home != "" {
		return filepath.Abs(home)
	}
	user, err := userHome(getenv)
	if err != nil {
		return "", fmt.Errorf("there is no place for settings and sessions: %w; set it, or NANOAGENT_HOME", err)
	}
	return filepath.Abs(filepath.Join(user, ".nanoagent"))
}

func userHome(getenv func(string) string) (string, error) {
	name := "HOME"
	if runtime.GOOS == "windows" {
		name = "USERPROFILE"
	}
	if home := getenv(name); home != "" {
		return home, nil
	}
	return "", fmt.Errorf("%s is not set", name)
}

// pathOf reads s as a path, which is relative to the file that holds it.
func (c *Config) pathOf(s setting) (string, error) {
	path := filepath.FromSlash(s.text())
	if path == "~" || strings.HasPrefix(path, "~"+string(filepath.Separator)) {
		home, err := userHome(c.getenv)
		if err != nil {
			return "", s.errorf("%w", err)
		}
		return filepath.Abs(filepath.Join(home, path[1:]))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(s.origin.File), path)
	}
	return filepath.Clean(path), nil
}

// checkWorkspace keeps sessions, settings and other people out of the model's reach.
func (c *Config) checkWorkspace() error {
	workspace := c.Agent.Workspace
	for _, dir := range []string{c.SessionsDir(), c.PeopleDir(), c.CronDir(), c.StateDir(), c.SkillsDir()} {
		if place.Overlap(dir, workspace) {
			return c.Errorf(keyWorkspace, "the workspace %s overlaps %s, which the model must not reach; choose a folder of its own", workspace, dir)
		}
	}
	for _, file := range c.Files {
		if place.Within(file, workspace) || place.Within(filepath.Dir(file), workspace) {
			return c.Errorf(keyWorkspace, `the workspace %s holds %s, which the model must not reach; choose a subfolder, such as "./workspace"`, workspace, file)
		}
	}
	return nil
}
