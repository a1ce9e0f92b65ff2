package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

const (
	chatPath  = "/v1/chat/completions"
	hiMessage = `{"role":"user","content":"hi"}`
)

// A flood is a body in which one piece is repeated.
type flood struct{ path, before, piece, after string }

func (f flood) body(pieces int) string { return f.before + strings.Repeat(f.piece, pieces) + f.after }

// padded returns a body of the given size with as many pieces as the limit on values lets in.
func (f flood) padded(size int) string {
	most := (size - len(f.body(0))) / len(f.piece)
	pieces := sort.Search(most, func(n int) bool { return jsonx.CountValues([]byte(f.body(n+1)), maxValues(size)) > maxValues(size) })
	body := f.body(pieces)
	return body + strings.Repeat(" ", size-len(body))
}

func floods() map[string]flood {
	messages := func(piece string) flood { return flood{chatPath, `{"messages":[`, piece, hiMessage + `]}`} }
	parts := func(piece string) flood {
		return flood{chatPath, `{"messages":[{"role":"user","content":[`, piece, `{"type":"text","text":"a"}]}]}`}
	}
	calls := func(piece string) flood {
		return flood{chatPath, `{"messages":[{"role":"assistant","tool_calls":[`, piece, `{"function":{"name":"f"}}]},` + hiMessage + `]}`}
	}
	field := func(name, piece string) flood {
		return flood{chatPath, `{"messages":[` + hiMessage + `],"` + name + `":[`, piece, `""]}`}
	}
	schema := func(before, piece, after string) flood {
		return flood{chatPath, `{"messages":[` + hiMessage + `],"response_format":{"type":"json_schema","json_schema":{"schema":{"type":"object",` + before, piece, after + `}}}}`}
	}
	return map[string]flood{
		"empty messages":      messages(`{},`),
		"short messages":      messages(`{"role":"assistant","content":"a"},`),
		"empty results":       messages(`{"role":"tool"},`),
		"empty parts":         parts(`{},`),
		"short parts":         parts(`{"type":"text","text":"a"},`),
		"invalid UTF-8":       {chatPath, `{"messages":[{"role":"user","content":"`, "\xff", `"}]}`},
		"empty calls":         calls(`{},`),
		"unanswered calls":    calls(`{"function":{"name":"f"}},`),
		"malformed arguments": calls(`{"function":{"name":"f","arguments":"{'a':[` + strings.Repeat(`'a',`, 200) + `]}"}},`),
		"long arguments":      calls(`{"function":{"name":"f","arguments":"{\"a\":[` + strings.Repeat(`{},`, 2000) + `0]}"}},`),
		"stop":                field("stop", `"",`),
		"modalities":          field("modalities", `"",`),
		"tool_choice":         field("tool_choice", `{"":0},`),
		"schema":              schema(`"examples":[`, `{"":0},`, `0]`),
		"subschemas":          schema(`"allOf":[`, `{},`, `{}]`),
		"boolean subschemas":  schema(`"allOf":[`, `true,`, `{}]`),
		"long paths":          schema(strings.Repeat(`"properties":{"`+strings.Repeat("a", 1000)+`":{`, 40)+`"allOf":[`+strings.Repeat(`{},`, 100)+`{}]`+strings.Repeat(`}}`, 40), " ", ""),
		"long pattern":        schema(`"pattern":"`, `a?`, `"`),
		"counted repeats":     schema(`"pattern":"`+strings.Repeat(`a{999}`, 500)+`"`, " ", ""),
		"Unicode classes":     schema(`"patternProperties":{"`+strings.Repeat(`\\pL`, 5000)+`":{}}`, " ", ""),
		"files":               {"/v1/sessions/s/messages", `{"files":[`, `"",`, `""]}`},
		"decisions":           {"/v1/sessions/s/decisions", `{"decisions":[`, `{},`, `{}]}`},
	}
}

// allocated returns how many bytes it takes to serve a POST, and the reply's status.
func allocated(t testing.TB, path, body string) (bytes, status int) {
	agent := &nanoagent.Agent{Provider: providertest.Reply("{}"), Store: new(memstore.Sessions), Limits: nanoagent.Limits{ContextTokens: 1 << 30}}
	h, err := New(Options{Owner: bearer, Agent: agent})
	rt.Must(t, err)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer ann")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	h.ServeHTTP(w, r)
	rt.Must(t, h.Shutdown(t.Context()))
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc), w.Code
}

