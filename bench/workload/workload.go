// Package workload says what every client must do, and measures it doing so.
package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Workload is a kind of run. Each step but the last calls one tool.
type Workload struct {
	Name, About string
	Steps       int
	Tools       int
	ResultBytes int
	Deltas      int           // the answer is streamed in so many pieces
	Gap         time.Duration // between deltas, so that each is a packet
	Delay       time.Duration // before each reply
	InMemory    bool
	Runs        int  // per measurement
	AtOnce      bool // the runs are concurrent, from a cold start
	Unit        string
}

// All lists the workloads.
var All = []Workload{
	{Name: "W1", About: "10 steps, 10 tools, provider in memory", Steps: 10, Tools: 10, ResultBytes: 64, InMemory: true, Runs: 3000, Unit: "step"},
	{Name: "W2", About: "10 steps over HTTP, 20 tools, 1 KB results", Steps: 10, Tools: 20, ResultBytes: 1 << 10, Runs: 150, Unit: "run"},
	{Name: "W3", About: "100 steps, 20 tools, 4 KB results", Steps: 100, Tools: 20, ResultBytes: 4 << 10, Runs: 6, Unit: "run"},
	{Name: "W4", About: "one answer streamed as 2,000 deltas", Steps: 1, Tools: 1, Deltas: 2000, Runs: 40, Unit: "delta"},
	{Name: "W4p", About: "the same, one delta per packet", Steps: 1, Tools: 1, Deltas: 2000, Gap: 200 * time.Microsecond, Runs: 1, Unit: "delta"},
	{Name: "W5", About: "2,000 runs at once, 3 steps, 50 ms delay", Steps: 3, Tools: 20, ResultBytes: 1 << 10, Delay: 50 * time.Millisecond, Runs: 2000, AtOnce: true, Unit: "run"},
}

// Find returns the named workload.
func Find(name string) (Workload, bool) {
	i := slices.IndexFunc(All, func(w Workload) bool { return w.Name == name })
	if i < 0 {
		return Workload{}, false
	}
	return All[i], true
}

// What every run says.
const (
	Instructions = "You are a helpful assistant. Use the tools to answer."
	Prompt       = "Look into the orders and tell me what you find."
	Description  = "Search the order database and return the matching records as text."
	Delta        = "word "
)

// Query is every tool's input. Each library reads the tags that it knows.
type Query struct {
	Text   string   `json:"text" description:"What to search for" jsonschema:"description=What to search for"`
	Limit  int      `json:"limit" description:"How many records to return" jsonschema:"description=How many records to return"`
	Fields []string `json:"fields,omitempty" description:"The fields to include" jsonschema:"description=The fields to include"`
	Exact  bool     `json:"exact,omitempty" description:"Match whole words only" jsonschema:"description=Match whole words only"`
}

// ToolName names the i-th tool.
func ToolName(i int) string { return fmt.Sprintf("search_%02d", i) }

// Call returns what the model asks for at a step.
func (w Workload) Call(step int) (id, name, args string) {
	return fmt.Sprintf("call_%06d", step), ToolName(step % w.Tools), fmt.Sprintf(`{"text":"late orders","limit":%d,"fields":["id","total"]}`, step+1)
}

// Result is what every tool returns.
func (w Workload) Result() string {
	const line = "order 10423, placed on 3 March, \"express\", total 81.20, shipped late\n"
	return strings.Repeat(line, w.ResultBytes/len(line)+1)[:w.ResultBytes]
}

// Answer is the model's last reply.
func (w Workload) Answer() string {
	if w.Deltas > 0 {
		return strings.Repeat(Delta, w.Deltas)
	}
	return "Three orders were late."
}

// Units is how many of its Unit one measurement holds.
func (w Workload) Units() int {
	return w.Runs * map[string]int{"run": 1, "step": w.Steps, "delta": w.Deltas}[w.Unit]
}
