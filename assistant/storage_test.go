package assistant_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func TestWorkspaceMemoryKeepsTheContract(t *testing.T) {
	storetest.TestMemory(t, func(t *testing.T) nanoagent.Memory {
		h := hometest.New(t)
		s, err := assistant.OpenStorage(t.Context(), h.Config(), nil)
		h.Must(err)
		return s.Memory
	})
}

func TestDatabaseTakesOverFromTheFiles(t *testing.T) {
	settings := fmt.Sprintf(`{"database_url": %q}`, pgtest.URL(t))
	h := hometest.New(t)
	h.Write(".nanoagent/workspace/memory/MEMORY.md", "- Grows figs\n")
	r := start(t, h)
	r.say(owner, `call cron {"action": "add", "message": "water the figs", "every_seconds": 3600}`)
	r.say(guest, `call write_file {"path": "memory/MEMORY.md", "content": "- Keeps bees"}`)
	h.Write(".nanoagent/config.json", settings)
	start(t, h).say(owner, `call remember {"fact": "Has a shed"}`)

	replica := hometest.New(t)
	replica.Write(".nanoagent/config.json", settings)
	r = start(t, replica)
	holds(t, r.say(owner, `call cron {"action": "list"}`), "water the figs")
	holds(t, r.last.Instructions+strings.Join(providertest.Transcript(r.last.Messages), "\n"), "Grows figs", "Has a shed", "every_seconds", "!bees")
	facts, err := r.Storage().Memory.Facts(t.Context(), guest.Owner)
	h.Must(err)
	holds(t, facts, "Keeps bees")
	holds(t, h.Read(".nanoagent/cron/jobs.json"), "!figs")
}

func TestBadDatabaseURLNamesTheKeyAndNotThePassword(t *testing.T) {
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", `{"database_url": "postgres://u:hush@[bad"}`)
	_, err := assistant.OpenStorage(t.Context(), h.Config(), nil)
	holds(t, fmt.Sprint(err), "config.json:1: database_url", "!hush")
}

func TestVoiceGoesToTheVendorThatHasAKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"text": "heard by `+r.FormValue("model")+`"}`)
	}))
	defer server.Close()
	h := hometest.New(t)
	_, err := start(t, h).GatewayOptions().Transcribe(t.Context(), "voice.ogg", []byte("OggS"))
	holds(t, fmt.Sprint(err), "GROQ_API_KEY")
	h.Write(".nanoagent/config.json", fmt.Sprintf(`{"providers": {"groq": {"api_key": "k", "base_url": %q, "model": "chat"}}}`, server.URL))
	got, err := start(t, h).GatewayOptions().Transcribe(t.Context(), "voice.ogg", []byte("OggS"))
	h.Must(err)
	holds(t, got, "heard by whisper")
}
