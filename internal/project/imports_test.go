package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	module = "github.com/nanoagent/nanoagent"
	root   = "../.."
)

func goCommand(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = root
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.Fields(string(out))
}

func linkedModules(t *testing.T, pkg string) []string {
	list := goCommand(t, "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", pkg)
	slices.Sort(list)
	return slices.Compact(list)
}

func TestRootLinksOnlyTheseModules(t *testing.T) {
	want := []string{
		"github.com/bahlo/generic-list-go", "github.com/buger/jsonparser", "github.com/go-json-experiment/json",
		"github.com/invopop/jsonschema", "github.com/kaptinlin/jsonrepair", "github.com/pb33f/ordered-map/v2",
		"github.com/santhosh-tekuri/jsonschema/v6", "go.yaml.in/yaml/v4", "golang.org/x/text",
	}
	if diff := cmp.Diff(want, linkedModules(t, ".")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := linkedModules(t, "./examples/quickstart"); len(got) > 12 {
		t.Errorf("the quickstart links %d modules: %v", len(got), got)
	}
}

func TestRootOpensNothing(t *testing.T) {
	for _, pkg := range goCommand(t, "list", "-f", `{{join .Imports " "}}`, ".") {
		if pkg == "os" || pkg == "syscall" || strings.HasPrefix(pkg, "os/") || strings.HasPrefix(pkg, "net/") {
			t.Errorf("the root package imports %s", pkg)
		}
	}
}

func TestImportsPointTowardTheRoot(t *testing.T) {
	// A folder may import its own, those of a lower layer, and internal.
	// The transport in internal reads the table of vendors.
	layer := map[string]int{"": 0, "provider": 1, "providertest": 1, "store": 1, "tools": 1, "service": 2, "assistant": 3, "cmd": 4, "examples": 4}
	top := func(pkg string) string {
		dir, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/"), "/")
		return dir
	}
	for _, edge := range goCommand(t, "list", "-f", `{{range .Imports}}{{$.ImportPath}}>{{.}} {{end}}`, "./...") {
		importer, imported, _ := strings.Cut(edge, ">")
		from, to := top(importer), top(imported)
		if !strings.HasPrefix(imported, module) || from == to || to == "internal" {
			continue
		}
		if from == "internal" && to != "" && imported != module+"/provider/catalog" || from != "internal" && layer[to] >= layer[from] {
			t.Errorf("%s imports %s", importer, imported)
		}
	}
}
