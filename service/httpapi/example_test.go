package httpapi_test

import (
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
