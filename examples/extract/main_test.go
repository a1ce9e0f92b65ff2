package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestThousandDocuments(t *testing.T) {
	file := filepath.Join(t.TempDir(), "invoice.txt")
	if err := os.WriteFile(file, []byte("Pay ACME $12.50"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		dollars float64
		records int
		err     error
	}{{2000, 1000, nil}, {500, 500, nanoagent.ErrBudget}} {
		agent := &nanoagent.Agent{
			Provider: providertest.Together(providertest.Reply(`{"payee":"ACME","cents":1250}`),
				providertest.Respond(nanoagent.Response{Usage: nanoagent.Usage{InputTokens: 1e6}})),
			Prices: map[string]nanoagent.Price{"": {Input: 1}},
			Budget: &nanoagent.Budget{Cost: c.dollars},
		}
		var out strings.Builder
		err := extract(t.Context(), agent, slices.Repeat([]string{file}, 1000), &out)
		n := strings.Count(out.String(), `"cents":1250`)
		if !errors.Is(err, c.err) || n != c.records || agent.Budget.Used().Cost != float64(n) {
			t.Errorf("with $%v: %d records for $%v, %v", c.dollars, n, agent.Budget.Used().Cost, err)
		}
	}
}

func TestAMisspeltModelStopsTheBatch(t *testing.T) {
	agent := &nanoagent.Agent{Provider: providertest.Fail(nanoagent.ErrUnknownModel)}
	var out strings.Builder
	err := extract(t.Context(), agent, slices.Repeat([]string{"main.go"}, 1000), &out)
	if !errors.Is(err, nanoagent.ErrUnknownModel) || out.Len() > 0 {
		t.Errorf("got %v and %d bytes of records", err, out.Len())
	}
}
