package shell

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// Services keep secrets in /etc, /opt, /run, /usr and /var, so none is opened whole.
var (
	systemPaths = strings.Fields(`/bin /sbin /lib /lib64 /nix/store /snap /proc
		/usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/libexec /usr/include /usr/share
		/usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include /usr/local/share
		/sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage /dev/random /dev/urandom
		/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust
		/var/cache/fontconfig /var/lib/ca-certificates`)
	etcPatterns = strings.Fields(`ld.so.* ld-musl-* passwd group nsswitch.conf hosts host.conf hostname resolv.conf gai.conf
		services protocols localtime timezone locale.* *-release debian_version mime.types magic terminfo fonts alternatives
		ca-certificates crypto-policies gitconfig gitattributes python3* perl java* ImageMagick-*`)
	devices = []string{"/dev/null", "/dev/zero", "/dev/full"}
)

func (s *shell) grants(f folders, wanted []string) []grant {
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
	for _, path := range s.implied(f, wanted...) {
		list = append(list, grant{path, false})
	}
	return list
}

// holes adds the folders of other workspaces' commands to the denied paths.
func (s *shell) holes() []string {
	dir, err := paths.Resolve("", homes())
	if err != nil || !s.confined() || paths.Within(dir, s.rules.Workspace) {
		return s.rules.Deny
	}
	return append(slices.Clip(s.rules.Deny), dir)
}

// implied returns what programs need in order to run, with more. The host did not ask
// for these paths, so none may lie in a denied folder or open a private one.
func (s *shell) implied(f folders, more ...string) []string {
	home, _ := paths.Resolve("", "~")
	temp, _ := paths.Resolve("", os.TempDir())

	wanted := slices.Concat(more, systemPaths, etcPaths(), under(rustupHome(), "toolchains settings.toml"), []string{os.Getenv("SSL_CERT_FILE")})
	for _, dir := range append(s.path(), os.Getenv("GOROOT")+"/bin", os.Getenv("JAVA_HOME")+"/bin") {
		dir = filepath.Clean(dir)
		wanted = append(append(wanted, dir), toolchain(dir, home)...)
		if !s.planted(dir, f) {
			for _, program := range linkedPrograms(dir) {
				wanted = append(append(wanted, program), toolchain(filepath.Dir(program), home)...)
			}
		}
	}
	slices.Sort(wanted)
	var list []string
	for _, path := range slices.Compact(wanted) {
		if _, err := os.Lstat(path); err != nil || !filepath.IsAbs(path) {
			continue
		}
		real, err := filepath.EvalSymlinks(path)
		private := err != nil || paths.Within(home, real) || paths.Within(temp, real) || s.rules.Denied("/", real)
		if !private && (real == path || !s.planted(path, f)) {
			list = append(list, real)
		}
	}
	return list
}

// linkedPrograms returns the programs elsewhere that the links in a PATH folder lead to.
func linkedPrograms(dir string) []string {
	if slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, dir) {
		return nil // hundreds, and the system's own
	}
	entries, _ := os.ReadDir(dir)
	var list []string
	for _, e := range entries {
		link := filepath.Join(dir, e.Name())
		if e.Type() != os.ModeSymlink {
			continue
		}
		if info, err := os.Stat(link); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		// The link is followed one step only: the rest is checked like any other path.
		if target, err := os.Readlink(link); err == nil && filepath.IsAbs(target) {
			list = append(list, filepath.Clean(target))
		} else if err == nil && filepath.Dir(target) != "." {
			list = append(list, filepath.Join(dir, target))
		}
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
	return under(parent, parts)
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
