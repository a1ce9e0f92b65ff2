package shell

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// A sandbox is what one command may reach.
type sandbox struct {
	abi     int
	grants  []grant
	deny    []string // holes in the grants
	sockets bool     // leave unix sockets open
}

// A grant opens a path, which has no links, and all that is under it.
type grant struct {
	path  string
	write bool
}

// Services keep secrets in /etc, /opt, /run and /var, so none is opened whole.
var (
	systemPaths = strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /snap /proc
		/sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage /dev/random /dev/urandom
		/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust
		/var/cache/fontconfig /var/lib/ca-certificates`)
	etcPatterns = strings.Fields(`ld.so.* ld-musl-* passwd group nsswitch.conf hosts host.conf hostname resolv.conf gai.conf
		services protocols localtime timezone locale.* *-release debian_version mime.types magic terminfo fonts alternatives
		ca-certificates crypto-policies gitconfig gitattributes python3* perl java* ImageMagick-*`)
	devices = []string{"/dev/null", "/dev/zero", "/dev/full"}
)

func (s *shell) grants(f folders) []grant {
	list := []grant{{s.rules.Workspace, true}, {f.temp, true}}
	for _, path := range s.rules.Readable {
		list = append(list, grant{path, false})
	}
	if s.opts.Unrestricted {
		return append(list, grant{"/", true})
	}
	list = append(list, grant{f.home, true})
	for _, path := range devices {
		list = append(list, grant{path, true})
	}
	for _, path := range s.implied() {
		list = append(list, grant{path, false})
	}
	return list
}

// implied returns what programs need in order to run. The host did not ask for
// these paths, so none may lie in a denied folder or open a private one.
func (s *shell) implied() []string {
	home, _ := paths.Resolve("", "~")
	temp, _ := paths.Resolve("", os.TempDir())
	wanted := slices.Concat(systemPaths, etcPaths(), under(rustupHome(), "toolchains settings.toml"))
	wanted = append(wanted, os.Getenv("SSL_CERT_FILE"))
	for _, dir := range s.path() {
		wanted = append(wanted, toolchain(filepath.Clean(dir), home)...)
	}
	var list []string
	for _, path := range wanted {
		if _, err := os.Lstat(path); err != nil || !filepath.IsAbs(path) {
			continue
		}
		real, err := filepath.EvalSymlinks(path)
		if err != nil || s.rules.Denied("/", real) || real != path && paths.Through(path, s.rules.Workspace) {
			continue
		}
		list = append(list, around(real, []string{home, temp})...)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// around returns path or, if it holds a private folder, the system's folders beside that.
func around(path string, private []string) []string {
	if !slices.ContainsFunc(private, func(p string) bool { return paths.Within(p, path) }) {
		return []string{path}
	}
	if path != "/usr" {
		return nil
	}
	var list []string
	for _, sub := range under(path, "bin sbin lib lib64 libexec include share") {
		list = append(list, around(sub, private)...)
	}
	return list
}

func etcPaths() []string {
	entries, _ := os.ReadDir("/etc")
	var list []string
	for _, e := range entries {
		if slices.ContainsFunc(etcPatterns, func(p string) bool { ok, _ := filepath.Match(p, e.Name()); return ok }) {
			list = append(list, "/etc/"+e.Name())
		}
	}
	return list
}

// toolchain returns what the programs in a PATH folder load. It is never the
// whole parent: ~/.cargo holds a token, and ~/.local/share holds key rings.
func toolchain(dir, home string) []string {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	realParent, _ := filepath.EvalSymlinks(parent)
	parts := "lib lib64 libexec include share pyvenv.cfg"
	switch {
	case realParent == home || name != "bin" && name != "sbin" && name != "shims":
		parts = ""
	case name == "shims": // pyenv, rbenv, asdf and the like
		parts = "bin libexec versions version plugins installs pyenv.d rbenv.d completions"
	case filepath.Base(parent) == ".local":
		parts = "lib pipx/venvs share/pipx/venvs share/uv/python share/uv/tools"
	case exists(parent, "pkg/tool"): // Go
		parts += " api pkg src go.env VERSION"
	case exists(parent, "lib/jvm.cfg"):
		parts += " conf jmods release"
	case exists(parent, "conda-meta"):
		parts += " ssl"
	case exists(parent, "Cellar"): // Homebrew
		parts += " Cellar opt"
	}
	return append(under(parent, parts), dir)
}

func rustupHome() string {
	home, _ := os.UserHomeDir()
	if dir := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup")); exists(dir, "toolchains") {
		return dir
	}
	return ""
}

func under(dir, names string) []string {
	var list []string
	for name := range strings.FieldsSeq(names) {
		list = append(list, filepath.Join(dir, name))
	}
	return list
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}
