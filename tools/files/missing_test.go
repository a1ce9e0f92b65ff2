package files

import (
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
)

func TestLookalikePathsAreNamed(t *testing.T) {
	for typed, real := range map[string]string{
		"Shot 9.41 AM.txt":       "Shot 9.41\u202fAM.txt",
		"a b":                    "a\u00a0b",
		"c\u00a0d":               "c d",
		"caf\u00e9":              "cafe\u0301",
		"\u1112\u1161\u11ab":     "\ud55c",
		`Tom's "plan" - v2...`:   "Tom’s “plan” – v2…",
		"report(1)":              "report（1）",
		"scan":                   "\u200escan\ufe0f",
		"notes":                  "notes ",
		"run.sh":                 "run.sh\r",
		"caf\ufffd":              "caf\xe9",
		"Tom's/r\u00e9sum\u00e9": "Tom’s/re\u0301sume\u0301",
	} {
		t.Run(strconv.QuoteToASCII(real), func(t *testing.T) {
			f := setup(t)
			if os.MkdirAll(f.path(path.Dir(real)), 0o755) != nil || os.WriteFile(f.path(real), []byte("secret"), 0o644) != nil {
				t.Skip("this file system has no such names")
			}
			if _, err := os.Stat(f.path(typed)); err == nil {
				t.Skip("this file system takes both names for one")
			}
			escaped := strconv.QuoteToASCII(real)
			for _, args := range []any{readArgs{Path: typed}, readArgs{Path: f.path(typed)}, writeArgs{typed, "x"},
				editArgs{Path: typed, Old: "secret", New: "x"}, listArgs{Path: typed}, globArgs{"*", typed}, grepArgs{Pattern: ".", Path: typed}} {
				f.fails(args, escaped)
			}
			f.says(grepArgs{Pattern: "secret", Glob: typed}, ":1:secret")
			if strings.Contains(escaped, `\`) {
				f.gives(readArgs{Path: escaped}, "1| secret\n")
				f.ok(writeArgs{escaped[1 : len(escaped)-1], "new"})
				f.holds(real, "new")
			}
		})
	}
}

func TestLookalikesStayInsideTheRules(t *testing.T) {
	f := setup(t, "Tom’s/a", "", "key’s", "", "../out’s", "", `a\u00e9`, "literal", "aé", "other")
	f = f.with(Options{Deny: []string{f.path("key’s")}})
	f.fails(writeArgs{"Tom's/new/b", "x"}, "Tom’s")
	f.fails(globArgs{Pattern: "Tom's/*"}, "Tom’s")
	f.gives(globArgs{Pattern: "Tom's*"}, "Tom’s/\n")
	f.gives(readArgs{Path: `a\u00e9`}, "1| literal\n")
	for _, name := range []string{"key's", "../out's", "Tom's/missing", `\x2e\x2e/out’s`} {
		if _, err := f.call(t.Context(), readArgs{Path: name}); err == nil || strings.Contains(err.Error(), "looks the same") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTildeIsExplained(t *testing.T) {
	f := setup(t)
	t.Setenv("HOME", f.path(".."))
	t.Setenv("USERPROFILE", f.path(".."))
	f.fails(readArgs{Path: "~/note.txt"}, "exec has another ~")
	f.fails(readArgs{Path: "~/ws/note.txt"}, "the user's home, "+f.path(".."))
}
