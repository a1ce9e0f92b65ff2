package nanobot

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

func FuzzTranscript(f *testing.F) {
	for _, name := range []string{"workspace/sessions/telegram_41.jsonl", "sessions/w1/Y2xpOmRpcmVjdA.jsonl"} {
		seed, err := os.ReadFile("testdata/home/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(seed))
	}
	f.Fuzz(func(t *testing.T, src string) {
		read, err := readTranscript(strings.NewReader(src), "a_b.jsonl")
		if err != nil {
			return
		}
		agent := nanoagent.Agent{Provider: providertest.New(t, providertest.Reply("Yes."))}
		if _, err := agent.Run(context.Background(), append(read.messages[read.consolidated:], nanoagent.User("Hello"))); err != nil {
			t.Error(err)
		}
	})
}
