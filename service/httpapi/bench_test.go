package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

// sizes runs f with a usual size and ten times that, on loopback, in memory, with a model that takes no time.
func sizes(b *testing.B, unit string, usual int, f func(b *testing.B, n int)) {
	for _, n := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprint(unit, "=", n), func(b *testing.B) { b.ReportAllocs(); f(b, n) })
	}
}

func words(n int) *nanoagent.Agent {
	return &nanoagent.Agent{Provider: providertest.Reply(strings.Repeat("word ", n))}
}

func (c client) drain(line, body string) {
	resp := c.open(line, body)
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode >= http.StatusBadRequest {
		c.t.Fatal(resp.Status, err)
	}
}

func BenchmarkSendAndFollow(b *testing.B) {
	sizes(b, "words", 100, func(b *testing.B, n int) {
		c := serve(b, Options{Agent: words(n)})
		for i := 0; b.Loop(); i++ {
			session := fmt.Sprint("/v1/sessions/", i)
			resp := c.open("GET "+session+"/events", "")
			c.drain("POST "+session+"/messages", `{"text":"hi"}`)
			lines := bufio.NewScanner(resp.Body)
			for lines.Scan() && lines.Text() != "event: end" {
			}
			rt.Equal(b, lines.Text(), "event: end")
			rt.Must(b, resp.Body.Close())
		}
	})
}

func BenchmarkReadSession(b *testing.B) {
	sizes(b, "messages", 100, func(b *testing.B, n int) {
		c := serve(b, Options{Agent: words(100)})
		for range n / 2 {
			_, err := c.handler.opts.Agent.Session(nanoagent.Key{Owner: "ann", ID: "s"}).Run(b.Context(), rt.Say("", "hi"))
			rt.Must(b, err)
		}
		for b.Loop() {
			c.drain("GET /v1/sessions/s", "")
		}
	})
}

func BenchmarkCompletion(b *testing.B) {
	sizes(b, "messages", 20, func(b *testing.B, n int) {
		c, text := serve(b, Options{Agent: words(100)}), strings.Repeat("word ", 100)
		body := `{"messages":[` + strings.Repeat(`{"role":"user","content":"`+text+`"},{"role":"assistant","content":"`+text+`"},`, n/2) + `{"role":"user","content":"hi"}]}`
		for b.Loop() {
			c.drain(completions, body)
		}
	})
}

func BenchmarkStreamedCompletion(b *testing.B) {
	sizes(b, "words", 100, func(b *testing.B, n int) {
		c := serve(b, Options{Agent: words(n)})
		for b.Loop() {
			c.drain(completions, fmt.Sprintf(ask, true))
		}
	})
}
