package provider_test

import (
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

func TestEachProtocolLinksAlone(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	for pkg, want := range map[string][]string{
		"openai":    {"!provider/anthropic", "!provider/gemini"},
		"anthropic": {"!openai", "!provider/gemini"},
		"gemini":    {"!openai", "!provider/anthropic"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./"+pkg).Output()
		if err != nil || !strings.Contains(string(out), "provider/"+pkg) {
			t.Fatalf("go list: %v", err)
		}
		expect(t, string(out), want...)
	}
}
