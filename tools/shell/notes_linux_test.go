package shell

import (
	"context"
	"strings"
	"testing"
)

func TestChangesToWhatGitRunsAreReported(t *testing.T) {
	needs(t, "git")
	var warning string
	f := user(t).with(Options{Warn: func(_ context.Context, message string) { warning = message }})
	f.put("home/private/name", "")
	for _, c := range []struct{ command, want string }{
		{"git init -q && git commit -q --allow-empty -m one && git remote add origin ../a && git config user.name A", ""},
		{"git clone -q . deep/lib && git worktree add -q tree && git init -q --bare bare && git checkout -q -b b --track tree", ""},
		{"git -c protocol.file.allow=always submodule -q add $PWD/deep/lib sub", ""},
		{"echo a > .git/hooks/pre-push", `".git/hooks/pre-push"`},
		{"git status && touch .git/hooks/pre-push", ""},
		{"cp -p .git/hooks/pre-push t && echo b > .git/hooks/pre-push && touch -r t .git/hooks/pre-push", `".git/hooks/pre-push"`},
		{"chmod +x .git/hooks/pre-push", `".git/hooks/pre-push"`},
		{"rm .git/hooks/pre-push", ""},
		{"git config alias.x '!true'", `".git/config" (alias.x)`},
		{"printf '[user] name = a\\n[CORE] Pager = a' >> deep/lib/.git/config", `"deep/lib/.git/config" (core.pager)`},
		{"git -C sub config filter.a.clean true", `".git/modules/sub/config" (filter.clean)`},
		{"git remote set-url origin 'ext::true'", "(remote.url)"},
		{"echo a > bare/hooks/update", `"bare/hooks/update"`},
		{"printf '[core]\\npager = a' > .git/worktrees/tree/config.worktree", "config.worktree\" (core.pager)"},
		{"git config core.hooksPath .githooks", "(core.hookspath)"},
		{"mkdir .githooks && echo a > check && ln -s ../check .githooks/pre-push", `".githooks/pre-push"`},
		{"echo b > check", `"check"`},
		{"git config include.path ../more.cfg", "(include.path)"},
		{"printf '[core]\\neditor = a' > more.cfg", `"more.cfg" (core.editor)`},
		{"git init -q --separate-git-dir ~/store apart && echo a > ~/store/hooks/pre-push", "store/hooks/pre-push"},
		{"mkfifo bare/hooks/pre-push && rm bare/config && mkfifo bare/config", `"bare/config"`},
		{"mkfifo pipe && git -C sub config core.hooksPath $PWD/pipe", "(core.hookspath)"},
		{"git -C deep/lib config core.hooksPath $BASE/home/private", "(core.hookspath)"},
	} {
		warning = ""
		got := f.run(c.command)
		if !strings.HasSuffix(got, "Exit code: 0") || (warning == "") != (c.want == "") || !strings.Contains(warning, c.want) ||
			!strings.Contains(got, warning) || strings.Contains(got, "private/name") {
			t.Errorf("%s: the warning is %q, want %q:\n%s", c.command, warning, c.want, got)
		}
	}

	warning = ""
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		eventually(t, "the hook", func() bool { return exists(f.base, "ws/.githooks/post-merge") })
	}()
	_, err := f.call(ctx, execArgs{Command: "touch .githooks/post-merge; sleep 600"})
	if err == nil || !strings.Contains(err.Error(), "post-merge") || !strings.Contains(warning, "post-merge") {
		t.Errorf("a stopped command gave %v, and the warning %q", err, warning)
	}
}

func TestResultSaysWhereTildeIs(t *testing.T) {
	f := user(t)
	f = f.with(Options{Home: f.path("own")})
	note := "~ is " + f.path("own")
	f.says("echo a > ~/note.txt", note)
	f.says(`echo b >> "$HOME/note.txt"`, note)
	f.says("cd && echo a > other.txt", note)
	f.says("cat ~/Documents/plan.txt", note)
	f.says("cd && mkdir .cache go", "!"+note)
	f.says("echo HEAD~1; false", "!"+note)
	f.with(Options{Unrestricted: true}).says("echo a > ~/note.txt", "!~ is")
}

func TestWorkingDirNamesALookalike(t *testing.T) {
	f := user(t)
	f.put("ws/Tom’s/a", "")
	f.fails(execArgs{Command: "ls", Dir: "Tom's"}, `"Tom’s" (which you may write as "Tom\u2019s")`)
	if got, err := f.call(t.Context(), execArgs{Command: "ls", Dir: `Tom\u2019s`}); got != "a\nExit code: 0" {
		t.Errorf("got %q, %v", got, err)
	}
}
