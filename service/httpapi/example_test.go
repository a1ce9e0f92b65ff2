package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/httpapi"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// userOf stands for the host's own authentication.
func userOf(r *http.Request) (string, error) {
	if r.Header.Get("Authorization") != "Bearer example" {
		return "", errors.New("unknown token")
	}
	return "ann", nil
}

func Example() {
	agent := &nanoagent.Agent{Provider: providertest.Reply("Hello."), Store: new(memstore.Sessions)}
	mux := http.NewServeMux()

	api, err := httpapi.New(httpapi.Options{Agent: agent, Owner: userOf, Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer api.Close()
	mux.Handle("/agent/", http.StripPrefix("/agent", api))

	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}

	r := httptest.NewRequest(http.MethodPost, "/agent/v1/sessions/help/messages", strings.NewReader(`{"id":"m1","text":"Hi"}`))
	r.Header.Set("Authorization", "Bearer example")
	w := httptest.NewRecorder()
	server.Handler.ServeHTTP(w, r)
	fmt.Println(w.Code, w.Body)
	// Output: 202 {"turn_id":"m1"}
}

// A tool waits for a webhook, and the host gives the result to the handler's runner.
func ExampleHandler_Runner() {
	pendingIDs := make(chan string, 1) // stands for the payment service
	charge := nanoagent.NewTool("charge", "Charge the card.", func(ctx context.Context, _ struct{}) (string, error) {
		pendingIDs <- nanoagent.PendingID(ctx)
		return "", nanoagent.Defer(nanoagent.Wait{Timeout: time.Hour})
	})
	model := providertest.New(nil, providertest.Call("charge", "{}"), providertest.Reply("Your payment has cleared."))
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(charge), Store: new(memstore.Sessions)}
	api, err := httpapi.New(httpapi.Options{Agent: agent, Owner: userOf})
	if err != nil {
		panic(err)
	}
	defer api.Close()

	r := httptest.NewRequest(http.MethodPost, "/v1/sessions/order/messages", strings.NewReader(`{"text":"Pay for it."}`))
	r.Header.Set("Authorization", "Bearer example")
	api.ServeHTTP(httptest.NewRecorder(), r)

	// The host's own webhook route does this, once it has checked the caller.
	ctx, key := context.Background(), nanoagent.Key{Owner: "ann", ID: "order"}
	result := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("Paid.")}}
	if err := api.Runner().Resume(ctx, key, nanoagent.Decision{ID: <-pendingIDs, Result: result}); err != nil {
		panic(err)
	}

	for e, err := range api.Runner().Follow(ctx, key, "") {
		if err != nil || e.Kind == service.EventEnd {
			break
		}
		if e.Message != nil && e.Message.Text != "" {
			fmt.Printf("%s: %s\n", e.Message.Role, e.Message.Text)
		}
	}
	// Output:
	// user: Pay for it.
	// tool: Paid.
	// assistant: Your payment has cleared.
}

// Only staff approve calls, tools learn the user's role, and clients name their sessions.
func ExampleOptions() {
	roleOf := func(*http.Request) string { return "customer" } // stands for the host's own authentication
	isStaff := func(r *http.Request) bool { return roleOf(r) == "staff" }
	opts := httpapi.Options{Agent: &nanoagent.Agent{Provider: providertest.Reply("Hello."), Store: new(memstore.Sessions)}, Owner: userOf}

	opts.MayDecide = func(r *http.Request, key nanoagent.Key, p nanoagent.Pending, d nanoagent.Decision) error {
		if p.Kind == nanoagent.PendingApproval && d.Approve && !isStaff(r) {
			return errors.New("only staff approve or edit calls")
		}
		return nil
	}
	opts.MessageMeta = func(r *http.Request) (map[string]string, error) {
		return map[string]string{"role": roleOf(r)}, nil
	}
	opts.WritableMeta = []string{"title"} // clients name their sessions
	opts.ReadableMeta = []string{"plan"}  // and see this, which only the host sets

	api, err := httpapi.New(opts)
	if err != nil {
		log.Fatal(err)
	}
	defer api.Close()
}
