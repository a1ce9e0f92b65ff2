package catalog_test

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/provider/catalog"
)

var update = flag.Bool("update", false, "rewrite docs/vendors.md")

func ExampleLookup() {
	spec, _ := catalog.Lookup("moonshot")
	fmt.Println(spec.BaseURL, spec.QuirksOf("kimi-k2.5").Has(catalog.NoTemperature))
	// Output: https://api.moonshot.ai/v1 true
}

func TestTableIsSound(t *testing.T) {
	families := catalog.Families()
	for _, spec := range catalog.Specs() {
		for _, name := range append(spec.Aliases, spec.Name) {
			if found, _ := catalog.Lookup(name); found.DisplayName != spec.DisplayName || spec.DisplayName == "" {
				t.Errorf("%q finds %q, not %q", name, found.DisplayName, spec.DisplayName)
			}
		}
		families = append(families, spec.Families...)
	}
	for _, f := range families {
		for effort := range strings.FieldsSeq(f.Efforts) {
			if !slices.Contains(strings.Fields("none minimal low medium high xhigh max"), effort) {
				t.Errorf("%q lists the unknown effort %q", f.Match, effort)
			}
		}
		for pattern := range strings.FieldsSeq(f.Match) {
			if _, err := path.Match(pattern, ""); err != nil {
				t.Errorf("%q: %v", pattern, err)
			}
		}
	}
}

func TestFamilies(t *testing.T) {
	for _, c := range []struct {
		quirk         catalog.Quirk
		with, without string
	}{
		{catalog.AdaptiveThinking, "claude-opus-4-7 anthropic/claude-opus-4.8 claude-sonnet-5 claude-haiku-5-5 claude-mythos-preview gemini-3.8-flash",
			"claude-opus-4-6 anthropic/claude-sonnet-4.5 claude-sonnet-4 claude-opus-4-20250514 claude-haiku-4-5@20251001 claude-3-7-sonnet-latest gemini-2.5-pro"},
		{catalog.AlwaysThinks, "claude-sonnet-5-5 anthropic/claude-opus-5.5 claude-fable-5 claude-opus-6 gemini-2.5-pro gemini-3.8-flash",
			"claude-sonnet-5 claude-sonnet-4-5-20250929 claude-opus-4-7 claude-haiku-5-5 claude-3-5-sonnet-latest gemini-2.5-flash"},
		{catalog.NoTemperature, "gpt-5 GPT-6-sol o1 o4-mini moonshotai/Kimi-K2.5 kimi-k3", "gpt-4o gpt-oss-120b olmo-2 kimi-k2-0905-preview"},
	} {
		for _, model := range strings.Fields(c.with + " " + c.without) {
			if got := new(catalog.Spec).QuirksOf(model).Has(c.quirk); got != slices.Contains(strings.Fields(c.with), model) {
				t.Errorf("%s has the departure %#x: %v", model, c.quirk, got)
			}
		}
	}
}

func TestVendorPageIsCurrent(t *testing.T) {
	const file = "../../docs/vendors.md"
	page := vendorPage(t)
	if *update {
		if err := os.WriteFile(file, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(file); strings.ReplaceAll(string(have), "\r\n", "\n") != page {
		t.Error("docs/vendors.md is stale: run go test ./provider/catalog -update")
	}
}

const recorded = "openai anthropic gemini azure deepseek zhipu dashscope groq cerebras mistral xai openrouter huggingface ollama lmstudio"

const intro = `# Vendors

<!-- Generated from the table in provider/catalog by: go test ./provider/catalog -update -->

Name a model as "vendor/model". [Providers](providers.md) has the options, the protocols and
[other names](providers.md#from-the-environment) for the base URL's variable.

The last column says how far each row has been checked:

- **live**: tool loops, errors and cut replies ran against the real server, over Chat, Responses and Messages.
- **recordings**: the vendor's recorded replies, from public test suites, read as expected. No request has been sent to it.
- **documents**: the row rests on published facts alone.

Vendors retire models, so name one in production rather than rely on a default.

| Name | Vendor | Key | Base URL | Protocol | Default model | Checked |
|---|---|---|---|---|---|---|
`

func vendorPage(t *testing.T) string {
	var b strings.Builder
	row := func(cells ...string) { b.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	quirks := quirkConstants(t)
	names := func(set catalog.Quirk) string {
		var names []string
		for i, q := range quirks {
			if set.Has(1 << i) {
				names = append(names, q.Names[0].Name)
			}
		}
		return strings.Join(names, ", ")
	}
	b.WriteString(intro)
	for _, s := range catalog.Specs() {
		key, checked := code(" or ", s.KeyVars...), "documents"
		if s.KeyOptional && key != "" {
			key += " (optional)"
		}
		if s.Name == "llamacpp" {
			checked = "live"
		} else if slices.Contains(strings.Fields(recorded), s.Name) {
			checked = "recordings"
		}
		row(code(", ", append([]string{s.Name}, s.Aliases...)...), s.DisplayName, cmp.Or(key, "none"), code(" or ", s.BaseURLVars[0], s.BaseURL),
			string(cmp.Or(s.Protocol, catalog.Chat)), code(" or ", s.ModelVar, s.DefaultModel), checked)
	}

	b.WriteString("\n## Departures\n\nA request starts from the vendor's own line. Then come the lines for any vendor, and then the vendor's lines for some models. The last line that lists efforts gives those that the model takes, and any other effort becomes the nearest of them.\n\nA model is matched by its name as given, and by its name without what clouds and gateways add: `us.anthropic.claude-sonnet-5-5-v1:0`, `claude-sonnet-5-5@20260901` and `anthropic/claude-sonnet-5-5:free` all match `claude-sonnet-5-5`.\n\n| Vendor | Models | Sets | Clears | Efforts |\n|---|---|---|---|---|\n")
	rules := func(vendor string, families []catalog.Family) {
		for _, f := range families {
			row(vendor, code(" ", strings.Fields(f.Match)...), names(f.Set), names(f.Clear), strings.ReplaceAll(f.Efforts, " ", ", "))
		}
	}
	rules("any", catalog.Families())
	for _, s := range catalog.Specs() {
		if s.Quirks != 0 {
			row(s.Name, "all", names(s.Quirks), "", "")
		}
		rules(s.Name, s.Families)
	}

	b.WriteString("\n| Departure | Meaning |\n|---|---|\n")
	for _, q := range quirks {
		row(q.Names[0].Name, strings.TrimSpace(q.Comment.Text()))
	}
	return b.String()
}

// quirkConstants returns the declarations of the departures, lowest bit first.
func quirkConstants(t *testing.T) (constants []*ast.ValueSpec) {
	source, err := parser.ParseFile(token.NewFileSet(), "quirk.go", nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(source) {
		if constant, ok := node.(*ast.ValueSpec); ok {
			constants = append(constants, constant)
		}
	}
	return constants
}

func code(sep string, words ...string) string {
	if words = slices.DeleteFunc(words, func(w string) bool { return w == "" }); len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`"+sep+"`") + "`"
}
