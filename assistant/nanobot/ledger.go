package nanobot

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

const ledgerVersion = 1

// A ledger remembers what was imported, so that a second import does not bring
// back what has since been deleted, forgotten or run.
type ledger struct {
	path string
	done map[string]bool
}

type ledgerFile struct {
	Version int      `json:"version"`
	Done    []string `json:"done"`
}

func openLedger(path string) (*ledger, error) {
	var file ledgerFile
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if file.Version > ledgerVersion {
		return nil, fmt.Errorf("%s has format version %d, and this release reads up to %d: upgrade nanoagent", path, file.Version, ledgerVersion)
	}
	l := &ledger{path, map[string]bool{}}
	for _, item := range file.Done {
		l.done[item] = true
	}
	return l, nil
}

func (l *ledger) save() error {
	data, err := json.MarshalIndent(ledgerFile{ledgerVersion, slices.Sorted(maps.Keys(l.done))}, "", " ")
	if err != nil {
		return err
	}
	return place.Write(l.path, append(data, '\n'))
}

// item names a thing by where it goes and what it holds.
func item(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}

// stored names a thing in the sessions, memory or jobs that cfg leads to.
func (im *importer) stored(parts ...string) string {
	return item(append(parts, im.cfg.Agent.Workspace)...)
}
