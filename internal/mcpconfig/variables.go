package mcpconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	secretWord = `(key|token|secret|password|pat)`
	sampleEnd  = `($|[\s"&@/])`
)

var (
	// A braced reference is ${...}, {env:NAME} or {file:PATH}.
	braced = `\$\{\{[^{}]*\}\}|\$\{[^{}]*\}|\{(?:env|file):[^{}]*\}`

	// A bare one is $NAME or %NAME%. It counts only in capitals and as a word of its own,
	// since passwords and URLs hold these signs too.
	reference = regexp.MustCompile(braced + `|\$(?:env:)?[A-Z_][A-Z0-9_]+|%[A-Z_][A-Z0-9_]{2,}%`)

	variable = regexp.MustCompile(`^(?:\$\{(?:env:)?|\{env:|\$(?:env:)?|%)([A-Za-z_]\w*)(:-[^}]*)?[}%]?$`)

	// sample matches what a server's README shows in place of a secret.
	sample = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`(<|\{\{)([\w .-]*(key|token|secret|password)|([\w .-]*[ _-])?pat)([ _-]here)? ?(>|\}\})`, // <API_KEY>
		`<your[ _-][\w .-]*>|\{\{ ?(env|secrets)\.\w+ ?\}\}`,                                      // <your-account>, {{env.NAME}}
		`(\b|_)your[ _-]([\w -]*[ _-])?(api)?` + secretWord + `([ _-]here)?` + sampleEnd,          // your-api-key
		`(\b|_)(api)?` + secretWord + `[_-](goes[_-])?here` + sampleEnd,                           // API_KEY_HERE
		`(^|[ =])\$\w+_` + secretWord + sampleEnd,                                                 // $api_key, which is not in capitals
	}, "|"))

	clearReference = regexp.MustCompile(`[{_:]|(KEY|TOKEN|SECRET|PASSWORD)%?$`)

	scriptFlag = regexp.MustCompile(`^-([a-z]*c|e|-eval|Command)$`)
)

// references returns the start and end of each reference in s.
func references(s string) [][]int {
	return slices.DeleteFunc(reference.FindAllStringIndex(s, -1), func(at []int) bool {
		startsWord := at[0] == 0 || strings.ContainsRune(` =:"/\`, rune(s[at[0]-1]))
		endsWord := at[1] == len(s) || strings.ContainsRune(` /\:@&"`, rune(s[at[1]]))
		return s[at[1]-1] != '}' && (!startsWord || !endsWord)
	})
}

// HasReference reports whether s, which may be a real secret, names a variable in the way
// of any client. A bare name must look like a variable's, since "$ECRET1" can be a password.
func HasReference(s string) bool {
	return slices.ContainsFunc(references(s), func(at []int) bool { return clearReference.MatchString(s[at[0]:at[1]]) })
}

// HasPlaceholder reports whether s still has a reference, or a README's sample of a secret.
func HasPlaceholder(s string) bool { return HasReference(s) || sample.MatchString(s) }

// Variables fill in the references in a server's settings. Whatever cannot be filled in
// is an error, so that no server is sent a placeholder as if it were a secret.
type Variables struct {
	Lookup    func(name string) (value string, ok bool) // reads the environment
	Workspace string                                    // for ${workspaceFolder}; empty if there is none
}

// With adds a server's own env, to which its arguments often refer.
func (v Variables) With(env map[string]string) Variables {
	host := v
	v.Lookup = func(name string) (string, bool) {
		value, ok := host.Lookup(name)
		if own, has := env[name]; !ok && has {
			value, err := host.Expand(own)
			return value, err == nil
		}
		return value, ok
	}
	return v
}

// Expand fills in one value.
func (v Variables) Expand(s string) (string, error) {
	if found := sample.FindString(reference.ReplaceAllString(s, "$$")); found != "" {
		return "", fmt.Errorf("%.60q is a placeholder: put the real value in its place, or write ${NAME} to read a variable", strings.Trim(found, ` "&@_/=`))
	}
	return v.replace(s, func(string) bool { return true })
}

// ExpandArgs fills in a command's arguments. In a script, as after "sh -c", the
// references that only its interpreter would know are left for it.
func (v Variables) ExpandArgs(args []string) (expanded []string, err error) {
	expanded = slices.Clone(args)
	for i, arg := range args {
		if i > 0 && scriptFlag.MatchString(args[i-1]) && strings.ContainsAny(arg, " \n") {
			expanded[i], err = v.replace(arg, func(ref string) bool {
				return strings.HasSuffix(ref, "}") && variable.MatchString(ref) || strings.HasPrefix(ref, "${input:")
			})
		} else {
			expanded[i], err = v.Expand(arg)
		}
		if err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// ExpandValues fills in the values of env or headers.
func (v Variables) ExpandValues(values map[string]string) (expanded map[string]string, err error) {
	expanded = maps.Clone(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if expanded[key], err = v.Expand(values[key]); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return expanded, nil
}

func (v Variables) replace(s string, wanted func(ref string) bool) (string, error) {
	var b strings.Builder
	done := 0
	for _, at := range references(s) {
		if ref := s[at[0]:at[1]]; wanted(ref) {
			value, err := v.resolve(ref)
			if err != nil {
				return "", err
			}
			b.WriteString(s[done:at[0]] + value)
			done = at[1]
		}
	}
	return b.String() + s[done:], nil
}

func (v Variables) resolve(ref string) (string, error) {
	switch {
	case ref == "${/}", ref == "${pathSeparator}":
		return string(filepath.Separator), nil
	case ref == "${workspaceFolder}" && v.Workspace != "":
		return v.Workspace, nil
	case ref == "${workspaceFolderBasename}" && v.Workspace != "":
		return filepath.Base(v.Workspace), nil
	case ref == "${userHome}":
		if home, ok := v.Lookup("USERPROFILE"); ok {
			return home, nil
		}
		ref = "${HOME}"
	}
	m := variable.FindStringSubmatch(ref)
	if m == nil {
		return "", fmt.Errorf("%.60q cannot be filled in here: put the value in an environment variable, and write ${NAME}", ref)
	}
	name, fallback := m[1], m[2]
	value, ok := v.Lookup(name)
	if !ok && fallback == "" {
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	return cmp.Or(value, strings.TrimPrefix(fallback, ":-")), nil
}
