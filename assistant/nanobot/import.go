// Package nanobot imports the home folder of nanobot, the Python assistant, as it
// was laid out in March or in August 2026.
package nanobot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// Options say where an import goes.
type Options struct {
	// Config finds the home to fill. Its settings are loaded once nanobot's are in it.
	Config config.Options

	// Owners lists the user's own accounts, such as "telegram:7001002003". Their
	// private chats get the main workspace and its memory. nanobot has no such
	// setting, and a guess could show that memory to someone else.
	Owners []string
}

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

type importer struct {
	source, workspace string // nanobot's
	cfg               *config.Config
	storage           *assistant.Storage
	ledger            *ledger
	report            *Report
}

// Import copies config, auth.json, workspace, sessions, memory and cron jobs from
// dir. It only reads dir, and leaves nothing that points there. It can be repeated:
// it adds what is new, and neither overwrites nor brings back what has been
// changed or deleted since. What cannot be carried over is a note, not an error.
//
// The Report is never nil, and beside an error it says what was done before.
func Import(ctx context.Context, dir string, opts Options) (_ *Report, err error) {
	im := &importer{source: place.Real(dir), report: &Report{}}
	if im.cfg, err = config.Load(opts.Config); err != nil {
		return im.report, err
	}
	im.report.Home = im.cfg.Home
	if err := im.inspect(opts.Owners); err != nil {
		return im.report, err
	}
	state, err := place.Open(im.cfg.StateDir())
	if err != nil {
		return im.report, err
	}
	defer state.Close()
	unlock, err := fsutil.Lock(ctx, state, "import.lock")
	if err != nil {
		return im.report, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if im.ledger, err = openLedger(filepath.Join(state.Name(), "imported.json")); err != nil {
		return im.report, err
	}
	return im.report, errors.Join(im.run(ctx, opts), im.ledger.save())
}

func (im *importer) run(ctx context.Context, opts Options) error {
	if err := im.settings(opts); err != nil {
		return err
	}
	var err error
	if im.storage, err = assistant.OpenStorage(ctx, im.cfg, nil); err != nil {
		return err
	}
	defer im.storage.Close()
	for _, step := range []func(context.Context) error{im.files, im.facts, im.history, im.sessions, im.jobs} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	im.leftovers()
	im.advise()
	return nil
}

// inspect finds nanobot's workspace, before anything is written.
func (im *importer) inspect(owners []string) error {
	entries, err := os.ReadDir(im.source)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(homeEntries(), e.Name()) }) {
		return fmt.Errorf("%s is not a nanobot home: it has no config.json, workspace or sessions", im.source)
	}
	conv, err := config.Convert(filepath.Join(im.source, "config.json"), owners)
	if errors.Is(err, config.ErrAccount) {
		return err
	}
	im.workspace = place.Real(im.findWorkspace(cmp.Or(conv, &config.Conversion{}).Workspace))
	for _, from := range []string{im.source, im.workspace} {
		for _, to := range []string{im.cfg.Home, im.cfg.Agent.Workspace} {
			if place.Overlap(from, to) {
				return fmt.Errorf("%s overlaps %s, so an import would change its source", to, from)
			}
		}
	}
	return nil
}

func homeEntries() []string {
	return []string{"config.json", "auth.json", "workspace", "sessions", "cron"}
}

// findWorkspace takes ~/.nanobot to mean the source, which may be a copy from another machine.
func (im *importer) findWorkspace(named string) string {
	usual := filepath.Join(im.source, "workspace")
	path := strings.ReplaceAll(named, `\`, "/")
	if _, inside, ok := strings.Cut(path, "/.nanobot/"); ok {
		path = inside
	} else if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(cmp.Or(im.cfg.Getenv("HOME"), im.cfg.Getenv("USERPROFILE")), rest)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(im.source, cmp.Or(path, "workspace"))
	}
	if _, err := os.Stat(path); err != nil && path != usual {
		im.note("the workspace %s was not found, so %s is read in its place", named, usual)
		return usual
	}
	return path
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

// stored names a thing in the sessions, memory or jobs that cfg leads to.
func (im *importer) stored(parts ...string) string {
	return item(append(parts, im.cfg.Agent.Workspace)...)
}

func (im *importer) note(format string, args ...any) {
	im.report.Notes = append(im.report.Notes, fmt.Sprintf(format, args...))
}
