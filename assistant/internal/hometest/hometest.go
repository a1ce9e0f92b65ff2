// Package hometest gives the assistant's tests a user's home folder and a model that does as it is told.
package hometest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/providertest"
)

// A Home is a user's folder, with the assistant's in .nanoagent, and their environment.
type Home struct {
	Dir string
	Env map[string]string
	t   testing.TB
}

// New returns an empty home.
func New(t testing.TB) *Home {
	dir := t.TempDir()
	return &Home{dir, map[string]string{"HOME": dir, "USERPROFILE": dir}, t}
}

// Getenv reads Env.
func (h *Home) Getenv(name string) string { return h.Env[name] }

// Path returns where name lies.
func (h *Home) Path(name string) string { return filepath.Join(h.Dir, name) }

// Write writes a file, and makes its folders.
func (h *Home) Write(name, content string) {
	h.t.Helper()
	h.Must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o700))
	h.Must(os.WriteFile(h.Path(name), []byte(content), 0o600))
}

// Read returns a file's content.
func (h *Home) Read(name string) string {
	h.t.Helper()
	data, err := os.ReadFile(h.Path(name))
	h.Must(err)
	return string(data)
}

// Config loads the settings.
func (h *Home) Config() *config.Config {
	h.t.Helper()
	cfg, err := config.Load(config.Options{Getenv: h.Getenv})
	h.Must(err)
	return cfg
}

// Must ends the test on an error.
func (h *Home) Must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Holds fails the test unless got has every part, and none of those that start with "!".
func Holds(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text, not := strings.CutPrefix(part, "!"); strings.Contains(got, text) == not {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

// Model answers "call TOOL ARGS" with that call and then with its result, a
// consolidation with fixed notes, and anything else with an echo.
func Model(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	last := req.Messages[len(req.Messages)-1]
	said, _, _ := strings.Cut(last.Text(), "\n\n<context>")
	said = said[strings.LastIndex(said, "\n")+1:]
	step := providertest.Reply("echo: " + said)
	switch words := strings.SplitN(said, " ", 3); {
	case last.Role == nanoagent.RoleTool:
		step = providertest.Reply("result: " + last.Text())
	case strings.HasPrefix(said, `{"summary"`):
		step = providertest.Reply(`{"summary": "Small talk.", "history": "They said hello.", "remember": ["Likes tea"]}`)
	case len(words) == 3 && words[0] == "call":
		step = providertest.Call(words[1], words[2])
	}
	return step(ctx, req)
}
