// Vendormock plays the model for every workload over Chat Completions, and prints its address.
// Given the name of a file, it speaks HTTP/2 over TLS and writes its certificate there.
package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/bench/workload"
)

const (
	head  = `{"id":"chatcmpl-ABfw4IfQfCCrcuybFm41wJyxjbkz7","created":1727346172,"model":"mock","system_fingerprint":"fp_5050236cbd",`
	used  = `"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120}}`
	whole = head + `"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant",%s},"logprobs":null,"finish_reason":%q}],` + used
	chunk = "data: " + head + `"object":"chat.completion.chunk","choices":[{"index":0,"delta":{%s},"logprobs":null,"finish_reason":%s}]}` + "\n\n"
	end   = "data: " + head + `"object":"chat.completion.chunk","choices":[],` + used + "\n\ndata: [DONE]\n\n"
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func main() {
	http.HandleFunc("POST /{workload}/v1/chat/completions", serve)
	server := httptest.NewUnstartedServer(nil)
	if len(os.Args) == 1 {
		server.Start()
	} else {
		server.EnableHTTP2 = true
		server.Config.ErrorLog = log.New(io.Discard, "", 0) // clients abandon the handshakes that they no longer need
		server.StartTLS()
		if err := os.WriteFile(os.Args[1], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent
}

func serve(rw http.ResponseWriter, r *http.Request) {
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	_, err := body.ReadFrom(r.Body)
	w, ok := workload.Find(r.PathValue("workload"))
	step := bytes.Count(body.Bytes(), []byte(`"tool_call_id"`))
	if err != nil || !ok || body.Len() < step*w.ResultBytes || bytes.Count(body.Bytes(), []byte(workload.Description)) != w.Tools {
		http.Error(rw, `{"error":"the request lacks tools or results"}`, http.StatusBadRequest)
		return
	}
	time.Sleep(w.Delay)
	rw.Header().Set("Content-Type", "application/json")
	switch {
	case w.Deltas > 0:
		stream(rw, w)
	case step < w.Steps-1:
		id, name, args := w.Call(step)
		fmt.Fprintf(rw, whole, fmt.Sprintf(`"content":null,"tool_calls":[{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]`, id, name, args), "tool_calls")
	default:
		fmt.Fprintf(rw, whole, fmt.Sprintf(`"content":%q`, w.Answer()), "stop")
	}
}

func stream(rw http.ResponseWriter, w workload.Workload) {
	rw.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(rw, chunk, `"role":"assistant","content":""`, "null")
	delta := fmt.Appendf(nil, chunk, fmt.Sprintf(`"content":%q`, workload.Delta), "null")
	if w.Gap == 0 {
		_, _ = rw.Write(bytes.Repeat(delta, w.Deltas))
	} else {
		for range w.Deltas {
			_, _ = rw.Write(delta)
			_ = http.NewResponseController(rw).Flush()
			time.Sleep(w.Gap)
		}
	}
	fmt.Fprintf(rw, chunk+end, "", `"stop"`)
}
