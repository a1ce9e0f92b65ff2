package recall_test

import (
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

func TestForgetTakesAFactAsSearchShowsIt(t *testing.T) {
	const shown = "- Peanuts (under ## Allergies)"
	memory := new(memstore.Memory)
	if err := memory.EditFacts(t.Context(), "ann", func(string) string { return "## Allergies\n- Peanuts\n- Cats\n" }); err != nil {
		t.Fatal(err)
	}
	agent := &nanoagent.Agent{
		Provider: pt.New(t, pt.Call("search_history", `{"query":"peanuts"}`), pt.Call("forget", `{"fact":"`+shown+`"}`), pt.Reply("ok")),
		Store:    new(memstore.Sessions),
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
	}
	res, err := agent.Session(nanoagent.Key{Owner: "ann"}).Run(t.Context(), []nanoagent.Message{nanoagent.User("go")})
	if err != nil {
		t.Fatal(err)
	}
	if found := res.Messages[1].Text(); !strings.Contains(found, shown) {
		t.Errorf("the search gave %q", found)
	}
	if page, err := memory.Facts(t.Context(), "ann"); err != nil || page != "## Allergies\n- Cats\n" {
		t.Errorf("forget replied %q and left %q, %v", res.Messages[3].Text(), page, err)
	}
}
