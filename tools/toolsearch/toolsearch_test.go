package toolsearch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

func ExampleTools() {
	ctx := context.Background()
	model := pt.New(nil,
		pt.Call("search_tools", `{"query":"weather"}`),
		pt.Call("use_tool", `{"name":"get_forecast","arguments":{"city":"Oslo"}}`),
		pt.Reply("It is cold."))

	type Place struct {
		City string `json:"city"`
	}

	catalog := nanoagent.NewRegistry(nanoagent.NewTool("get_forecast", "Get the weather in a city.",
		func(_ context.Context, in Place) (string, error) { return "4°C in " + in.City, nil }))

	agent := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(toolsearch.Tools(catalog)...),
	}
	res, err := agent.Run(ctx, []nanoagent.Message{nanoagent.User("Is it cold in Oslo?")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Messages[3].ToolName, "returned", res.Messages[3].Text())
	// Output: get_forecast returned 4°C in Oslo
}

func echo(name, description, schema string) *nanoagent.FuncTool[json.RawMessage, string] {
	return nanoagent.NewRawTool(name, description, json.RawMessage(schema),
		func(_ context.Context, args json.RawMessage) (string, error) { return name + string(args), nil })
}

func search(t testing.TB, offered *nanoagent.Registry, query string) (found []nanoagent.ToolSpec, size int) {
	t.Helper()
	args, _ := json.Marshal(map[string]string{"query": query})
	out, err := offered.Call(t.Context(), "search_tools", args)
	if err == nil {
		err = json.Unmarshal([]byte(out.Text()), &found)
	}
	if err != nil || found == nil {
		t.Errorf("searching for %q gives %.100q, %v", query, out.Text(), err)
	}
	return found, len(out.Text())
}

func names(specs []nanoagent.ToolSpec) (names []string) {
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	return names
}

const noArguments = `{"type":"object"}`

func TestSearch(t *testing.T) {
	offered := nanoagent.NewRegistry(toolsearch.Tools(nanoagent.NewRegistry(
		echo("sendMail", "Deliver a message.", `{"type":"object","properties":{"recipient":{"type":"string","description":"A postbox"}}}`),
		echo("list_mail", "List what was sent.", `{"type":"object","properties":{"folder":{"enum":["spam"]}}}`),
		echo("list", "Show a whole lot of different things in order.", noArguments),
		echo("list_list", "List a list.", noArguments),
		echo("tianqi", "查询城市的天气", noArguments),
	))...)
	for query, want := range map[string][]string{
		"sending messages": {"sendMail", "list_mail"},
		"recipients":       {"sendMail"},
		"postbox":          {"sendMail"},
		"spam":             {"list_mail"},
		"list":             {"list", "list_list", "list_mail"},
		"北京天气怎么样":          {"tianqi"},
		"object string":    nil,
	} {
		if found, _ := search(t, offered, query); !slices.Equal(names(found), want) {
			t.Errorf("%q finds %v, want %v", query, names(found), want)
		}
	}
	if _, err := offered.Call(t.Context(), "search_tools", []byte(`{"query":" "}`)); err == nil {
		t.Error("a blank query is not refused")
	}
}

func TestCatalogChangesWhileInUse(t *testing.T) {
	catalog := new(nanoagent.Registry)
	tools := toolsearch.Tools(catalog)
	offered := nanoagent.NewRegistry(tools...)
	before, _ := json.Marshal(offered.Specs())
	var workers sync.WaitGroup
	for _, name := range []string{"ant", "bee", "cow"} {
		workers.Go(func() {
			for i := range 20 {
				if err := catalog.Replace([]string{name}, echo(name, marker(name, i), noArguments)); err != nil {
					t.Error(err)
				}
				current, _ := search(t, offered, marker(name, i))
				old, _ := search(t, offered, marker(name, i-1))
				if !slices.Equal(names(current), []string{name}) || len(old) > 0 {
					t.Errorf("version %d of %s finds %v, and the one before %v", i, name, names(current), names(old))
				}
			}
		})
	}
	workers.Wait()
	if after, _ := json.Marshal(nanoagent.NewRegistry(tools...).Specs()); string(after) != string(before) || len(after) > 1000 {
		t.Errorf("the specs were %s, and are %s", before, after)
	}
	if err := catalog.Replace([]string{"ant"}); err != nil {
		t.Fatal(err)
	}
	if found, _ := search(t, offered, "ant"); len(found) > 0 {
		t.Errorf("a removed tool is found: %v", names(found))
	}
}

