package assistant_test

import (
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/store"
)

func TestStorageKeepsTheOptionalInterfacesOfItsStore(t *testing.T) {
	h := hometest.New(t)
	sessions, key := start(t, h).Storage().Sessions, nanoagent.Key{ID: "chat"}
	pdf := nanoagent.File(append([]byte("%PDF-1.7\n"), make([]byte, 10_000)...))
	msg := nanoagent.Message{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{pdf}}
	h.Must((&nanoagent.Agent{Store: sessions}).Session(key).Append(t.Context(), []nanoagent.Message{msg}))

	view := store.WithoutFiles(sessions)
	tail, err := view.Tail(t.Context(), key)
	h.Must(err)
	if p := tail[len(tail)-1].Messages[0].Parts[0]; p.Data != nil || p.Blob == "" {
		t.Errorf("the view without files read %d bytes, and the Blob %q", len(p.Data), p.Blob)
	}
	for _, s := range []nanoagent.SessionStore{sessions, view} {
		if _, ok := s.(store.Pager); !ok {
			t.Errorf("%T is not a Pager", s)
		}
	}
}
