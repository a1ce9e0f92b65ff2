package config

import (
	"errors"
)

// readAuth reads an auth.json as settings of the provider "default".
func readAuth(path string) (*file, error) { return readFile(path, (*file).auth) }

func (f *file) auth() error {
	return f.members("", func(key string, at Error) error {
		switch fold(key) {
		case "openaiapikey":
			return f.leaf([]string{"providers", defaultProvider, "api_key"}, at)
		case "openaibaseurl", "openaiapibase":
			return f.leaf([]string{"providers", defaultProvider, "base_url"}, at)
		case "model", "openaimodel":
			return f.leaf([]string{"agent", "model"}, at)
		}
		if !isComment(key) {
			f.foreign++
			f.mistake(at, errors.New("unknown key; this file takes OPENAI_API_KEY, OPENAI_BASE_URL and model"))
		}
		return f.dec.SkipValue()
	})
}

// aimAuth makes an auth.json win over "providers". With an address it is the
// endpoint; a key alone is for the default endpoint, or else for OpenAI.
func (c *Config) aimAuth(f *file) {
	const entry = "providers." + defaultProvider + "."
	name := defaultProvider
	deciding, chooses := f.byKey[entry+"base_url"]
	if chooses {
		delete(c.settings, entry+"type")
		delete(c.settings, entry+"protocol")
	} else if _, ok := c.settings[entry+"base_url"]; !ok {
		name = "openai"
		key, hasKey := f.byKey[entry+"api_key"]
		_, hasModel := f.byKey["agent.model"]
		deciding, chooses = key, hasKey && hasModel
	}
	for _, s := range f.settings {
		if s.path[0] == "providers" {
			s.path[1] = name
		}
	}
	if chooses {
		path := []string{"agent", "provider"}
		f.settings = append(f.settings, setting{path: path, field: f.schema.at(path), value: mustJSON(name), origin: deciding.origin})
	}
}
