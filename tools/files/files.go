// Package files gives an agent read_file, write_file, edit_file, list_dir, glob
// and grep, confined to one workspace.
//
// Every file is opened through an [os.Root], so no .. or link leaves the
// workspace. Memory and results are bounded whatever the size of a file or tree.
// A change to git's own files, such as its hooks and config, needs approval.
package files

import (
	"fmt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// pageBytes keeps a result and its notes under the 64 KiB at which the loop clips.
const pageBytes = 48 << 10

// Options say where the tools may go. Where paths nest, the deepest decides, so
// a workspace may lie in a denied folder, and a denied file in the workspace.
type Options struct {
	// Workspace is the folder to read and write in, and where relative paths
	// start. It is required and must exist.
	Workspace string

	// Readable lists more folders to read, but not to write.
	Readable []string

	// Deny lists files and folders that stay closed, even with Unrestricted.
	Deny []string

	// Unrestricted opens all that the process can reach, except Deny and /proc.
	Unrestricted bool
}

// New returns the six tools. They hold nothing open between calls.
func New(opts Options) ([]nanoagent.Tool, error) {
	rules, err := paths.NewRules(opts.Workspace, opts.Readable, opts.Deny)
	if err != nil {
		return nil, fmt.Errorf("files: %w", err)
	}
	if opts.Unrestricted {
		rules.Deny = append(rules.Deny, "/proc") // it shows the host's environment and memory
	}
	w := &workspace{Rules: rules, unrestricted: opts.Unrestricted}

	read := nanoagent.NewTool("read_file",
		"Read a text file as numbered lines, a page at a time, or look at an image. Relative paths start at the workspace.", w.read)
	write := nanoagent.NewTool("write_file",
		"Create a file, and its folders, or replace all of its content. To change part of a file use edit_file.", w.write)
	edit := nanoagent.NewTool("edit_file",
		"Replace old_text with new_text in a file. old_text must match exactly once, unless replace_all is set. Line ends are kept.", w.edit)
	list := nanoagent.NewTool("list_dir", "List a folder. Names of folders end with a slash.", w.list)
	glob := nanoagent.NewTool("glob", "Find files and folders by name.", w.glob)
	grep := nanoagent.NewTool("grep", "Search the content of text files. Gives path:line:text for each matching line.", w.grep)

	read.ReadOnly, list.ReadOnly, glob.ReadOnly, grep.ReadOnly = true, true, true, true
	write.Idempotent = true // an edit is not: new_text may hold old_text
	write.NeedsApproval = func(in writeArgs) bool { return w.controlsGit(in.Path) }
	edit.NeedsApproval = func(in editArgs) bool { return w.controlsGit(in.Path) }
	return []nanoagent.Tool{read, write, edit, list, glob, grep}, nil
}
