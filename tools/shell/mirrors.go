package shell

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

const httpPort, httpsPort = 80, 443

// A server is where a mirror listens.
type server struct {
	host string
	port uint16
}

// A valueKind says what a mirror's setting holds.
type valueKind int

const (
	addresses   valueKind = iota + 1 // which may hold logins
	certificate                      // the path of a file of authorities
	plain                            // nothing secret, and nothing to open
)

// mirrorSettings lists the settings that carry over, by the name of their variable.
// A setting in a file of npm, pip or Go is looked up under that name too.
var mirrorSettings = map[string]valueKind{
	"GOPROXY": addresses, "GOSUMDB": addresses, "GOPRIVATE": plain, "GONOPROXY": plain, "GONOSUMDB": plain, "GOINSECURE": plain, "GOVCS": plain,

	"NPM_CONFIG_REGISTRY": addresses, "NPM_CONFIG_CAFILE": certificate, "NPM_CONFIG_STRICT_SSL": plain, "NODE_EXTRA_CA_CERTS": certificate,
	"YARN_REGISTRY": addresses, "YARN_NPM_REGISTRY_SERVER": addresses, "COREPACK_NPM_REGISTRY": addresses,

	"PIP_INDEX_URL": addresses, "PIP_EXTRA_INDEX_URL": addresses, "PIP_FIND_LINKS": addresses, "PIP_NO_INDEX": plain,
	"PIP_TRUSTED_HOST": plain, "PIP_CERT": certificate, "REQUESTS_CA_BUNDLE": certificate,
	"UV_INDEX": addresses, "UV_DEFAULT_INDEX": addresses, "UV_INDEX_URL": addresses, "UV_EXTRA_INDEX_URL": addresses,
}

// npmScope matches the start of a setting for the packages of one scope, as in "@acme:registry".
var npmScope = regexp.MustCompile(`@[^:/]+:`)

func kindOf(name string) valueKind {
	name = npmScope.ReplaceAllString(name, "")
	return mirrorSettings[strings.ToUpper(strings.ReplaceAll(name, "-", "_"))]
}

var (
	listItem = regexp.MustCompile(`[^\s,|]+`)
	login    = regexp.MustCompile(`^([^/@]*://)?[^/]*@`)
	query    = regexp.MustCompile(`[?#].*`)

	// origin matches an address up to the end of its host and port.
	origin      = regexp.MustCompile(`^(\w+://)?[^/]*`)
	pathSegment = regexp.MustCompile(`[^/]+`)

	alphanumerics   = regexp.MustCompile(`[A-Za-z0-9]+`)
	characterRun    = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)
	digitThenLetter = regexp.MustCompile(`[0-9][A-Za-z]`)
	uuid            = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

	// itemName matches the name that uv allows before an address.
	itemName = regexp.MustCompile(`^[\w.-]+=`)
)

// withheldToken replaces a token in a path, so that the mirror's refusal shows its cause.
const withheldToken = "token-withheld"

// unreadableMirror replaces an address in which a login cannot be told from the rest.
// It never resolves, so the command fails where it would have used the public registry.
const unreadableMirror = "https://unreadable-mirror-address.invalid"

// carry returns a setting's value as the command gets it, and opens what it names
// if it is trusted. It returns false for a setting that does not carry over.
func (c *collector) carry(name, value string, trusted bool) (string, bool) {
	switch kindOf(name) {
	case addresses:
		return listItem.ReplaceAllStringFunc(value, func(item string) string {
			label := itemName.FindString(item)
			return label + c.carryAddress(item[len(label):], trusted)
		}), true
	case certificate:
		if strings.HasPrefix(value, "~/") {
			value, _ = paths.Abs("", value)
		}
		if trusted {
			c.readable = append(c.readable, value)
		}
		return value, true
	case plain:
		return value, true
	}
	return "", false
}

// carryAddress returns address without its login, its query and any token in its path.
func (c *collector) carryAddress(address string, trusted bool) string {
	address = login.ReplaceAllString(address, "$1")
	whole := address
	switch {
	case filepath.IsAbs(address):
		whole = "file://" + filepath.ToSlash(address)
	case !strings.Contains(address, "://") && strings.ContainsAny(address, ".:") && !strings.Contains(address, "+"):
		whole = "https://" + address // as Go reads it; a word such as "direct", or a checksum key, names no server
	}
	u, err := url.Parse(whole)
	if err != nil {
		return unreadableMirror
	}
	switch port, _ := strconv.ParseUint(u.Port(), 10, 16); {
	case !trusted:
	case u.Scheme == "file":
		c.readable = append(c.readable, filepath.Clean(u.Path))
	case u.Scheme == "http":
		c.mirrors = append(c.mirrors, server{u.Hostname(), cmp.Or(uint16(port), httpPort)})
	case u.Scheme == "https":
		c.mirrors = append(c.mirrors, server{u.Hostname(), cmp.Or(uint16(port), httpsPort)})
	}
	address = query.ReplaceAllString(address, "")
	if u.Scheme != "http" && u.Scheme != "https" {
		return address
	}
	start := len(origin.FindString(address))
	return address[:start] + pathSegment.ReplaceAllStringFunc(address[start:], func(segment string) string {
		if looksRandom(segment) {
			return withheldToken
		}
		return segment
	})
}

