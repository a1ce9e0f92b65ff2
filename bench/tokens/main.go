// Tokens compares the input that nanoagent and its peers are billed for on one task, with a scripted model.
// Run it from the bench folder: go run ./tokens
package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"
)

// maxSteps replaces each library's limit on steps.
const maxSteps = 100

// A setup is a library and how it is configured.
type setup struct {
	name       string
	run        func(ctx context.Context, t *task, baseURL string) (answer string, err error)
	plansAhead bool // see model
	dropsText  bool // it cuts long results for good, so its failure is reported and does not stop the benchmark
}

// The setups of a group are compared with its first.
var groups = [][]setup{
	{
		{name: "nanoagent, tool search and results", run: runNanoagentWithSearch},
		{name: "eino, tool search and reduction", run: runEinoWithMiddleware},
		{name: "eino, tool search, 2 kB previews", run: runEinoWithShortPreviews},
		{name: "eino, defaults", run: runEino},
		{name: "fantasy, defaults", run: runFantasy},
		{name: "nanoagent, defaults", run: runNanoagent, dropsText: true},
	},
	{
		{name: "nanoagent, all searches first", run: runNanoagentWithSearch, plansAhead: true},
		{name: "eino, all searches first", run: runEinoWithMiddleware, plansAhead: true},
		{name: "eino, all searches first, 2 kB previews", run: runEinoWithShortPreviews, plansAhead: true},
	},
}

type outcome struct {
	name string
	bill
	missingFacts []string
}

func main() {
	t := newTask()
	var outcomes [][]outcome
	for _, group := range groups {
		var measured []outcome
		for _, s := range group {
			o, err := measure(context.Background(), t, s)
			if err != nil {
				log.Fatalf("%s: %v", s.name, err)
			}
			measured = append(measured, o)
		}
		outcomes = append(outcomes, measured)
	}
	printTotals(outcomes)
	fmt.Println()
	printCategories(outcomes)
}

func measure(ctx context.Context, t *task, s setup) (outcome, error) {
	v := &vendor{model: model{task: t, plansAhead: s.plansAhead}}
	server := httptest.NewServer(v)
	answer, err := s.run(ctx, t, server.URL+"/v1")
	server.Close()
	if err != nil {
		return outcome{}, err
	}
	o := outcome{s.name, v.bill, t.missingFacts(answer)}
	if o.missingFacts != nil && !s.dropsText {
		return o, fmt.Errorf("the answer lacks %s", strings.Join(o.missingFacts, ", "))
	}
	return o, nil
}

func printTotals(outcomes [][]outcome) {
	fmt.Println("| Setup | Requests | Largest prompt, kB | Billed, kB | ÷ nanoagent | With extra steps uncached, kB | ÷ nanoagent |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for _, group := range outcomes {
		ours := group[0]
		for _, o := range group {
			cost := func(bytes, ourBytes float64) string {
				if o.missingFacts != nil {
					return fmt.Sprintf("%.0f | failed: %d facts lost", bytes/1000, len(o.missingFacts))
				}
				return fmt.Sprintf("%.0f | %.2f×", bytes/1000, bytes/ourBytes)
			}
			fmt.Printf("| %s | %d | %.0f | %s | %s |\n", o.name, o.requests, float64(o.largestPrompt)/1000,
				cost(o.total(), ours.total()), cost(o.total()+o.extraDiscount, ours.total()+ours.extraDiscount))
		}
	}
}

func printCategories(outcomes [][]outcome) {
	fmt.Printf("| Billed, kB | %s |\n|---|%s\n", strings.Join(categoryNames[:], " | "), strings.Repeat("--:|", len(categoryNames)))
	for _, group := range outcomes {
		for _, o := range group {
			fmt.Printf("| %s |", o.name)
			for _, bytes := range o.billed {
				fmt.Printf(" %.0f |", bytes/1000)
			}
			fmt.Println()
		}
	}
}
