package ownstore

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func open(t *testing.T, dir string) *Store {
	store, err := Open(filepath.Join(dir, "agent.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestSessions(t *testing.T) {
	storetest.TestSessions(t, func(t *testing.T) nanoagent.SessionStore { return open(t, t.TempDir()) })
}

func TestMemory(t *testing.T) {
	storetest.TestMemory(t, func(t *testing.T) nanoagent.Memory { return open(t, t.TempDir()) })
}

// The suites cannot know how a store is reopened, so that needs a test of its own.
func TestASessionOutlivesARestart(t *testing.T) {
	dir := t.TempDir()
	model := providertest.New(t, providertest.Reply("Noted."), providertest.Reply("Tea."))
	for _, text := range []string{"I prefer tea.", "What do I prefer?"} {
		store := open(t, dir)
		agent := &nanoagent.Agent{Provider: model, Store: store, Memory: store, Briefing: func(context.Context) string { return "" }}
		session := agent.Session(nanoagent.Key{Owner: "ann", ID: "chat"})
		if _, err := session.Run(t.Context(), []nanoagent.Message{nanoagent.User(text)}); err != nil {
			t.Fatal(err)
		}
		if err := store.Close(); err != nil {
			t.Fatal(err)
		}
	}
	model.Expect("user: I prefer tea.", "assistant: Noted.", "user: What do I prefer?")
}