// looksRandom tells a token, which registries such as Gemfury put in the path, from the
// name of a folder. A name is made of words, while a token keeps changing between
// small letters, capitals and digits, or has digits inside one long word.
func looksRandom(segment string) bool {
	const minTokenLength, usualWordLength = 16, 4
	runs := 1
	for _, word := range alphanumerics.FindAllString(segment, -1) {
		if len(word) >= minTokenLength && digitThenLetter.MatchString(word) {
			return true
		}
		runs += len(characterRun.FindAllString(word, -1)) - 1 // a name has separators too, so they do not count
	}
	return len(segment) >= minTokenLength && runs*usualWordLength > len(segment) || uuid.MatchString(segment)
}

func (c *collector) addMirrorVariables(env []string) {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if value, ok := c.carry(name, value, true); ok && value != "" {
			c.env = append(c.env, name+"="+value)
		}
	}
}

// addGoEnv passes on what "go env -w" has stored. Go reads only one such file, so these become variables.
func (c *collector) addGoEnv() {
	dir, _ := os.UserConfigDir()
	file := cmp.Or(os.Getenv("GOENV"), filepath.Join(dir, "go", "env"))
	for _, s := range c.readINI(file) {
		if os.Getenv(s.key) != "" || !strings.HasPrefix(s.key, "GO") {
			continue
		}
		if value, ok := c.carry(s.key, s.value, s.trusted); ok {
			c.env = append(c.env, s.key+"="+value)
		}
	}
}

var (
	npmVariable = regexp.MustCompile(`\$\{\w+\??\}`)
	npmComment  = regexp.MustCompile(`\s+[;#].*`)
)

// addNpmConfig copies the mirrors of the system's and the user's npmrc. path is the command's PATH.
func (c *collector) addNpmConfig(path []string) {
	global := cmp.Or(os.Getenv("NPM_CONFIG_GLOBALCONFIG"), os.Getenv("npm_config_globalconfig"))
	if i := slices.IndexFunc(path, func(dir string) bool { return exists(dir, "node") }); i >= 0 && global == "" {
		node, _ := filepath.EvalSymlinks(filepath.Join(path[i], "node"))
		if !c.planted(filepath.Join(path[i], "node")) {
			global = filepath.Join(node, "../../etc/npmrc")
		}
	}
	user := cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), "~/.npmrc")
	var config string
	for _, s := range c.readINI("/etc/npmrc", global, user) {
		value := strings.Trim(npmComment.ReplaceAllString(s.value, ""), `"'`)
		if s.trusted {
			// A variable after the host is likely to be a token, and is not expanded.
			value = origin.ReplaceAllStringFunc(value, func(start string) string {
				return npmVariable.ReplaceAllStringFunc(start, func(v string) string { return os.Getenv(strings.Trim(v, "${?}")) })
			})
		}
		if value, ok := c.carry("npm_config_"+s.key, value, s.trusted); ok && s.section == "" {
			config += s.key + "=" + value + "\n"
		}
	}
	if config != "" {
		c.env = append(c.env, "NPM_CONFIG_GLOBALCONFIG="+c.addFile("npmrc", config))
	}
}

// addPipConfig copies the mirrors of the files that pip would read, in pip's order.
func (c *collector) addPipConfig() {
	var files []string
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		files = append(files, filepath.Join(dir, "pip", "pip.conf"))
	}
	files = append(files, "/etc/pip.conf")
	switch named := os.Getenv("PIP_CONFIG_FILE"); {
	case named == os.DevNull:
		return
	case paths.Exists(named):
		files = append(files, named)
	default:
		dir, _ := os.UserConfigDir()
		files = append(files, "~/.pip/pip.conf", filepath.Join(dir, "pip", "pip.conf"))
	}

	// pip refuses a file that repeats a section or a key.
	sections := map[string]map[string]string{}
	for _, s := range c.readINI(files...) {
		key := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(s.key, "--"), "_", "-"))
		if value, ok := c.carry("pip_"+key, s.value, s.trusted); ok && s.section != "" {
			if sections[s.section] == nil {
				sections[s.section] = map[string]string{}
			}
			sections[s.section][key] = value
		}
	}
	var config string
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		config += "[" + section + "]\n"
		for _, key := range slices.Sorted(maps.Keys(sections[section])) {
			config += key + " = " + sections[section][key] + "\n"
		}
	}
	if config != "" {
		c.addFile("pip/pip.conf", config)
		c.env = append(c.env, "XDG_CONFIG_DIRS="+c.dir)
	}
}
