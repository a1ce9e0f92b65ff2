// Extract turns many documents into typed records, under one money limit.
//
//	go run ./examples/extract -budget 2 -in 0.27 -out 1.10 invoices/*.txt
//
// It prints one JSON line per document. With no key set, the model is scripted.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

type Invoice struct {
	Payee string `json:"payee" jsonschema:"Who is to be paid"`
	Cents int    `json:"cents" jsonschema:"The total,minimum=0"`
}

type record struct {
	File    string   `json:"file"`
	Invoice *Invoice `json:"invoice,omitempty"`
	Error   string   `json:"error,omitempty"`
}

func main() {
	dollars := flag.Float64("budget", 1, "US dollars for the whole batch")
	in := flag.Float64("in", 3, "dollars per million input tokens, if the vendor reports no cost")
	out := flag.Float64("out", 15, "dollars per million output tokens")
	flag.Parse()
	if !(*dollars > 0) {
		log.Fatal("-budget must be above 0") // to a Budget, 0 means no limit
	}

	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		log.Print("No API key is set, so the model is scripted.")
		model = providertest.Reply(`{"payee":"ACME","cents":1250}`)
	} else if err != nil {
		log.Fatal(err)
	}
	budget := &nanoagent.Budget{Cost: *dollars}
	agent := &nanoagent.Agent{
		Provider:     model,
		Instructions: "Read the invoice.",
		Prices:       map[string]nanoagent.Price{"": {Input: *in, Output: *out}},
		Budget:       budget,
		Settings:     nanoagent.Settings{MaxTokens: 4096}, // so the budget lets more run at once
	}
	err = extract(context.Background(), agent, flag.Args(), os.Stdout)
	log.Printf("Spent $%.4f.", budget.Used().Cost)
	if err != nil {
		log.Fatal(err)
	}
}

// After one of these errors, every other document would fail too.
var fatal = []error{nanoagent.ErrBudget, nanoagent.ErrNoPrice, nanoagent.ErrAuth, nanoagent.ErrQuota, nanoagent.ErrUnknownModel}

// extract notes a document that fails and goes on, unless the error is fatal.
func extract(ctx context.Context, agent *nanoagent.Agent, files []string, w io.Writer) error {
	var mu sync.Mutex
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(8) // vendors limit the rate
	for _, file := range files {
		group.Go(func() error {
			if err := stopped.Err(); err != nil { // calls under way still finish: they are paid for
				return err
			}
			rec := record{File: file}
			invoice, err := read(ctx, agent, file)
			switch {
			case slices.ContainsFunc(fatal, func(kind error) bool { return errors.Is(err, kind) }):
				return fmt.Errorf("stopped at %s: %w", file, err)
			case err != nil:
				rec.Error = err.Error()
			default:
				rec.Invoice = &invoice
			}
			mu.Lock()
			defer mu.Unlock()
			return json.NewEncoder(w).Encode(rec)
		})
	}
	return group.Wait()
}

func read(ctx context.Context, agent *nanoagent.Agent, file string) (Invoice, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return Invoice{}, err
	}
	invoice, _, err := nanoagent.RunAs[Invoice](ctx, agent, []nanoagent.Message{nanoagent.User(string(text))})
	return invoice, err
}
