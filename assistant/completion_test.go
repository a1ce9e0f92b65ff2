package assistant_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/service/httpapi"
)

func TestAChatCompletionSearchesStoredSessions(t *testing.T) {
	r := start(t, hometest.New(t))
	r.say(owner, "I parked the bicycle behind the bakery")
	h, err := httpapi.New(httpapi.Options{Owner: func(*http.Request) (string, error) { return "", nil }, AllowEmptyOwner: true, AgentFor: r.Agent})
	r.Must(err)
	defer h.Close()
	text, _ := json.Marshal(`call search_history {"query": "bicycle"}`)
	w := httptest.NewRecorder()
	req := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"nanoagent","messages":[{"role":"user","content":`+string(text)+`}]}`))
	req.Header.Set("Content-Type", "application/json")
	h.ServeHTTP(w, req)
	holds(t, w.Body.String(), "bakery")
}
