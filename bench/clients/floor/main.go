// The floor: it sends requests made beforehand through net/http and decodes nothing.
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/nanoagent/nanoagent/bench/workload"
)

const tool = `{"type":"function","function":{"name":%q,"description":%q,"parameters":{"type":"object","additionalProperties":false,` +
	`"required":["text","limit"],"properties":{"text":{"type":"string","description":"What to search for"},` +
	`"limit":{"type":"integer","description":"How many records to return"},"exact":{"type":"boolean","description":"Match whole words only"},` +
	`"fields":{"type":"array","items":{"type":"string"},"description":"The fields to include"}}}}}`

func main() { workload.Main(build) }

func build(env *workload.Env) (workload.Run, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: env.Runs}}
	bodies, answer := requests(env), env.Answer()
	return func(ctx context.Context) (string, error) {
		for step, body := range bodies {
			env.Tool(workload.Query{Limit: step})
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, env.BaseURL+"/chat/completions", bytes.NewReader(body))
			if err != nil {
				return "", err
			}
			resp, err := client.Do(req)
			if err != nil {
				return "", err
			}
			n, err := io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
			if err != nil || resp.StatusCode != http.StatusOK || n < int64(len(answer)) {
				return "", fmt.Errorf("%s, %d bytes: %w", resp.Status, n, err)
			}
		}
		return answer, nil
	}, nil
}

func requests(env *workload.Env) (bodies [][]byte) {
	var tools []string
	for i := range env.Tools {
		tools = append(tools, fmt.Sprintf(tool, workload.ToolName(i), workload.Description))
	}
	body := fmt.Sprintf(`{"model":"mock","tools":[%s],"messages":[{"role":"system","content":%q},{"role":"user","content":%q}`,
		strings.Join(tools, ","), workload.Instructions, workload.Prompt)
	for step := range env.Steps {
		bodies = append(bodies, []byte(body+"]}"))
		id, name, args := env.Call(step)
		body += fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]}`, id, name, args)
		body += fmt.Sprintf(`,{"role":"tool","tool_call_id":%q,"content":%q}`, id, env.Result())
	}
	return bodies
}