func TestABodyCostsInProportionToItsSize(t *testing.T) {
	const size = 900_000
	for name, f := range floods() {
		for form, body := range map[string]string{"dense": f.body(size / len(f.piece)), "padded": f.padded(size)} {
			// The margin is for the race detector, under which slices and pools allocate more.
			if bytes, status := allocated(t, f.path, body); bytes > 35*size || status >= http.StatusInternalServerError {
				t.Errorf("%s, %s: status %d, and %d times the body's size", name, form, status, bytes/size)
			}
		}
	}
}

func BenchmarkFloods(b *testing.B) {
	for name, f := range floods() {
		for _, size := range []int{900_000, 9_000_000} {
			b.Run(fmt.Sprint(name, "/bytes=", size), func(b *testing.B) {
				body := f.padded(size)
				for b.Loop() {
					bytes, _ := allocated(b, f.path, body)
					b.ReportMetric(float64(bytes)/float64(size), "x-size")
				}
			})
		}
	}
}

func TestTheLimitOnValuesLetsRealRequestsIn(t *testing.T) {
	c := serve(t, Options{Agent: words(1)})
	round := hiMessage + `,{"role":"assistant","content":null,"tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":"{}"}}]},` +
		`{"role":"tool","tool_call_id":"c","content":"ok"},{"role":"assistant","content":[{"type":"text","text":"a"}]},`
	tool := `{"type":"function","function":{"name":"f","parameters":{"type":"object","properties":{"unit":{"type":"string","enum":["c","f"]}}}}},`
	for _, body := range []string{
		`{"messages":[` + strings.Repeat(hiMessage+",", 7000) + hiMessage + `]}`,
		`{"messages":[` + strings.Repeat(round, 900) + hiMessage + `]}`,
		`{"messages":[` + hiMessage + `],"tools":[` + strings.Repeat(tool, 1000) + `{}]}`,
	} {
		c.drain(completions, body)
	}
	message := c.refused(completions, floods()["empty calls"].body(10_000), http.StatusBadRequest, "invalid_request")
	rt.Equal(t, strings.Contains(message, "too many JSON values"), true)
}

func TestPatternsThatAreSlowOrCopiedAreTooCostly(t *testing.T) {
	const repeats = `{"items":{"items":{"pattern":"a{999}a{999}a{999}a{999}a{999}a{999}a{999}a{999}"}}}`
	for schema, want := range map[string]bool{
		`{"pattern":"(?i)` + strings.Repeat(`[B-\\x{1e942}]`, 100) + `"}`:                                       true,
		`{"pattern":"` + strings.Repeat(`[B-\\x{1e942}]`, 100) + `"}`:                                           false,
		`{"$defs":{"a":` + repeats + `},"allOf":[{"$ref":"#/$defs/a/items"},{"$ref":"#/$defs/a/items/items"}]}`: true,
		`{"$defs":{"a":` + repeats + `},"allOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"}]}`:                   false,
	} {
		if tooCostly([]byte(schema)) != want {
			t.Errorf("tooCostly is not %v for %.200s", want, schema)
		}
	}
}

func TestALargeRealSchemaIsNotTooCostly(t *testing.T) {
	var properties []string
	for i := range 1000 {
		keyword := `"description":"A field of the form."`
		if i%20 == 0 {
			keyword = `"pattern":"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"`
		}
		properties = append(properties, fmt.Sprintf(`"field_%d":{"type":"string",%s}`, i, keyword))
	}
	c := serve(t, Options{Agent: &nanoagent.Agent{Provider: providertest.Reply("{}")}})
	c.drain(completions, `{"messages":[`+hiMessage+`],"response_format":{"type":"json_schema","json_schema":{"schema":{"type":"object","properties":{`+
		strings.Join(properties, ",")+`}}}}}`)
}

