package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
)

// stagedModel is the demo's, with a reply that never ends and one that fails at first.
func stagedModel() nanoagent.LLMProvider {
	var failed atomic.Bool
	return nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		parts := req.Messages[len(req.Messages)-1].Parts
		switch said := parts[max(len(parts)-2, 0)].Text; { // the last part is the clock
		case strings.HasPrefix(said, "hang "):
			return providertest.Together(providertest.Reply(said), providertest.Hang())(ctx, req)
		case said == "fail once" && !failed.Swap(true):
			return nil, nanoagent.ErrAuth
		}
		return demoModel(0).Chat(ctx, req)
	})
}

func start(t *testing.T, model nanoagent.LLMProvider, databaseURL string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	dir, done := t.TempDir(), make(chan error)
	go func() {
		err := serve(t.Context(), listener, model, dir, databaseURL)
		_ = listener.Close()
		done <- err
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func needBrowser(t *testing.T) {
	if os.Getenv("NANOAGENT_NODE_DIR") == "" || os.Getenv("NANOAGENT_CHROMIUM") == "" {
		t.Skip("to run this test, set NANOAGENT_CHROMIUM to the browser, and NANOAGENT_NODE_DIR to a folder where you ran `npm install playwright-core`")
	}
}

func browse(t *testing.T, url string, env ...string) {
	cmd := exec.CommandContext(t.Context(), "node", "testdata/page.cjs", url)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// With NANOAGENT_SCREENSHOT set to a file's absolute path, this also takes the picture in the docs.
func TestPageOnFiles(t *testing.T) {
	needBrowser(t)
	browse(t, "http://"+start(t, stagedModel(), ""))
}

func TestPageOnTwoReplicas(t *testing.T) {
	needBrowser(t)
	database, model := pgtest.URL(t), stagedModel()
	replicas := []string{start(t, model, database), start(t, model, database)}
	var next atomic.Int32
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", replicas[next.Add(1)%2]
	}})
	defer balancer.Close()
	browse(t, balancer.URL, "NANOAGENT_SCREENSHOT=")
}

func TestServesWithoutKeyOrBrowser(t *testing.T) {
	base := "http://" + start(t, demoModel(0), "")
	for path, want := range map[string]int{"/": http.StatusOK, "/app.js": http.StatusOK, "/v1/sessions": http.StatusUnauthorized} {
		resp, err := http.Get(base + path)
		if err != nil {
			t.Fatal(err)
		}
		if _ = resp.Body.Close(); resp.StatusCode != want {
			t.Errorf("%s: got %s, want %d", path, resp.Status, want)
		}
	}
}
