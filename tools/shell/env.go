package shell

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// inherited lists what is known to be harmless, since a secret can have any name.
var inherited = strings.Fields(`LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_NUMERIC LC_TIME TZ USER LOGNAME HOME
	GOROOT JAVA_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX SSL_CERT_FILE SSL_CERT_DIR
	HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
	SystemRoot SystemDrive ComSpec PATHEXT USERPROFILE APPDATA LOCALAPPDATA ProgramData ProgramFiles`)

// folders are a command's own.
type folders struct {
	temp string // lasts for one call
	home string // empty if the command has the user's
}

func (s *shell) environment(f folders, dir string) []string {
	var env []string
	for _, name := range inherited {
		value := os.Getenv(name)
		hasLogin := strings.HasSuffix(strings.ToUpper(name), "_PROXY") && strings.Contains(value, "@")
		if value != "" && !hasLogin {
			env = append(env, name+"="+value)
		}
	}
	env = append(env, "PATH="+strings.Join(s.path(), string(os.PathListSeparator)), "PWD="+dir,
		"TMPDIR="+f.temp, "TMP="+f.temp, "TEMP="+f.temp, "TERM=dumb", "GIT_TERMINAL_PROMPT=0")
	if f.home != "" {
		env = append(env, "HOME="+f.home)
		if rustup := rustupHome(); rustup != "" {
			env = append(env, "RUSTUP_HOME="+rustup)
		}
	}
	return append(env, s.opts.Env...)
}

// path returns the folders of PATH. The host's relative entries are dropped:
// they would let a file in the workspace stand in for an approved command.
func (s *shell) path() []string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(d string) bool { return !filepath.IsAbs(d) })
	if len(dirs) == 0 {
		dirs = []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	for _, entry := range s.opts.PathAppend {
		for _, dir := range filepath.SplitList(entry) {
			if dir, err := paths.Abs(s.rules.Workspace, dir); err == nil {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func (s *shell) makeFolders() (f folders, err error) {
	if s.confined() {
		if f.home, err = s.makeHome(); err != nil {
			return f, err
		}
	}
	parent := os.TempDir()
	if s.confined() && s.opts.Home == "" {
		parent = homes()
	}
	f.temp, err = os.MkdirTemp(parent, "nanoagent-exec-")
	if err == nil {
		f.temp, err = paths.Resolve("", f.temp)
	}
	return f, err
}

// homes returns the folder that holds the default home of each workspace.
func homes() string { return filepath.Join(os.TempDir(), fmt.Sprint("nanoagent-homes-", os.Getuid())) }

func (s *shell) makeHome() (string, error) {
	name := s.opts.Home
	if name == "" {
		if err := makePrivate(homes()); err != nil {
			return "", err
		}
		sum := sha256.Sum256([]byte(s.rules.Workspace))
		name = filepath.Join(homes(), fmt.Sprintf("%x", sum[:12]))
	}
	home, err := paths.Resolve("", name)
	if err != nil {
		return "", err
	}
	if abs, _ := paths.Abs("", name); paths.Through(abs, s.rules.Workspace) && !paths.Within(home, s.rules.Workspace) {
		return "", errors.New("a link leads its home out of the workspace")
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return "", err
	}
	return home, dropStockIdentity(home)
}

// planted reports whether a confined command could have chosen what is at path:
// where it can write, it can make a link to anything.
func (s *shell) planted(path string, f folders) bool {
	return paths.Through(path, s.rules.Workspace) || paths.Through(path, f.home)
}

// removeTree also removes read-only folders, such as those of Go's module cache.
func removeTree(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
			if err == nil && e.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		root.Close()
	}
	_ = os.RemoveAll(dir)
}