// marker returns a word that only one version of one tool has.
func marker(name string, version int) string { return fmt.Sprint(1000*int(name[0]) + version) }

func TestHugeSpecsAreShortened(t *testing.T) {
	wide := func(n int) string {
		properties := []string{`"id":{"type":"integer"}`}
		for i := range n {
			properties = append(properties, fmt.Sprintf(`"p%d":{"type":"string","description":%q}`, i, strings.Repeat("long ", 100)))
		}
		return `{"type":"object","required":["id"],"properties":{` + strings.Join(properties, ",") + `}}`
	}
	offered := nanoagent.NewRegistry(toolsearch.Tools(nanoagent.NewRegistry(
		echo("report", "Report.", wide(60)),
		echo("report_wide", "Report.", wide(1500)),
		echo("report_wordy", strings.Repeat("\x01", 100_000), wide(1)),
		echo("report_small", "Report.", wide(0)),
	))...)
	for _, query := range []string{"report", "report_wide", "report_wordy"} {
		found, size := search(t, offered, query)
		if len(found) != 4 || found[0].Name != query || size > 16<<10 {
			t.Fatalf("%s finds %v in %d bytes", query, names(found), size)
		}
		for _, spec := range found {
			if strings.Contains(spec.Description, "shortened") == (spec.Name == "report_small") {
				t.Errorf("%s has the description %.80q", spec.Name, spec.Description)
			}
		}
		if schema := string(found[0].Schema); !strings.Contains(schema, `"id":{"type":"integer"}`) || query == "report" && !strings.Contains(schema, `"p59"`) {
			t.Errorf("%s has the schema %.200s", query, schema)
		}
	}
}

func TestFoundToolIsApprovedUnderItsOwnName(t *testing.T) {
	refund := echo("refund", "Refund an order.", `{"type":"object","properties":{"order":{"type":"integer"}},"required":["order"]}`)
	refund.NeedsApproval = func(json.RawMessage) bool { return true }
	agent := &nanoagent.Agent{
		Provider: pt.New(t, pt.Call("use_tool", `{"name":"refund","arguments":{}}`), pt.Call("use_tool", `{"name":"refund","arguments":{"order":7}}`)),
		Store:    new(memstore.Sessions),
		Tools:    nanoagent.NewRegistry(toolsearch.Tools(nanoagent.NewRegistry(refund))...),
	}
	res, err := agent.Session(nanoagent.Key{ID: "chat"}).Run(t.Context(), []nanoagent.Message{nanoagent.User("Refund it.")})
	if !errors.Is(err, nanoagent.ErrPaused) || res.Pending[0].Call.Name != "refund" || !strings.Contains(res.Messages[1].Text(), "invalid arguments for refund") {
		t.Errorf("got %+v, %v", res, err)
	}
}

func TestUseOutsideALoop(t *testing.T) {
	guarded := echo("guarded", "", noArguments)
	guarded.NeedsApproval = func(json.RawMessage) bool { return true }
	offered := nanoagent.NewRegistry(toolsearch.Tools(nanoagent.NewRegistry(echo("plain", "", noArguments), guarded))...)
	for args, want := range map[string]string{
		`{"name":"plain","arguments":{"n":12345678901234567890}}`: `plain{"n":12345678901234567890}`,
		`{"name":"plain"}`:   "plain{}",
		`{"name":"guarded"}`: nanoagent.ErrNeedsApproval.Error(),
		`{"name":"other"}`:   "unknown tool",
	} {
		if out, err := offered.Call(t.Context(), "use_tool", []byte(args)); !strings.Contains(fmt.Sprint(out.Text(), err), want) {
			t.Errorf("%s gives %q, %v", args, out.Text(), err)
		}
	}
}
