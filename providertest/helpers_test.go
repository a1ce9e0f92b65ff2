package providertest_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

var protocols = []provider.Protocol{provider.Chat, provider.Responses, provider.Anthropic, provider.Gemini}

func connect(t *testing.T, model string, opts provider.Options) nanoagent.LLMProvider {
	t.Helper()
	opts.Getenv = func(string) string { return "" }
	p, err := provider.New(model, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// A verdict stands in for a test and its subtests, and keeps their failures.
type verdict struct {
	mu       sync.Mutex
	name     string
	failures []string
	cleanups []func()
}

func (*verdict) Helper()            {}
func (v *verdict) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }
func (v *verdict) Skipped() bool    { return false }
func (v *verdict) Failed() bool     { return len(v.failures) > 0 }

func (v *verdict) Errorf(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failures = append(v.failures, v.name+": "+fmt.Sprintf(format, args...))
}

func (v *verdict) Run(name string, f func(*verdict)) bool {
	sub := &verdict{name: v.name + "/" + name}
	f(sub)
	sub.end()
	v.failures = append(v.failures, sub.failures...)
	return !sub.Failed()
}

// end finishes the test and returns its failures.
func (v *verdict) end() string {
	for _, f := range slices.Backward(v.cleanups) {
		f()
	}
	v.cleanups = nil
	return strings.Join(v.failures, "\n")
}
