package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

const bytesPerToken = 4

// A vendor serves one run's model over Chat Completions, and keeps its bill. It takes prompts of any size.
type vendor struct {
	mu    sync.Mutex
	model model
	bill  bill
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	body, err := v.complete(r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		body = fmt.Appendf(nil, `{"error":{"message":%s}}`, toJSON(err.Error()))
	}
	_, _ = w.Write(body)
}

func (v *vendor) complete(r *http.Request) ([]byte, error) {
	var req request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return nil, err
	}
	reply, extra, err := v.model.reply(&req)
	if err != nil {
		return nil, err
	}
	finish := "stop"
	if reply.ToolCalls != nil {
		finish = "tool_calls"
	}
	encoded := toJSON(reply)
	input, output := v.bill.add(&req, extra)/bytesPerToken, len(encoded)/bytesPerToken
	return fmt.Appendf(nil, `{"id":"chatcmpl-%d","object":"chat.completion","model":"mock","choices":[{"index":0,"message":%s,"finish_reason":%q}],`+
		`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`, v.bill.requests, encoded, finish, input, output, input+output), nil
}
