// Package shell gives an agent exec, which runs a command in a workspace.
//
// On Linux 6.2 and later, Landlock and seccomp confine each command, and never the
// host: it changes only the workspace and temporary folders of its own, and reads
// only those, the system's programs and the toolchains on PATH. Elsewhere each
// command needs approval. See [Options.Ports] for the network.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/internal/git"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// maxCommandBytes is below what Linux takes in one argument.
const maxCommandBytes = 120 << 10

// Options configure exec. Where paths nest, the deepest decides, so a workspace
// may lie in a denied folder.
type Options struct {
	// Workspace is where commands start and may write. It is required and must exist.
	Workspace string

	// Readable lists more files and folders to read and run, but not to write.
	Readable []string

	// Deny lists files and folders that stay closed wherever Landlock works, even
	// with Unrestricted. Landlock can only grant, so in a writable folder that holds
	// a denied path, commands use what is there but cannot add or remove entries.
	Deny []string

	// Unrestricted lets commands reach all that the process can, except Deny, and
	// with the user's real home. It also opts out of [ApproveUnconfined].
	Unrestricted bool

	// A confined command connects only to HTTPS and SSH at public addresses, to package
	// mirrors, and to servers that it started.
	// Ports lists ports to open at any address, beside those of DNS and its proxy.
	// AnyPort opens all, local databases and cloud metadata too.
	//
	// Where a container refuses pidfd_getfd, as Docker does by default, addresses
	// cannot be checked: ports 22, 443, 32768-60999 and those of mirrors, other than 80,
	// are then open at any.
	Ports   []uint16
	AnyPort bool

	// Offline takes the network from confined commands, loopback included.
	Offline bool

	Approval Approval // the default is [ApproveUnconfined]

	Timeout    time.Duration // for a call that names none; 0 means 1 minute
	MaxTimeout time.Duration // the most that a call gets; 0 means 10 minutes, or Timeout if longer

	// PathAppend lists folders to add to the host's PATH.
	PathAppend []string

	// Env lists NAME=value pairs to add. Of the host's own environment commands
	// get only a few harmless variables, such as LANG, TZ and GOPROXY.
	Env []string

	// Home is the HOME of confined commands, which keeps their build caches from
	// one call to the next. Empty means a folder per workspace under [os.TempDir].
	Home string

	// NoUserSettings withholds the settings of the user who runs the host. By default
	// commands get that user's git name and ignore rules, and their package mirrors,
	// which they can then reach. Set it for commands that run on behalf of other people.
	NoUserSettings bool

	// Warn is called when a command has changed git's hooks, or a setting that can name
	// a program. Git would run these outside the sandbox, so show the message to the
	// user. The result has it too, but a misled model may not pass it on.
	Warn func(ctx context.Context, message string)
}

// Approval says which commands need approval.
type Approval int

// The choices.
const (
	ApproveUnconfined Approval = iota // all of them where [Check] fails, otherwise none
	ApproveAlways
	ApproveNever // none, even where nothing confines them
)

// Check returns nil if this machine can confine commands, and otherwise says why not.
func Check() error {
	_, err := probe()
	return err
}

// New returns the exec tool. It holds nothing open between calls.
func New(opts Options) (nanoagent.Tool, error) {
	k, _ := probe()
	return newTool(opts, k)
}

type shell struct {
	kernel
	opts  Options
	rules paths.Rules
}

func newTool(opts Options, k kernel) (nanoagent.Tool, error) {
	rules, err := paths.NewRules(opts.Workspace, opts.Readable, opts.Deny)
	if err != nil {
		return nil, fmt.Errorf("shell: %w", err)
	}
	if opts.Timeout < 0 || opts.MaxTimeout < 0 {
		return nil, errors.New("shell: a time-out is negative")
	}
	if slices.ContainsFunc(opts.Env, func(v string) bool { return strings.Index(v, "=") < 1 }) {
		return nil, errors.New("shell: each entry of Env must be NAME=value")
	}
	if opts.Offline && (opts.Unrestricted || k.abi == 0 && opts.Approval == ApproveNever) {
		return nil, errors.New("shell: Offline cannot be kept, since commands would run unconfined")
	}
	opts.Timeout = cmp.Or(opts.Timeout, time.Minute)
	opts.MaxTimeout = cmp.Or(opts.MaxTimeout, max(opts.Timeout, 10*time.Minute))
	opts.Timeout = min(opts.Timeout, opts.MaxTimeout)
	opts.Env, opts.PathAppend, opts.Ports = slices.Clone(opts.Env), slices.Clone(opts.PathAppend), slices.Clone(opts.Ports)
	if opts.Unrestricted && len(rules.Deny) == 0 {
		k = kernel{}
	}
	s := &shell{kernel: k, opts: opts, rules: rules}

	tool := nanoagent.NewTool("exec", s.describe(), s.exec)
	if opts.Approval == ApproveAlways || opts.Approval != ApproveNever && !k.supervises && !opts.Unrestricted {
		tool.NeedsApproval = func(execArgs) bool { return true }
	}
	if opts.MaxTimeout > 10*time.Minute {
		tool.Timeout = -1 // or the loop's default would come first
	}
	return tool, nil
}

