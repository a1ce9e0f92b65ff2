package recall_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

func ExampleTools() {
	ctx, memory := context.Background(), new(memstore.Memory)
	agent := &nanoagent.Agent{
		Provider: pt.New(nil, pt.Call("remember", `{"fact":"Prefers tea"}`), pt.Reply("Noted.")),
		Store:    new(memstore.Sessions),
		Memory:   memory,
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
	}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	if _, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("I prefer tea.")}); err != nil {
		log.Fatal(err)
	}
	page, err := memory.Facts(ctx, "user-42")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(page)
	// Output: - Prefers tea
}

func TestTools(t *testing.T) {
	memory := new(memstore.Memory)
	filler := strings.Repeat("文", 5000)
	for owner, text := range map[string]string{"ann": filler + "绿茶" + filler, "bob": "红茶"} {
		if err := memory.AddHistory(t.Context(), owner, nanoagent.HistoryEntry{Text: text}); err != nil {
			t.Fatal(err)
		}
	}
	agent := &nanoagent.Agent{Store: new(memstore.Sessions), Tools: nanoagent.NewRegistry(recall.Tools(memory)...)}
	for _, c := range []struct{ tool, args, want string }{
		{"remember", `{"fact":"喜欢\n喝茶"}`, "Remembered."},
		{"remember", `{"fact":"Has a cat"}`, "Remembered."},
		{"remember", `{"fact":" - "}`, "Error: the fact is blank"},
		{"forget", `{"fact":"cat"}`, "Error: no line of memory reads so"},
		{"forget", `{"fact":"- Has a cat"}`, "Forgotten."},
		{"search_history", `{"query":"茶"}`, "- 喜欢 喝茶\n"},
		{"search_history", `{"query":"茶"}`, "文绿茶文"},
		{"search_history", `{"query":"cat"}`, "Nothing matches"},
		{"search_history", `{"query":"红茶"}`, "Nothing matches"},
	} {
		agent.Provider = pt.New(t, pt.Call(c.tool, c.args), pt.Reply("ok"))
		res, err := agent.Session(nanoagent.Key{Owner: "ann"}).Run(t.Context(), []nanoagent.Message{nanoagent.User("go")})
		if err != nil {
			t.Fatal(err)
		}
		if got := res.Messages[1].Text(); !strings.Contains(got, c.want) {
			t.Errorf("%s %s = %.100q, want %q in it", c.tool, c.args, got, c.want)
		}
	}
	if _, err := agent.Tools.Call(t.Context(), "search_history", []byte(`{"query":""}`)); !strings.Contains(fmt.Sprint(err), "only in a session") {
		t.Errorf("outside a session, the error is %v", err)
	}
}
