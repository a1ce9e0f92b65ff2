package openapi_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/openapi"
)

func githubDocument(t testing.TB) []byte {
	path := os.Getenv("NANOAGENT_GITHUB_OPENAPI")
	if path == "" {
		t.Skip("to run this, run `npm install @octokit/openapi` in some folder and set NANOAGENT_GITHUB_OPENAPI to its generated/api.github.com.json")
	}
	document, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func githubOptions(server string) openapi.Options {
	return openapi.Options{BaseURL: server, OtherServers: map[string]string{"https://uploads.github.com": server + "/uploads"}}
}

// acceptedByVendors offers every tool on every protocol to the fake vendor, which fails t on what a real one refuses.
func acceptedByVendors(t *testing.T, tools *nanoagent.Registry) {
	const perRequest = 128 // the most that OpenAI takes
	var names []string
	for _, spec := range tools.Specs() {
		names = append(names, spec.Name)
	}
	for _, protocol := range []provider.Protocol{provider.Chat, provider.Responses, provider.Anthropic, provider.Gemini} {
		vendor := providertest.NewServerFunc(t, providertest.Reply("Hello."))
		model, err := provider.New("custom/test-model", provider.Options{BaseURL: vendor.URL, APIKey: "test", Protocol: protocol})
		if err != nil {
			t.Fatal(err)
		}
		for batch := range slices.Chunk(names, perRequest) {
			subset, _ := tools.Subset(batch...)
			agent := &nanoagent.Agent{Provider: model, Tools: subset}
			if _, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Hello.")}); err != nil {
				t.Fatalf("%s: %v", protocol, err)
			}
		}
		offered := 0
		for _, r := range vendor.Requests() {
			offered += len(r.Request.Tools)
		}
		equal(t, offered, len(names))
	}
}

func TestGitHub(t *testing.T) {
	document := githubDocument(t)
	f := newServer(t, nil)
	var operations []openapi.Operation
	opts := githubOptions(f.URL)
	opts.Include = func(op openapi.Operation) bool { operations = append(operations, op); return true }
	f.load(string(document), opts)
	if len(operations) < 900 || len(f.tools.Specs()) != len(operations) {
		t.Fatalf("%d tools for %d operations", len(f.tools.Specs()), len(operations))
	}
	acceptedByVendors(t, f.tools)

	for _, c := range []struct{ tool, args, want string }{
		{"issues_list-for-repo", `{"owner":"o","repo":"r","labels":"bug,ui","per_page":5}`, "GET /repos/o/r/issues?labels=bug%2Cui&per_page=5 "},
		{"issues_update", `{"owner":"o","repo":"r","issue_number":7,"body":{"milestone":null}}`, `PATCH /repos/o/r/issues/7 {"milestone":null}`},
		{"issues_add-labels", `{"owner":"o","repo":"r","issue_number":7,"body":{"labels":["bug"]}}`, `POST /repos/o/r/issues/7/labels {"labels":["bug"]}`},
		{"repos_get-content", `{"owner":"o","repo":"r","path":"docs/a b.md"}`, "GET /repos/o/r/contents/docs%2Fa%20b.md "},
		{"markdown_render-raw", `{"body":"# Hi"}`, "POST /markdown/raw # Hi"},
		{"repos_upload-release-asset", `{"owner":"o","repo":"r","release_id":1,"name":"a.txt","body":{"text":"hi"}}`, "POST /uploads/repos/o/r/releases/1/assets?name=a.txt hi"},
	} {
		if _, err := f.tools.Call(t.Context(), c.tool, json.RawMessage(c.args)); err != nil {
			t.Fatal(err)
		}
		r := f.take()[0]
		equal(t, r.Method+" "+r.RequestURI+" "+r.body, c.want)
	}
}

func TestEveryGitHubOperationReachesItsPath(t *testing.T) {
	f := newServer(t, nil)
	var operations []openapi.Operation
	opts := githubOptions(f.URL)
	opts.Include = func(op openapi.Operation) bool { operations = append(operations, op); return true }
	tools, skipped, err := openapi.Tools(githubDocument(t), opts)
	if err != nil || skipped != nil {
		t.Fatal(err, skipped)
	}
	placeholder := regexp.MustCompile(`\{(.*?)\}`)
	for i, op := range operations {
		values := map[string]string{}
		for _, match := range placeholder.FindAllStringSubmatch(op.Path, -1) {
			values[match[1]] = "a/b?"
		}
		args, _ := json.Marshal(values)
		if _, err := tools[i].Call(t.Context(), args); err != nil { // with no validation, one value suits every parameter
			t.Fatal(op.Name, err)
		}
		r := f.take()[0]
		equal(t, r.Method+" "+strings.TrimPrefix(r.RequestURI, "/uploads"), op.Method+" "+placeholder.ReplaceAllString(op.Path, "a%2Fb%3F"))
	}
}

func BenchmarkGitHub(b *testing.B) {
	document := githubDocument(b)
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	before := liveHeap()
	var registry *nanoagent.Registry
	b.ReportAllocs()
	for b.Loop() {
		tools, skipped, err := openapi.Tools(document, githubOptions("http://127.0.0.1"))
		if err != nil || skipped != nil {
			b.Fatal(err, skipped)
		}
		registry = nanoagent.NewRegistry(tools...)
	}
	b.ReportMetric(liveHeap()-before, "MB-kept")
	b.ReportMetric(float64(len(registry.Specs())), "tools")
	runtime.KeepAlive(document)
}

func BenchmarkCall(b *testing.B) {
	opts := openapi.Options{
		Headers: map[string]string{"Authorization": "Bearer s3cret-token"},
		Client: &http.Client{Transport: transportFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
		})},
	}
	f := newServer(b, nil).load(everywhere, opts)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := f.call(`{"p":"a","q":"b","h":"c","c":"d"}`); err != nil {
			b.Fatal(err)
		}
	}
}
