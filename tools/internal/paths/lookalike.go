package paths

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const maxLookalikes = 5

// Fold returns the same text for names that a model cannot tell apart, or types alike.
// They differ in Unicode form, in the kind of a space, quote or dash, in invisible
// characters, or in spaces at either end.
func Fold(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
		return strings.TrimSpace(name)
	}
	return strings.TrimSpace(norm.NFKC.String(strings.Map(plainRune, name)))
}

// plainRune returns the keyboard's character for r, or -1 if r is invisible.
func plainRune(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
		return -1
	case unicode.Is(unicode.Dash, r):
		return '-'
	case strings.ContainsRune("‘’‚‛′´ʼʻ", r):
		return '\''
	case strings.ContainsRune("“”„‟″", r):
		return '"'
	}
	return r
}

// Exists reports whether there is anything at path, even a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Lookalikes returns a few existing paths that [Fold] cannot tell from path, which is
// absolute and missing. names lists a folder, or as much of it as the model may see.
func Lookalikes(path string, names func(dir string) []string) []string {
	parent := filepath.Dir(path)
	dirs := []string{parent}
	if parent != path && !Exists(parent) {
		dirs = Lookalikes(parent, names)
	}
	wanted := Fold(filepath.Base(path))
	var found []string
	for _, dir := range dirs {
		for _, name := range names(dir) {
			if Fold(name) == wanted {
				found = append(found, filepath.Join(dir, name))
			}
		}
	}
	slices.Sort(found)
	return found[:min(len(found), maxLookalikes)]
}

// Suggest names lookalikes to the model, as seen from dir. Each comes as it is, and
// with escapes that show the difference and that [Unescape] takes back.
func Suggest(dir string, lookalikes []string) string {
	var shown []string
	for _, path := range lookalikes {
		if rel, err := filepath.Rel(dir, path); err == nil && Within(path, dir) {
			path = rel
		}
		path = filepath.ToSlash(path)
		escaped := strconv.QuoteToASCII(path)
		if literal := `"` + path + `"`; literal != escaped && strings.ToValidUTF8(path, "") == path && !strings.ContainsFunc(path, unicode.IsControl) {
			escaped = fmt.Sprintf("%s (which you may write as %s)", literal, escaped)
		}
		shown = append(shown, escaped)
	}
	return "A path that looks the same exists, with other characters: " + strings.Join(shown, " or ")
}

// escapedSyntax matches an escaped dot, slash, backslash or tilde, which would change where a path leads.
var escapedSyntax = regexp.MustCompile(`(?i)\\(?:(?:x|u0+)(?:2e|2f|5c|7e)|[01])`)

// Unescape reads escapes such as \u202f and \xe9 in name, if only then it leads to
// something from dir. A model has no other way to write some names.
func Unescape(dir, name string) string {
	if !strings.Contains(name, `\`) {
		return name
	}
	plain, err := strconv.Unquote(name)
	if err != nil {
		plain, err = strconv.Unquote(`"` + name + `"`)
	}
	if err == nil && !escapedSyntax.MatchString(name) && existingDepth(dir, plain) > existingDepth(dir, name) {
		return plain
	}
	return name
}

// existingDepth counts the leading folders and file of name that exist.
func existingDepth(dir, name string) int {
	path, err := Abs(dir, name)
	if err != nil {
		return 0
	}
	depth := 0
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if Exists(path) {
			depth++
		}
	}
	return depth
}
