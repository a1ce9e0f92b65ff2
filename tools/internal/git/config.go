// Package git reads git's config, and knows which files decide what git runs.
//
// It never runs git, since the host is not confined and a command may have
// prepared both the repository and a program on PATH.
package git

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// A Setting is one line of a config file. Section and Name are in lower case.
type Setting struct{ Section, Subsection, Name, Value string }

// Key returns the setting's name without its subsection, such as "remote.url".
func (s Setting) Key() string { return s.Section + "." + s.Name }

// IsInclude reports whether the setting names another config file, with a condition or without.
func (s Setting) IsInclude() bool { return s.Key() == "include.path" || s.Key() == "includeif.path" }

// Path returns the value as an absolute path, or "" if it is empty. A relative one starts at dir.
func (s Setting) Path(dir string) string {
	if s.Value == "" {
		return ""
	}
	path, _ := paths.Abs(dir, s.Value)
	return path
}

var (
	escaper           = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	subsectionEscapes = regexp.MustCompile(`\\(.)`)
)

// String returns the setting as it is written in a file, under a header of its own.
func (s Setting) String() string {
	header := s.Section
	if s.Subsection != "" {
		header += ` "` + escaper.Replace(s.Subsection) + `"`
	}
	return "[" + header + "]\n\t" + s.Name + ` = "` + escaper.Replace(s.Value) + "\"\n"
}

// SystemConfig returns the path of the config file for all users.
func SystemConfig() string { return cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig") }

// UserConfigs returns the paths of the user's own config files. A later one overrides an earlier.
func UserConfigs() []string {
	if path := os.Getenv("GIT_CONFIG_GLOBAL"); path != "" {
		return []string{path}
	}
	home, _ := paths.Abs("", "~/.gitconfig")
	return []string{userFile("config"), home}
}

// DefaultIgnore returns the path of the user's ignore rules where core.excludesFile names none.
func DefaultIgnore() string { return userFile("ignore") }

func userFile(name string) string {
	path, _ := paths.Abs("", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config")+"/git/"+name)
	return filepath.Clean(path)
}

var (
	errSyntax = errors.New("it is not in git's config syntax")

	// configItem matches blank space, a comment, a section's header, or a name up to its value.
	configItem = regexp.MustCompile(`^(?:\s+|[#;].*|\[([A-Za-z0-9.-]+)(?:[ \t\r]+"((?:[^"\\\n]|\\.)*)")?\]|([A-Za-z][A-Za-z0-9-]*)[ \t]*(=|\n))`)
)

// ReadConfig returns the settings of one file, and does not follow its includes.
// Beside an error it returns those that came before the fault.
func ReadConfig(path string) ([]Setting, error) {
	rest, err := paths.ReadSettings(path)
	if err != nil {
		return nil, err
	}
	rest = strings.ReplaceAll(strings.TrimPrefix(rest, "\uFEFF"), "\r\n", "\n") + "\n"
	var list []Setting
	var s Setting
	for rest != "" {
		m := configItem.FindStringSubmatch(rest)
		if m == nil {
			return list, errSyntax
		}
		rest = rest[len(m[0]):]
		switch header, subsection, name, hasValue := m[1], m[2], m[3], m[4] == "="; {
		case header != "":
			section, dotted, _ := strings.Cut(strings.ToLower(header), ".") // the old form, [section.subsection]
			s = Setting{Section: section, Subsection: dotted + subsectionEscapes.ReplaceAllString(subsection, "$1")}
		case name != "":
			s.Name, s.Value = strings.ToLower(name), "true"
			if hasValue {
				if s.Value, rest, err = cutValue(rest); err != nil {
					return list, err
				}
			}
			list = append(list, s)
		}
	}
	return list, nil
}

// cutValue reads a value up to its comment or the end of its line.
func cutValue(s string) (value, rest string, err error) {
	var out []byte
	var kept int // the length of out without the unquoted space at its end
	var quoted bool
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\n' && quoted:
			return "", "", errSyntax
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), s[i:], nil
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++ // s ends with a line end, so there is a next byte
			if at := strings.IndexByte(`ntb\"`, s[i]); at >= 0 {
				out = append(out, "\n\t\b\\\""[at])
			} else if s[i] != '\n' {
				return "", "", errSyntax
			}
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), "", nil
}
