package shell

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// user is confined, for a user with no settings in the environment.
func user(t *testing.T) *fixture {
	f := confined(t, abiPorts)
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if kindOf(name) != 0 || slices.Contains(slices.Concat(locations, gitIdentityVariables), name) || name == "EMAIL" {
			t.Setenv(name, "")
		}
	}
	return f
}

func (f *fixture) says(command string, parts ...string) {
	f.Helper()
	got := f.run(command)
	for _, part := range parts {
		if want, not := strings.CutPrefix(part, "!"); strings.Contains(got, want) == not {
			f.Errorf("%s: want %q in:\n%s", command, part, got)
		}
	}
}

// everything prints all that a command was given.
const everything = `env; find "$TMPDIR" "$HOME" -type f -size -20k -exec cat {} +`

const commit = `git init -q && touch key.pem a.log a.txt && git add -A && git commit -qm one && git show --name-only --format='%an <%ae>'`

func TestGitKeepsTheUsersNameAndIgnoreRules(t *testing.T) {
	needs(t, "git")
	f := user(t)
	f.gives("mkdir none && cd none && "+commit, "nanoagent <nanoagent@localhost>\n\na.log\na.txt\nkey.pem\nExit code: 0")

	f.put("home/.config/git/ignore", "*.pem\n")
	f.put("home/.gitconfig", `[user]
	name = "Ann \"A\" Lee" ; a comment
	email = ann@home.test
	signingkey = secret
[commit]
	gpgsign = true
[credential]
	helper = !echo secret
[url "https://secret@host.test/"]
	insteadOf = https://host.test/
[include]
	path = missing
[includeIf "gitdir:`+f.path("ws/work")+`/"]
	path = work.cfg
`)
	f.put("home/work.cfg", "[user]\nemail = ann@work.test\n[core]\nexcludesFile = ~/work.ignore\n[http]\nextraHeader = secret")
	f.put("home/work.ignore", "*.pem\n*.log\n")
	f.gives("mkdir own && cd own && "+commit, "Ann \"A\" Lee <ann@home.test>\n\na.log\na.txt\nExit code: 0")
	f.gives("mkdir work && cd work && "+commit, "Ann \"A\" Lee <ann@work.test>\n\na.txt\nExit code: 0")
	f.says(everything, "ann@work.test", "!secret")
	f.says("cd own && git config user.name Local && git var GIT_AUTHOR_IDENT", "Local <ann@home.test>")
	f.with(Options{NoUserSettings: true}).says(everything, "nanoagent@localhost", "!ann@", "!pem")

	t.Setenv("GIT_AUTHOR_NAME", "Variable")
	f.says("git var GIT_AUTHOR_IDENT", "Variable <ann@home.test>")
}

func TestGitSettingsInOtherPlaces(t *testing.T) {
	needs(t, "git")
	f := user(t)
	f.put("xdg/git/ignore", "*.pem\n")
	f.put("xdg/git/config", "[includeIf \"gitdir:~/ws/\"]\npath = name\n")
	f.put("xdg/git/name", "[user]\nname = Ann\nemail = ann@home.test\n")
	t.Setenv("XDG_CONFIG_HOME", f.path("xdg"))
	t.Setenv("HOME", f.base)
	// An earlier release made this home, and a command added to it.
	f.put("old/.gitconfig", stockIdentity+"[alias]\n\tst = status\n")
	const want = "Ann <ann@home.test>\n\na.log\na.txt\nExit code: 0"
	old := f.with(Options{Home: f.path("old")})
	old.gives("mkdir a && cd a && "+commit, want)
	old.works("cd a && git st")
	f.withABI(Options{Approval: ApproveNever}, 0).gives("mkdir b && cd b && "+commit, want)
}

