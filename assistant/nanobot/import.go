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

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const maxTextBytes = 256 << 20

// Options say where an import goes.
type Options struct {
	// Config finds the home to fill. Its settings are loaded once nanobot's are in it.
	Config config.Options

	// Owners lists the user's own accounts, such as "telegram:7001002003". Their
	// private chats get the main workspace and its memory. nanobot has no such
	// setting, and a guess could show that memory to someone else.
	Owners []string
}

type importer struct {
	source, workspace string // nanobot's
	where             config.Options
	owners            map[string][]string // by platform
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
	im := &importer{source: place.Real(dir), where: opts.Config, report: &Report{}}
	if im.cfg, err = config.Load(opts.Config); err != nil {
		return im.report, err
	}
	im.report.Home = im.cfg.Home
	if im.owners, err = accounts(im.cfg, opts.Owners); err != nil {
		return im.report, err
	}
	if err := im.inspect(); err != nil {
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
	return im.report, errors.Join(im.run(ctx), im.ledger.save())
}

func (im *importer) run(ctx context.Context) error {
	if err := im.settings(); err != nil {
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

// accounts sorts owners by platform.
func accounts(cfg *config.Config, owners []string) (map[string][]string, error) {
	ids := map[string][]string{}
	for _, owner := range owners {
		name, id, _ := strings.Cut(owner, ":")
		name = channelName(strings.ToLower(name))
		if _, ok := cfg.Channels.Platforms()[name]; !ok || id == "" {
			return nil, fmt.Errorf("%q is not an account such as telegram:7001002003", owner)
		}
		ids[name] = append(ids[name], id)
	}
	return ids, nil
}

// channelName returns ours for nanobot's.
func channelName(name string) string {
	if name == "weixin" {
		return "wechat"
	}
	return name
}

// inspect finds nanobot's workspace, before anything is written.
func (im *importer) inspect() error {
	entries, err := os.ReadDir(im.source)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(homeEntries(), e.Name()) }) {
		return fmt.Errorf("%s is not a nanobot home: it has no config.json, workspace or sessions", im.source)
	}
	conv, _ := config.Convert(filepath.Join(im.source, "config.json"), nil) // a fault becomes a note later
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

// read returns a text file of the source. One that is missing or unreadable is empty.
func (im *importer) read(path ...string) string {
	content, err := place.ReadPath(filepath.Join(path...), maxTextBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		im.note("%v", err)
	}
	return content
}

func (im *importer) list(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		im.note("%v", err)
	}
	return entries
}
