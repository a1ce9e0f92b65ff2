package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A Conversion is one of nanobot's files, with only what [Load] takes.
type Conversion struct {
	JSON      []byte   // with ${VAR} unexpanded, and without the workspace
	Workspace string   // as the file gave it
	Dropped   []string // the keys that held something and are left out
}

// Convert rewrites the config.json at path. owners gives each platform's [Platform.Owners].
func Convert(path string, owners map[string][]string) (*Conversion, error) {
	f, err := readConfig(path, false)
	if err != nil {
		return nil, err
	}
	otherEngine := !searchEngine(f.byKey[keySearch+"provider"].text())
	settings := slices.DeleteFunc(f.settings, func(s setting) bool {
		if otherEngine && strings.HasPrefix(s.key(), keySearch) && s.field.is("trusted") { // or Brave would get its key
			f.unsupported = append(f.unsupported, s.origin.Key)
			return true
		}
		if s.key() == keyRestrict && string(s.value) == "false" { // nanobot writes it unasked
			f.unsupported = append(f.unsupported, s.origin.Key+" (false would open all your files to the model; set "+keyRestrict+" yourself if you want that)")
			return true
		}
		return s.key() == keyWorkspace
	})
	for channel, ids := range owners {
		settings = append(settings, setting{path: []string{"channels", channel, "owners"}, value: mustJSON(ids)})
	}
	return f.convert(settings)
}

// ConvertAuth rewrites the auth.json at path.
func ConvertAuth(path string) (*Conversion, error) {
	f, err := readAuth(path)
	if err != nil {
		return nil, err
	}
	for i, s := range f.settings {
		f.settings[i].path = []string{s.origin.Key}
	}
	return f.convert(f.settings)
}

func (f *file) convert(settings []setting) (*Conversion, error) {
	if f.syntax != nil {
		return nil, f.syntax
	}
	conv := &Conversion{Workspace: f.byKey[keyWorkspace].text(), Dropped: f.unsupported}
	for _, m := range f.mistakes {
		conv.Dropped = append(conv.Dropped, fmt.Sprintf("%s (%v)", m.Key, m.Err))
	}
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(nest(slices.Values(settings)))
	conv.JSON = []byte(out.String())
	return conv, err
}