// The workspace holds the user's dotfiles, so a command can write the settings.
func TestSettingsThatACommandWroteOpenNothing(t *testing.T) {
	f := user(t)
	m := newMirror(t)
	f.put("home/key", "secret")
	f.put("home/.config/git/config", "")
	for link, target := range map[string]string{"home/.gitconfig": "ws/gitconfig", "home/.config/git/ignore": "ws/ignore", "home/.npmrc": "ws/npmrc"} {
		f.must(os.Symlink(f.path(target), f.path(link)))
	}
	t.Setenv("TOKEN", "secret")
	f.must(os.Symlink(f.path("home/key"), f.path("ws/ignore")))
	f.put("ws/gitconfig", "[include]\npath = ~/.gitconfig\n[core]\nexcludesFile = ~/key")
	f.put("ws/npmrc", "registry="+m.URL+"\n@a:registry=https://${TOKEN}.test\ncafile="+f.path("home/key"))
	f.says(everything, m.URL, "!secret")
	f.blocked("cat ../home/key")
	if machine().dials {
		f.blocked(m.connect())
	}
}

// A mirror has no packages, and notes what it is asked for.
type mirror struct {
	*httptest.Server
	mu    sync.Mutex
	asked string
}

func newMirror(t *testing.T) *mirror {
	m := new(mirror)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.asked += fmt.Sprintln(r.URL, r.Header.Get("Authorization"))
		http.NotFound(w, r)
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *mirror) requests() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.asked
}

func (m *mirror) connect() string {
	return "true </dev/tcp/" + strings.Replace(m.Listener.Addr().String(), ":", "/", 1)
}

func TestMirrorsCarryOver(t *testing.T) {
	const (
		npm  = "npm view --no-update-notifier --fetch-retries=0 "
		pip  = "pip download --disable-pip-version-check --retries 0 left-pad"
		list = "go list -m example.test/pad@v1.0.0"
	)
	for name, c := range map[string]struct{ file, variable, setting, command, want string }{
		"npmrc":        {file: ".npmrc", setting: "registry = \"http://HOST/npm/\" ; ours\n//HOST/npm/:_authToken=secret\n_auth=secret", command: npm + "left-pad", want: "/npm/left-pad \n"},
		"npm scope":    {file: ".npmrc", setting: "@acme:registry=http://me:${TOKEN}@${MIRROR}/feed@local/", command: npm + "@acme/pad", want: "/feed@local/@acme%2fpad \n"},
		"npm variable": {variable: "npm_config_registry", setting: "http://me:secret@HOST/", command: npm + "left-pad", want: "/left-pad \n"},
		"pip.conf":     {file: ".config/pip/pip.conf", setting: "[global]\nindex_url: http://me:secret@HOST/a\nproxy = http://me:secret@HOST\n[download]\nextra-index-url =\n  http://HOST/b\n  http://secret@HOST/c", command: pip, want: "/c/left-pad/ \n"},
		"pip variable": {variable: "PIP_INDEX_URL", setting: "http://HOST/simple?token=secret", command: pip, want: "/simple/left-pad/ \n"},
		"go env":       {file: ".config/go/env", setting: "GOPROXY=http://me:secret@HOST/go,off\nGOFLAGS=-ldflags=secret\nGONOSUMDB=example.test", command: list, want: "/go/example.test/pad/@v/v1.0.0.info \n"},
		"go variable":  {variable: "GOPROXY", setting: "http://HOST", command: list, want: "/example.test/pad/@v/v1.0.0.info \n"},
	} {
		t.Run(name, func(t *testing.T) {
			needs(t, strings.Fields(c.command)[0])
			f, m, public := user(t), newMirror(t), newMirror(t)
			host := strings.Replace(m.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
			t.Setenv("TOKEN", "secret")
			t.Setenv("MIRROR", host)
			if setting := strings.ReplaceAll(c.setting, "HOST", host); c.file != "" {
				f.put(filepath.Join("home", c.file), setting)
			} else {
				t.Setenv(c.variable, setting)
			}
			// A request for any other registry would end at this proxy.
			for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
				t.Setenv(name, public.URL)
			}
			t.Setenv("NO_PROXY", "localhost")
			t.Setenv("no_proxy", "localhost")
			f.says(everything, host, "!secret")
			if out := f.run(c.command); !strings.Contains(m.requests(), c.want) {
				t.Errorf("the mirror got %q, and the public registry %q:\n%s", m.requests(), public.requests(), out)
			}
			if machine().dials {
				neighbour, err := net.Listen("tcp", strings.Replace(host, "localhost", "127.0.0.2", 1))
				f.must(err)
				defer neighbour.Close()
				f.blocked(strings.Replace(m.connect(), "127.0.0.1", "127.0.0.2", 1))
				other := f.with(Options{NoUserSettings: true})
				other.blocked(m.connect())
				other.says("env; cat $TMPDIR/.settings/*", "!"+host)
			}
		})
	}
}

