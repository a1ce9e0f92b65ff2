package nanobot

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent"
)

// A Report says what an import did.
type Report struct {
	Home      string
	Settings  []string // the config files that were written
	Sessions  []nanoagent.Key
	Files     int // of the workspace, skills included
	Facts     int // lines of MEMORY.md
	History   int
	Jobs      int
	Unchanged int // things that an earlier import had brought

	Notes  []string // what was not carried over, and why
	Advice []string // what the user may want to do next
}

func (im *importer) note(format string, args ...any) {
	im.report.Notes = append(im.report.Notes, fmt.Sprintf(format, args...))
}

func (im *importer) tell(format string, args ...any) {
	im.report.Advice = append(im.report.Advice, fmt.Sprintf(format, args...))
}

func (im *importer) leftovers() {
	for _, e := range im.list(im.source) {
		path := filepath.Join(im.source, e.Name())
		if !slices.Contains(homeEntries(), e.Name()) && path != im.workspace {
			im.note("%s: %s", e.Name(), cmp.Or(map[string]string{
				"media":        "any files that no conversation names; the others are copied to its owner's workspace",
				"pairing.json": "people approved by pairing; list them in the channel's allow_from",
			}[e.Name()], "nothing here reads it"))
		}
	}
	if len(im.list(filepath.Join(im.workspace, ".nanobot", "tool-results"))) > 0 {
		im.note("workspace/.nanobot/tool-results: whole outputs of past tool calls; the conversations keep their previews")
	}
}

func (im *importer) advise() {
	platforms := im.cfg.Channels.Platforms()
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		p := platforms[name]
		if len(p.AllowFrom) > 0 && len(p.Owners) == 0 {
			im.tell("On %s everyone, you included, has a separate workspace and memory. To have your own there, list your account's id in channels.%[1]s.owners, or import again with --owner %[1]s:ID.", name)
		}
	}
	im.report.Advice = append(im.report.Advice, im.cfg.Channels.LockedOut()...)
	if platforms["wechat"].Enabled {
		im.tell(`Run "nanoagent login wechat" to sign in to WeChat again.`)
	}
}
