package nanobot

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// settings writes config.json and auth.json, and loads the outcome.
func (im *importer) settings(opts Options) error {
	aside, err := im.mainSettings(opts)
	if err != nil {
		return err
	}
	if auth, err := config.ConvertAuth(filepath.Join(im.source, "auth.json")); im.converted("auth.json", auth, err) {
		// Beside a config of the user's own, it would override their endpoint.
		_, err = im.settingsFile("auth.json", auth.JSON, aside, opts.Config)
		return err
	}
	return nil
}

func (im *importer) mainSettings(opts Options) (aside bool, err error) {
	source := filepath.Join(im.source, "config.json")
	plain, err := config.Convert(source, nil)
	if !im.converted("config.json", plain, err) {
		return false, nil
	}
	id := item(im.cfg.Home, string(plain.JSON))
	if im.ledger.done[id] && len(opts.Owners) == 0 {
		im.report.Unchanged++
		return false, nil
	}
	owners := slices.Clone(opts.Owners)
	for name, p := range im.cfg.Channels.Platforms() {
		for _, account := range p.Owners {
			owners = append(owners, name+":"+account)
		}
	}
	conv, err := config.Convert(source, owners)
	if err != nil {
		return false, err
	}
	if aside, err = im.settingsFile("config.json", im.repoint(conv.JSON), false, opts.Config); err == nil && !aside {
		im.ledger.done[id] = true
	}
	return aside, err
}

// converted notes what a conversion lost, and reports whether it gave anything.
func (im *importer) converted(name string, conv *config.Conversion, err error) bool {
	if err == nil && len(conv.Dropped) > 0 {
		im.note("%s: settings that are not supported: %s", name, strings.Join(conv.Dropped, ", "))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		im.note("%v", err)
	}
	return err == nil
}

// settingsFile puts a file in the home, or else in its folder "imported", where nothing reads it.
func (im *importer) settingsFile(name string, content []byte, aside bool, where config.Options) (_ bool, err error) {
	path := filepath.Join(im.cfg.Home, name)
	old, err := os.ReadFile(path)
	var current string
	if err == nil {
		current = sum(old)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	why := errors.New("it belongs with the config.json that was set aside")
	if !aside {
		_, why = im.put(path, name, current, sum(content), func() error { return im.trySettings(path, content, old, where) })
	}
	if why == nil {
		return false, nil
	}
	spare := filepath.Join(im.cfg.Home, "imported", name)
	im.note("%s: %v. nanobot's is saved as %s", name, why, spare)
	return true, place.Write(spare, content)
}

// trySettings takes content back if the assistant could not start with it.
func (im *importer) trySettings(path string, content, old []byte, where config.Options) error {
	if err := errors.Join(place.Write(path, content), os.Chmod(path, 0o600)); err != nil {
		return err
	}
	cfg, err := config.Load(where)
	switch {
	case err == nil:
		im.cfg, im.report.Settings = cfg, append(im.report.Settings, path)
		return nil
	case old == nil:
		return errors.Join(err, os.Remove(path))
	}
	return errors.Join(err, place.Write(path, old))
}

// repoint makes settings that name nanobot's workspace, such as an MCP server's arguments, name ours.
func (im *importer) repoint(content []byte) []byte {
	inJSON := func(s string) []byte { return bytes.Trim(jsonx.AppendString(nil, s), `"`) }
	old := regexp.MustCompile(`(?:` + regexp.QuoteMeta(string(inJSON(im.workspace))) + `|[^"\s:;=]*/\.nanobot/workspace)(["/\\:;])`)
	content = old.ReplaceAll(content, append(bytes.ReplaceAll(inJSON(im.cfg.Agent.Workspace), []byte("$"), []byte("$$")), "$1"...))
	if bytes.Contains(content, []byte("/.nanobot/")) || bytes.Contains(content, append(inJSON(im.source), '/')) {
		im.tell("A setting in config.json names a file in nanobot's home. Move that file, and change the setting.")
	}
	return content
}

func (im *importer) advise() {
	platforms := im.cfg.Channels.Platforms()
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		p := platforms[name]
		if len(p.AllowFrom) > 0 && len(p.Owners) == 0 {
			im.tell("On %s everyone, you included, has a separate workspace and memory. To have your own there, list your account's id in channels.%[1]s.owners, or import again with --owner %[1]s:ID.", name)
		}
		for _, who := range p.AllowFrom {
			if id, _, _ := strings.Cut(who, "|"); name != "wechat" && id != "*" && strings.Trim(id, "0123456789") != "" {
				im.tell("channels.%s.allow_from has the user name %q, which lets nobody in, since names can change hands. Use the account's id.", name, who)
			}
		}
	}
	if platforms["wechat"].Enabled {
		im.tell(`Run "nanoagent login wechat" to sign in to WeChat again.`)
	}
	if !im.cfg.Tools.RestrictToWorkspace {
		im.tell("tools.restrict_to_workspace is false, so your tools reach all your files. Remove it to confine them.")
	}
}

func (im *importer) tell(format string, args ...any) {
	im.report.Advice = append(im.report.Advice, fmt.Sprintf(format, args...))
}