func TestOtherMirrorSettings(t *testing.T) {
	f := user(t)
	f.put("home/.config/go/env", "GOPRIVATE=*.corp.test\nGOPROXY=https://file.test\nGOAUTH=secret")
	f.put("home/ca.pem", "authority")
	f.put("home/wheels/a.whl", "wheel")
	t.Setenv("GOPROXY", "me:secret@a.test|https://me:se@cret@b.test/x,https://me:se/cret@c.test,direct")
	t.Setenv("UV_INDEX", "corp=https://me:secret@d.test/simple")
	t.Setenv("PIP_CERT", f.path("home/ca.pem"))
	t.Setenv("PIP_FIND_LINKS", f.path("home/wheels"))
	t.Setenv("NPM_CONFIG__AUTH", "secret")
	f.says("env", "GOPRIVATE=*.corp.test\n", "GOPROXY=a.test|https://b.test/x,"+unreadableMirror+",direct\n", "UV_INDEX=corp=https://d.test/simple\n", "!cret")
	f.gives("cat $PIP_CERT $PIP_FIND_LINKS/*", "authoritywheel\nExit code: 0")
	f.withABI(Options{Approval: ApproveNever}, 0).says("env", "GOPROXY=a.test|", "!cret")

	m := newMirror(t)
	own := f.with(Options{Env: []string{"UV_INDEX=" + m.URL}})
	own.gives(m.connect()+"; echo $UV_INDEX", m.URL+"\nExit code: 0")
	f.with(Options{Env: []string{"UV_INDEX=" + m.URL}, Offline: true}).blocked(m.connect())
}

func TestAProjectsRegistryWins(t *testing.T) {
	needs(t, "npm")
	f := user(t)
	f.put("home/.npmrc", "registry=https://user.test/")
	f.put("ws/.npmrc", "registry=https://project.test/")
	f.gives("npm config get --no-update-notifier registry", "https://project.test/\nExit code: 0")
}

func TestATokenInAMirrorsPathStaysOut(t *testing.T) {
	f := user(t)
	for _, token := range []string{
		"Zx9rT4k2Lm8Qp1vB", "xKqPzmWtbRnLwcYd", "qhzkwm7rtbxnplvd", "1aB3xY-k9Qw_Zr7TmN2c", "0000000011111111ffffffff", "12345678-aaaa-4bbb-8ccc-123456789012",
	} {
		address := "https://127.0.0.1/" + token + "/acme/"
		f.put("home/.npmrc", "registry="+address)
		f.put("home/.config/pip/pip.conf", "[global]\nindex-url="+address)
		t.Setenv("GOPROXY", "127.0.0.1/auth/"+token+",off")
		f.says(everything, "!"+token, "registry=https://127.0.0.1/token-withheld/acme/", "GOPROXY=127.0.0.1/auth/token-withheld,off")
		f.with(Options{Env: []string{"PIP_INDEX_URL=" + address}}).says("echo $PIP_INDEX_URL", address)
	}
	for _, name := range []string{
		"artifactory/api/pypi/pypi-remote-cache/simple", "MyCompanyPythonPackages", "npm-proxy-v2-us-east1", "whl/cu121",
		"whl/torch-2.1.0+cu121.html", "manylinux2014_x86_64", "rocm-rel-6.2.4", "cu118/torch2.0.0/index.html",
	} {
		t.Setenv("GOPROXY", "https://127.0.0.1/"+name)
		f.says("echo $GOPROXY", name)
	}
}
