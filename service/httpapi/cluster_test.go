package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

func TestMetaAndWaitsOnACluster(t *testing.T) {
	pool := pgtest.Pool(t)
	sessions, err := pgstore.Open(t.Context(), pool, pgstore.Options{})
	rt.Must(t, err)
	roles := make(chan string, 1)
	hook := nanoagent.NewTool("hook", "", func(ctx context.Context, _ struct{}) (string, error) {
		roles <- nanoagent.MetaFrom(ctx)["role"]
		return "", nanoagent.Defer(nanoagent.Wait{Background: true, Payload: []byte(`"secret"`)})
	})
	agent := &nanoagent.Agent{Provider: callingFirst("hook", "{}"), Tools: nanoagent.NewRegistry(hook), Store: sessions}
	fleet, err := cluster.Open(t.Context(), pool, cluster.Options{Agent: agent})
	rt.Must(t, err)
	rt.Must(t, fleet.Start(context.Background()))
	t.Cleanup(func() { rt.Must(t, fleet.Shutdown(context.Background())) })
	c := serve(t, Options{Runner: fleet, WritableMeta: []string{"title"}, AllowRewindAndFork: true,
		MessageMeta: func(*http.Request) (map[string]string, error) { return map[string]string{"role": "secret clerk"}, nil }})

	id := c.say("hi").Background[0].ID
	rt.Equal(t, <-roles, "secret clerk")
	c.refused(decisions, deciding(id, `"result":{"text":"forged"}`), http.StatusConflict, "unknown_decision")
	rt.Must(t, c.handler.Runner().Resume(t.Context(), annsKey, nanoagent.Decision{ID: id, Result: output("it cleared")}))
	queued := c.seen()
	c.post(sessionPath+"/meta", `{"meta":{"title":"Kettles"}}`)
	c.settle("s")
	if seen := c.seen(); strings.Contains(queued+seen, id) || !strings.Contains(seen, "it cleared") {
		t.Errorf("want the result and not %s in %s", id, queued+seen)
	}

	before := c.texts("s")
	c.say("more")
	c.post(sessionPath+"/rewind", `{"turn_id":"more"}`)
	c.post(sessionPath+"/fork", `{"to":"copy"}`)
	rt.Equal(t, [][]string{c.texts("s"), c.texts("copy")}, [][]string{before, before})
	rt.Eventually(t, "the copy has the title", func() bool { return get[sessionList](c, "/v1/sessions").Sessions[0].Meta["title"] == "Kettles" })
}