func (s *shell) confined() bool { return s.abi > 0 && !s.opts.Unrestricted }

func (s *shell) describe() string {
	d := fmt.Sprintf("Run a %s command in the workspace, and get its output and exit code. There is no standard input. "+
		"It is stopped after %v unless you set timeout, and background processes end with it.", filepath.Base(interpreter()), s.opts.Timeout)
	if s.confined() {
		d += " It can write only in the workspace, $HOME and $TMPDIR (not /tmp), and cannot read the user's other files." +
			" Its ~ is not the user's home, and other tools cannot reach it."
	}
	if s.limitsNetwork() && s.dials {
		d += " It can reach public hosts by https and ssh, not plain http, and local servers only if the same call started them."
	} else if s.limitsNetwork() {
		d += " It can use https and ssh but not plain http; run local servers on ports 32768-60999."
	}
	if s.confined() && s.opts.Offline {
		d += " It has no network."
	}
	if s.abi > 0 && slices.ContainsFunc(s.rules.Deny, func(d string) bool { return paths.Within(d, s.rules.Workspace) }) {
		d += " It cannot add or remove entries at the top of the workspace; work in a subfolder."
	}
	return d
}

type execArgs struct {
	Command string  `json:"command" jsonschema:"minLength=1"`
	Dir     string  `json:"working_dir,omitempty" jsonschema:"The workspace by default"`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"In seconds,minimum=0"`
}

func (s *shell) exec(ctx context.Context, in execArgs) (string, error) {
	if len(in.Command) > maxCommandBytes || strings.ContainsRune(in.Command, 0) {
		return "", fmt.Errorf("a command may have %d bytes and no NUL; put a long script in a file", maxCommandBytes)
	}
	dir, err := s.workingDir(in.Dir)
	if err != nil {
		return "", fmt.Errorf("working_dir: %w", err)
	}
	timeout := s.opts.Timeout
	if in.Timeout > 0 {
		timeout = time.Duration(min(in.Timeout, s.opts.MaxTimeout.Seconds()) * float64(time.Second))
	}
	folders, err := s.makeFolders()
	if err != nil {
		return "", fmt.Errorf("the command did not run: %w", err)
	}
	defer removeTree(folders.temp)

	user, err := s.userSettings(folders)
	if err != nil {
		return "", fmt.Errorf("the command did not run: %w", err)
	}
	cmd := command(in.Command)
	env := s.environment(folders, dir)
	cmd.Dir, cmd.Env = dir, slices.Concat(user.env, env) // of two values the last counts

	gitBefore, homeBefore := git.TakeSnapshot(s.rules.Workspace), listHome(folders)
	output, err := run(ctx, cmd, s.sandbox(folders, env, user), timeout)
	output += s.gitWarning(ctx, gitBefore, folders)
	switch {
	case err != nil && cmd.Process == nil:
		return "", err
	case err != nil:
		return "", fmt.Errorf("%w. Its output so far:\n%s", err, output)
	}
	output += s.homeNote(in.Command, cmd.ProcessState.Success(), homeBefore, folders)
	if code := cmd.ProcessState.ExitCode(); code >= 0 {
		return fmt.Sprintf("%sExit code: %d", output, code), nil
	}
	return fmt.Sprintf("%sExit code: none (%v)", output, cmd.ProcessState), nil
}

func (s *shell) workingDir(name string) (string, error) {
	dir, err := paths.Resolve(s.rules.Workspace, paths.Unescape(s.rules.Workspace, name))
	if err != nil {
		return "", err
	}
	if !s.opts.Unrestricted && !paths.Within(dir, s.rules.Workspace) {
		return "", fmt.Errorf("it is outside the workspace, %s", s.rules.Workspace)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		if found := paths.Lookalikes(dir, s.names); err != nil && found != nil {
			return "", fmt.Errorf("there is no folder %s. %s", dir, paths.Suggest(s.rules.Workspace, found))
		}
		return "", fmt.Errorf("there is no folder %s", dir)
	}
	return dir, nil
}

// names lists a folder of the workspace, less what is denied.
func (s *shell) names(dir string) []string {
	if real, _ := paths.Resolve("", dir); !paths.Within(real, s.rules.Workspace) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		if !s.rules.Denied(s.rules.Workspace, filepath.Join(dir, e.Name())) {
			names = append(names, e.Name())
		}
	}
	return names
}
