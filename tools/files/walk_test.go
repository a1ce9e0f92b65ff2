package files_test

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/files"
)

func TestWalksPassOverAWriteUnderWay(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.txt", ".nanoagent-" + rand.Text() + ".tmp"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("x\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tools, err := files.New(files.Options{Workspace: dir})
	if err != nil {
		t.Fatal(err)
	}
	for tool, args := range map[string]string{"grep": `{"pattern":"x"}`, "glob": `{"pattern":"*"}`, "list_dir": `{"path":"."}`} {
		out, err := nanoagent.NewRegistry(tools...).Call(t.Context(), tool, json.RawMessage(args))
		if got := out.Text(); err != nil || !strings.Contains(got, "a.txt") || strings.Contains(got, ".tmp") {
			t.Errorf("%s gave %q, %v", tool, got, err)
		}
	}
}
