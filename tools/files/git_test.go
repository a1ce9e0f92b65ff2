//go:build unix

package files

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
)

func TestGitFilesNeedApproval(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("this needs git on PATH")
	}
	f := setup(t, "../.gitconfig", "[user]\nname=a\nemail=a@example.test\n[include]\npath=~/ws/dotfiles/git\n")
	t.Setenv("HOME", f.path(".."))
	t.Setenv("GIT_CONFIG_GLOBAL", "")
	prepare := exec.Command("sh", "-ec", `
		git init -q; git commit -q --allow-empty -m one; git worktree add -q tree
		git config core.hooksPath .githooks; git config include.path ../shared.cfg
		git init -q vendor/lib; git init -q --bare bare; git init -q --separate-git-dir store apart
		mkdir scripts; touch scripts/check; ln -s ../../../../scripts/check vendor/lib/.git/hooks/pre-commit
		ln -s .git alias; mkdir -p half/objects half/refs`)
	prepare.Dir, prepare.Env = f.dir, []string{"HOME=" + f.path(".."), "PATH=" + os.Getenv("PATH")}
	if out, err := prepare.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	guarded := strings.Fields(`.git/hooks/pre-commit .git/config .git/commondir sub/../.git/config ~/ws/.git/config alias/config
		vendor/lib/.git/hooks/post-merge new/.git/config new/.git tree/.git .git/worktrees/tree/config.worktree
		bare/hooks/update store/config apart/.git half/HEAD .githooks/pre-push tree/.githooks/pre-push .GitHooks/pre-push
		shared.cfg dotfiles/git scripts/check x/.GIT/config x/.git./config x/GIT~1/config x/.git::$INDEX_ALLOCATION/config`)
	for _, name := range append(guarded, "x/.g\u200cit/config", `\x61lias/config`) {
		for _, args := range []any{writeArgs{name, "x"}, editArgs{Path: name, Old: "a", New: "b"}} {
			if _, err := f.call(t.Context(), args); !errors.Is(err, nanoagent.ErrNeedsApproval) {
				t.Errorf("%+v: %v", args, err)
			}
		}
	}
	for name := range strings.FieldsSeq(".gitignore .github/hooks/a hooks/pre-commit config docs/HEAD tree/a vendor/lib/a apart/a scripts/other a.git/b") {
		f.ok(writeArgs{name, "x"})
	}
	f.says(readArgs{Path: ".git/config"}, "hooksPath")
	f.fails(writeArgs{"../.git/config", "x"}, "outside the workspace")

	// The workspace may be a folder of the repository, or a work tree inside its folder.
	f.put(".githooks/lib/a", "")
	inner := (&fixture{TB: t, dir: f.path(".githooks")}).with(Options{})
	inner.fails(writeArgs{"pre-push", "x"}, nanoagent.ErrNeedsApproval.Error())
	f.put("bare/tree/.git", "gitdir: ..\n")
	(&fixture{TB: t, dir: f.path("bare/tree")}).with(Options{}).ok(writeArgs{"a", "x"})
}
