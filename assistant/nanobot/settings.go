package nanobot

import (
	"bytes"
	"errors"
	"io/fs"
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
func (im *importer) settings() error {
	aside, err := im.mainSettings()
	if err != nil {
		return err
	}
	if auth, err := config.ConvertAuth(filepath.Join(im.source, "auth.json")); im.converted("auth.json", auth, err) {
		// Beside a config of the user's own, it would override their endpoint.
		_, err = im.settingsFile("auth.json", auth.JSON, aside)
		return err
	}
	return nil
}

func (im *importer) mainSettings() (aside bool, err error) {
	source := filepath.Join(im.source, "config.json")
	plain, err := config.Convert(source, nil)
	if !im.converted("config.json", plain, err) {
		return false, nil
	}
	id := item(im.cfg.Home, string(plain.JSON))
	if im.ledger.done[id] && len(im.owners) == 0 {
		im.report.Unchanged++
		return false, nil
	}
	owners := map[string][]string{}
	for name, p := range im.cfg.Channels.Platforms() {
		if ids := slices.Concat(im.owners[name], p.Owners); len(ids) > 0 {
			slices.Sort(ids)
			owners[name] = slices.Compact(ids)
		}
	}
	conv, err := config.Convert(source, owners)
	if err != nil {
		return false, err
	}
	if aside, err = im.settingsFile("config.json", im.repoint(conv.JSON), false); err == nil && !aside {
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
func (im *importer) settingsFile(name string, content []byte, aside bool) (_ bool, err error) {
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
		_, why = im.put(path, name, current, sum(content), func() error { return im.trySettings(path, content, old) })
	}
	if why == nil {
		return false, nil
	}
	spare := filepath.Join(im.cfg.Home, "imported", name)
	im.note("%s: %v. nanobot's is saved as %s", name, why, spare)
	return true, place.Write(spare, content)
}

// trySettings takes content back if the assistant could not start with it.
func (im *importer) trySettings(path string, content, old []byte) error {
	if err := errors.Join(place.Write(path, content), os.Chmod(path, 0o600)); err != nil {
		return err
	}
	cfg, err := config.Load(im.where)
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
