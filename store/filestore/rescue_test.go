package filestore

import (
	"errors"
	"os"
	"testing"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// No caller can aim at the instant between the last comparison and the rename.
func TestALineWrittenJustBeforeTheRenameIsRescued(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	setup := root.WriteFile(factsFile, []byte("- old\n"), 0o600)
	compared, err := openPage(root, factsFile)
	defer compared.close()
	err = errors.Join(setup, err,
		root.WriteFile(factsFile, []byte("- old\n- person\n"), 0o600),
		fsutil.WriteFile(root, factsFile, []byte("- model")),
		compared.rescue(root, factsFile))
	if got, _ := root.ReadFile(factsFile); err != nil || string(got) != "- model\n- person\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
