package skills

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var samples = map[string]Skill{
	"---\nname: a\ndescription: >\n  Two\n  lines.\nalways: true\n---\n\nBody\n---\nmore":  {Name: "a", Description: "Two lines.", Always: true, Body: "Body\n---\nmore"},
	"---\ndescription: Use when: it rains\n---\nB":                                         {Description: "Use when: it rains", Body: "B"},
	"---\ndescription: Fixes #12 fast\n---":                                                {Description: "Fixes #12 fast"},
	"---\nDescription:\u00a0[WIP] tea\n---":                                                {Description: "[WIP] tea"},
	"---\ndescription: \"Green\" tea\n---":                                                 {Description: `"Green" tea`},
	"---\ndescription: 'It''s tea'\n---":                                                   {Description: "It's tea"},
	"---\ndescription: \"Tea\" # a note\n---":                                              {Description: "Tea"},
	"---\ndescription: Two\n  lines\n---":                                                  {Description: "Two lines"},
	"# Title\n\nNo front matter":                                                           {Description: "Title", Body: "# Title\n\nNo front matter"},
	"---\n---\nB":                                                                          {Description: "B", Body: "B"},
	"---\nmetadata: {\"nanobot\":{\"requires\":{\"bins\":[\"gh\"],\"env\":[\"T\"]}}}\n---": {Bins: []string{"gh"}, Env: []string{"T"}},
	"---\nmetadata: '{\"nanobot\":{\"always\":true}}'\n---":                                {Always: true},
	"---\nmetadata:\n  author: x\n  openclaw:\n    requires:\n      env: null\n---":        {},
}

func TestParse(t *testing.T) {
	for src, want := range samples {
		got, err := parse(src)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", src, err, diff)
		}
	}
}

func TestFrontMatterThatOtherAgentsAccept(t *testing.T) {
	plain := Skill{Name: "fix", Description: "Fix it."}
	for lines, want := range map[string]Skill{
		"argument-hint: [issue] [x]":                                   plain,
		"argument-hint: <file> [--venue: ICLR]\n  and more: \"":        plain,
		"allowed-tools: Bash(git add:*), Read\nglobs: *.go":            plain,
		"author: @ann\nversion: 1\nversion: 2":                         plain,
		"hooks:\n\tpre: `make`":                                        plain,
		"metadata: free text":                                          plain,
		"metadata: [a, b]":                                             plain,
		"metadata:\n  author: @ann":                                    plain,
		"name: fix: fast":                                              {Name: "fix: fast", Description: "Fix it."},
		"description: Use when: it\n  fails #12\n# a comment":          {Name: "fix", Description: "Use when: it fails #12"},
		"description:\n  Use when: it fails":                           {Name: "fix", Description: "Use when: it fails"},
		"description: >-\n  Two\n  lines\nx: [a] [b]":                  {Name: "fix", Description: "Two lines"},
		"x: [a] [b]\nalways: \"true\"":                                 {Name: "fix", Description: "Fix it.", Always: true},
		"x: [a] [b]\ndisable-model-invocation: true":                   {Name: "fix", Description: "Fix it.", OnRequest: true},
		"x: [a] [b]\nmetadata:\n  clawdbot:\n    requires: {bins: gh}": {Name: "fix", Description: "Fix it.", Bins: []string{"gh"}},
	} {
		got, err := parse("---\nname: fix\ndescription: Fix it.\n" + lines + "\n---")
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", lines, err, diff)
		}
	}
	if _, err := parse("---\nmetadata: {\"nanobot\": {\"requires\": \n---"); err == nil {
		t.Error("damaged requirements were ignored")
	}
}

func TestABadSkillCostsOnlyItself(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "secret")
	path := func(name string) string {
		if err := os.MkdirAll(filepath.Join(dir, "skills", name), 0o700); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, "skills", name, "SKILL.md")
	}
	for file, src := range map[string]string{
		path("good"): "\ufeff---\r\ndescription: Fine.\r\n---\r\nText\r\n", outside: "secret", path("notepad") + ".txt": "Text",
		path("blank"): "\n", path("unclosed"): "---\nname: x", path("yaml"): "---\nname: [\n---", path("huge"): strings.Repeat("x", maxFileBytes+1),
	} {
		if err := os.WriteFile(file, []byte(src), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	path("empty")
	bad := 5
	for _, err := range []error{os.Symlink(outside, path("link")), exec.Command("mkfifo", path("pipe")).Run()} {
		if err == nil {
			bad++
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	got, problems := Load(root, "skills")
	if diff := cmp.Diff([]Skill{{Name: "good", Description: "Fine.", Body: "Text", Path: path("good")}}, got); diff != "" || len(problems) != bad {
		t.Errorf("%s\nwant %d problems, got %q", diff, bad, problems)
	}
	if got, _ := Load(root, "skills/pipe/SKILL.md"); got != nil { // and it does not wait
		t.Errorf("a pipe holds %v", got)
	}
}

func TestPromptHoldsOnlyTheIndexUnlessAlways(t *testing.T) {
	got := Prompt([]Skill{
		{Name: "a", Description: "About a.", Path: "a/SKILL.md", Body: "unseen"},
		{Name: "b", Body: "shown", Always: true},
		{Name: "c", Body: "unseen", Always: true, Missing: []string{"gh"}},
		{Name: "d", Body: strings.Repeat("unseen", maxAlwaysBytes), Always: true},
		{Name: "e", OnRequest: true},
	})
	for _, want := range []string{"- a: About a. (a/SKILL.md)", "shown", "[unavailable: needs gh]", "- d:", "- e:  () [use only if the user asks"} {
		if !strings.Contains(got, want) || strings.Contains(got, "unseen") {
			t.Errorf("want %q and no body in:\n%.500s", want, got)
		}
	}
	if got := Prompt(nil); got != "" {
		t.Errorf("no skills give %q", got)
	}
}

func TestAliasesCannotExplode(t *testing.T) {
	src := "---\na0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		src += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	if _, err := parse(src + "metadata: {nanobot: {requires: {bins: *a59}}}\n---"); err == nil {
		t.Error("got no error")
	}
}

func FuzzParse(f *testing.F) {
	for src := range samples {
		f.Add(src)
	}
	f.Fuzz(func(t *testing.T, src string) {
		if s, _ := parse(src); strings.Contains(s.Description, "\n") {
			t.Errorf("the description has lines: %q", s.Description)
		}
	})
}
