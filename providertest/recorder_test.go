package providertest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

// record runs f against the real server, and returns the file and its text.
func record(t *testing.T, f func(*http.Client), secrets ...string) (path, text string) {
	t.Helper()
	var v verdict
	path = filepath.Join(t.TempDir(), "new", "tape.json")
	f(providertest.NewRecorder(&v, path, providertest.RecorderOptions{Record: true, Secrets: secrets}).Client())
	failures := v.end()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err, failures)
	}
	return path, string(data)
}

func replay(t providertest.TB, path string) *http.Client {
	return providertest.NewRecorder(t, path, providertest.RecorderOptions{}).Client()
}

func TestReplayGivesTheSameEvents(t *testing.T) {
	for _, protocol := range protocols {
		server := providertest.NewServer(t, providertest.Drop(), providertest.Status(503, 1), providertest.Cut(providertest.Reply("So it")),
			providertest.Together(providertest.Think("Hm <a>."), providertest.Call("weather", Place{"Tromsø"})), providertest.Reply("It is cold."))
		run := func(client *http.Client, key string) (events []string) {
			agent := &nanoagent.Agent{
				Provider: connect(t, "custom/m", provider.Options{BaseURL: server.URL, Protocol: protocol, APIKey: key, HTTPClient: client}),
				Tools:    nanoagent.NewRegistry(weather), Limits: nanoagent.Limits{RetryDelay: 1},
			}
			for e, err := range agent.Stream(t.Context(), []nanoagent.Message{nanoagent.User("A test?")}) {
				if events = append(events, string(e.Kind)+e.Text); err != nil {
					t.Fatal(err)
				}
			}
			return events
		}
		var want []string
		path, text := record(t, func(c *http.Client) { want = run(c, "sk-real-key") })
		server.Close()
		if diff := cmp.Diff(want, run(replay(t, path), "test")); diff != "" || strings.Contains(text, "sk-real-key") {
			t.Errorf("%s: %s\n%s", protocol, diff, text)
		}
	}
}

func TestKeysNeverReachTheFile(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		all := fmt.Sprint(r.Header, r.URL.Query(), string(body), " SECRETnamed")
		inJSON, _ := json.Marshal(all)
		w.Header().Set("Set-Cookie", "id=SECRETcookie")
		w.Header().Set("Location", "/?k="+url.QueryEscape(r.Header.Get("X-Api-Key")))
		fmt.Fprint(w, all, strings.ReplaceAll(string(inJSON), "/", `\/`), r.URL.RawQuery)
	}))
	defer echo.Close()
	send := func(c *http.Client, word string) {
		target := strings.Replace(echo.URL, "//", "//u:WORDpassword@", 1) + "/v1?key=WORD%2Bquery&code=WORD-of-an-odd-name&alt=sse"
		replace := strings.NewReplacer("WORD", word).Replace
		if status, reply := post(t, c, replace(target), replace(`{"api_key":"WORDbody","text":"My key is WORD/a+b&c."}`),
			"Authorization", replace("Bearer WORDbearer"), "X-Api-Key", replace("WORD/a+b&c"), "X-Odd", replace("WORD-in-an-odd-header"),
			"Cookie", replace("a=WORDcrumb"), "Accept-Encoding", "gzip"); status != 200 || !strings.Contains(reply, "My key is") {
			t.Error(status, reply)
		}
	}
	path, text := record(t, func(c *http.Client) { send(c, "SECRET") }, "SECRETnamed")
	if strings.Contains(text, "SECRET") {
		t.Error(text)
	}
	contains(t, text, "alt=sse", `"version": 1`)
	send(replay(t, path), "x")

	refuses := providertest.NewServer(t, providertest.Raw(401, "text/plain", "The key abc is wrong, abcd."))
	_, text = record(t, func(c *http.Client) { post(t, c, refuses.URL+"/chat/completions", hello, "Api-Key", "abc") })
	contains(t, text, "The key REDACTED is wrong, abcd.")
}

func TestReplayFailsTheTest(t *testing.T) {
	server := providertest.NewServer(t, providertest.Reply("first"), providertest.Reply("second"))
	target, other := server.URL+"/chat/completions", strings.Replace(hello, "hi", "ho", 1)
	path, text := record(t, func(c *http.Client) { post(t, c, target, hello); post(t, c, target, other) })

	client := replay(t, path) // out of order, to another host, and with members moved
	_, reply := post(t, client, "http://localhost/chat/completions", `{"messages":[{"content":"ho", "role":"user"}],"model":"m"}`)
	contains(t, reply, "second")
	post(t, client, target, hello)

	var v verdict
	status, _ := post(t, replay(&v, path), target, strings.Replace(hello, "hi", "sk-new-key-1 bye", 1), "Api-Key", "sk-new-key-1")
	contains(t, fmt.Sprint(status, v.end()), "400", "-recorded +sent", `"hi"`, "REDACTED bye")

	v = verdict{}
	replay(&v, path)
	contains(t, v.end(), "2 of the requests")

	v = verdict{}
	providertest.NewRecorder(&v, path, providertest.RecorderOptions{Record: true})
	v.Errorf("no key")
	v.end()
	if data, _ := os.ReadFile(path); string(data) != text {
		t.Errorf("a failed test replaced the recording with %s", data)
	}

	for want, content := range map[string]string{
		"version 2": `{"version":2,"exchanges":7}`, "not UTF-8": "\xff\xfe{\x00", "unexpected EOF": text[:50], "no reply": `{"version":1,"exchanges":[null]}`,
		"2 of the requests": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		v = verdict{}
		replay(&v, path)
		contains(t, v.end(), want, path)
	}
	v = verdict{}
	replay(&v, path+".missing")
	contains(t, v.end(), "RecorderOptions.Record")
}

func TestStreamsStayStreams(t *testing.T) {
	server := providertest.NewServer(t, providertest.Together(providertest.Stream("a"), providertest.Hang()))
	read := func(c *http.Client) (reads []string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/chat/completions", strings.NewReader(`{"stream":true,`+hello[1:]))
		req.Header.Set("Content-Type", "application/json")
		resp, err := c.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		for buf := make([]byte, 4096); err == nil; {
			var n int
			n, err = resp.Body.Read(buf)
			if reads = append(reads, string(buf[:n])); strings.Contains(strings.Join(reads, ""), `"content":"a"`) {
				cancel()
			}
		}
		if !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		return reads
	}
	var live []string
	path, text := record(t, func(c *http.Client) { live = read(c) })
	contains(t, text, `"end": "stalled"`)
	if diff := cmp.Diff(strings.SplitAfter(strings.Join(live, ""), "\n\n"), read(replay(t, path))); diff != "" {
		t.Error(diff)
	}
}

func TestReplayOfAnUpload(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"text":"Hello."}`)
	}))
	defer server.Close()
	transcribe := func(c *http.Client) {
		opts := provider.Options{BaseURL: server.URL, APIKey: "k", HTTPClient: c}
		if text, err := provider.Transcribe(t.Context(), "custom/whisper", opts, "a.ogg", bytes.NewReader([]byte("OggS\xff\x00"))); text != "Hello." {
			t.Error(text, err)
		}
	}
	path, _ := record(t, transcribe)
	transcribe(replay(t, path))
}
