package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A chat completion has no session to delete, and can write memory all the same.
func TestEraseEndsTheOwnersRequests(t *testing.T) {
	memory, called := new(memstore.Memory), make(chan struct{})
	agent := rt.Agent(t, rt.Echo, func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		close(called)
		<-ctx.Done()
		return nil, errors.Join(ctx.Err(), memory.EditFacts(context.WithoutCancel(ctx), "ann", func(string) string { return "late" }))
	}, rt.Echo)
	agent.Memory = memory
	ann := serve(t, Options{Agent: agent})
	bob := ann.as("bob")
	ann.post("/v1/sessions/%2E%2E/messages", `{"text":"hi"}`)
	ann.settle("..")
	anns, bobs := ann.stream("GET /v1/sessions/s/events", ""), bob.stream("GET /v1/sessions/s/events", "")
	ann.until(anns, service.EventStatus)
	var erasing sync.WaitGroup
	erasing.Go(func() {
		<-called
		rt.Equal(t, ann.handler.Erase(t.Context(), "ann"), nil)
	})
	ann.refused("POST /v1/chat/completions", `{"model":"nanoagent","messages":[{"role":"user","content":"hi"}]}`, http.StatusUnprocessableEntity, "stopped")
	erasing.Wait()
	for _, open := anns(); open; _, open = anns() {
	}
	facts, err := memory.Facts(t.Context(), "ann")
	rt.Must(t, err)
	rt.Equal(t, facts, "")
	rt.Equal(t, len(get[sessionList](ann, "/v1/sessions").Sessions), 0)

	bob.post("/v1/sessions/s/messages", `{"text":"hi"}`)
	rt.Equal(t, len(bob.until(bobs, service.EventEnd)), 3)
}

func TestEraseEndsARequestThatIsBeingAuthenticated(t *testing.T) {
	checked, answer := make(chan struct{}), make(chan struct{})
	agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(rt.Echo), Store: new(memstore.Sessions)}
	h, err := New(Options{Agent: agent, Owner: func(*http.Request) (string, error) {
		close(checked) // before the host refused the owner
		<-answer
		return "ann", nil
	}})
	rt.Must(t, err)
	var sending sync.WaitGroup
	w := httptest.NewRecorder()
	sending.Go(func() {
		h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/sessions/s/messages", strings.NewReader(`{"text":"hi"}`)))
	})
	<-checked
	rt.Must(t, h.Erase(t.Context(), "ann"))
	close(answer)
	sending.Wait()
	rt.Must(t, h.Shutdown(t.Context()))
	owners, err := agent.Store.Owners(t.Context())
	rt.Must(t, err)
	rt.Equal(t, len(owners), 0)
	rt.Equal(t, w.Code, http.StatusUnauthorized)
}