func TestTooManyFilesAreRefusedAtOnce(t *testing.T) {
	c := serve(t, Options{Agent: words(1)})
	send := flood{"/v1/sessions/s/messages", `{"files":[`, `"` + pngBase64 + `",`, `"` + pngBase64 + `"]}`}
	chat := flood{chatPath, `{"messages":[{"role":"user","content":[`, `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + pngBase64 + `"}},`, `{"type":"text","text":"a"}]}]}`}
	for path, body := range map[string]string{send.path: send.body(1000), chat.path: chat.body(1001)} {
		message := c.refused("POST "+path, body, http.StatusBadRequest, "invalid_request")
		rt.Equal(t, strings.Contains(message, "has 1001 files, and the limit is 1000"), true)
	}
	c.post(send.path, send.body(999)) // and the loop takes as many as the API does
	rt.Equal(t, c.settle("s"), service.Status{State: service.StateIdle})
}

func TestMalformedArgumentsInTheHistoryAreQuoted(t *testing.T) {
	call := chatCall{}
	call.Function.Arguments = `{at: "noon"`
	rt.Equal(t, string(call.convert().Args), `{"malformed_arguments":"{at: \"noon\""}`)
}

func TestAStalledBodyIsDroppedOnEveryPath(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t), ClientTimeout: 200 * time.Millisecond, MaxBodyBytes: 100})
	const ann, unfinished = "Authorization: Bearer ann\r\n", "Content-Length: 50\r\n\r\n{"
	for _, test := range []struct {
		line, rest string
		status     int
	}{
		{"POST /v1/sessions/s/messages", unfinished, http.StatusUnauthorized},
		{"POST /v1/sessions/s/messages", "Transfer-Encoding: chunked\r\n\r\n5\r\n{", http.StatusUnauthorized},
		{"POST /v1/sessions/s/messages", ann + "Origin: https://other.example\r\n" + unfinished, http.StatusForbidden},
		{"POST /v1/sessions/s/messages", ann + "Content-Length: 500\r\n\r\n{", http.StatusRequestEntityTooLarge},
		{"POST /v1/sessions/s/messages", ann + unfinished, http.StatusRequestTimeout},
		{"POST /v1/sessions/s/cancel", ann + unfinished, http.StatusRequestTimeout},
		{"POST /nowhere", ann + unfinished, http.StatusRequestTimeout},
		{"GET /v1/sessions/s/events", ann + unfinished, http.StatusRequestTimeout},
		{"POST /v1//models", unfinished, http.StatusTemporaryRedirect},
	} {
		t.Run(fmt.Sprint(test.line, " ", test.status), func(t *testing.T) {
			t.Parallel()
			conn, err := net.Dial("tcp", c.server.Listener.Addr().String())
			rt.Must(t, err)
			defer conn.Close()
			rt.Must(t, conn.SetDeadline(time.Now().Add(rt.Patience)))
			_, err = io.WriteString(conn, test.line+" HTTP/1.1\r\nHost: test\r\n"+test.rest)
			rt.Must(t, err)
			sent, err := io.ReadAll(conn) // which ends when the server hangs up
			rt.Must(t, err)
			resp, err := http.ReadResponse(bufio.NewReader(strings.NewReader(string(sent))), nil)
			rt.Must(t, err)
			defer resp.Body.Close()
			rt.Equal(t, resp.StatusCode, test.status)
		})
	}
}

func TestLongRequestsOutliveTheTimeouts(t *testing.T) {
	const timeout = 300 * time.Millisecond
	for _, http2 := range []bool{false, true} {
		gate, release := rt.Gate()
		c := serve(t, Options{Agent: &nanoagent.Agent{Provider: providertest.Together(gate, providertest.Reply("Late."))}, ClientTimeout: timeout})
		c.server = httptest.NewUnstartedServer(c.handler)
		c.server.EnableHTTP2, c.server.Config.ReadTimeout = http2, timeout
		c.server.StartTLS()
		t.Cleanup(c.server.Close)

		events, withBody := c.stream("GET /v1/sessions/s/events", ""), c.stream("GET /v1/sessions/s/events", "{}")
		c.post("/v1/sessions/s/messages", `{"text":"hi"}`)
		time.AfterFunc(3*timeout, release)
		reply, _ := call[completion](c, completions, fmt.Sprintf(ask, false), http.StatusOK)
		rt.Equal(t, reply.Choices[0].Message.Content, "Late.")
		c.until(events, service.EventEnd)
		c.until(withBody, service.EventEnd)
	}
}
