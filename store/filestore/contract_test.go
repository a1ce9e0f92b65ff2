package filestore_test

import (
	"os"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/internal/replicas"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func readFile(path string) string { return string(must(os.ReadFile(path))) }

func writeFile(path, data string) { check(os.WriteFile(path, []byte(data), 0o600)) }

func TestSessionsContract(t *testing.T) {
	t.Parallel()
	storetest.TestSessions(t, func(t *testing.T) nanoagent.SessionStore {
		dir := t.TempDir()
		return replicas.Sessions(must(filestore.OpenSessions(dir)), must(filestore.OpenSessions(dir)))
	})
}

func TestMemoryContract(t *testing.T) {
	t.Parallel()
	storetest.TestMemory(t, func(t *testing.T) nanoagent.Memory {
		dir := t.TempDir()
		return replicas.Memory(must(filestore.OpenMemory(dir)), must(filestore.OpenMemory(dir)))
	})
}
