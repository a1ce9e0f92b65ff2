package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

var (
	orderID    = regexp.MustCompile(`(?i)\bA-\d+`)
	toRemember = regexp.MustCompile(`(?is)^(?:please )?remember (?:that )?(.+)`)
	memoryLine = regexp.MustCompile(`(?m)^- .+`)
)

// demoModel goes by keywords, so that the service runs without a key. It takes pace for each word.
func demoModel(pace time.Duration) nanoagent.LLMProvider {
	return nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		paced := *req
		if req.OnDelta != nil {
			paced.OnDelta = func(d nanoagent.Delta) { time.Sleep(pace); req.OnDelta(d) }
		}
		if last := req.Messages[len(req.Messages)-1]; last.Role == nanoagent.RoleTool {
			return providertest.Reply(report(last))(ctx, &paced)
		}
		return respond(req)(ctx, &paced)
	})
}

func respond(req *nanoagent.Request) providertest.Step {
	var said string
	for _, p := range req.Messages[len(req.Messages)-1].Parts {
		if p.Text != "" && !strings.HasPrefix(p.Text, "<context>") {
			said = p.Text
		}
	}
	id, lower := strings.ToUpper(orderID.FindString(said)), strings.ToLower(said)
	switch fact := toRemember.FindStringSubmatch(said); {
	case fact != nil:
		return providertest.Call("remember", map[string]string{"fact": fact[1]})
	case strings.Contains(lower, "about me"):
		return providertest.Reply(remembered(req))
	case strings.Contains(lower, "refund") && id != "":
		return providertest.Together(providertest.Reply("Sorry to hear that. I can refund it as soon as you confirm."),
			providertest.Call("refund_order", refundRequest{id, fmt.Sprintf("%.400s", said)}))
	case id != "":
		return providertest.Call("get_order", orderRequest{id})
	case strings.Contains(lower, "order") || strings.Contains(lower, "refund"):
		return providertest.Call("list_orders", struct{}{})
	}
	return providertest.Reply(fmt.Sprintf("I am a scripted stand-in, and “%.200s” is beyond me. Ask about your orders, or for a refund of A-1002.", said))
}

func remembered(req *nanoagent.Request) string {
	notes := req.Instructions
	for _, m := range req.Messages {
		if m.Role == nanoagent.RoleUser {
			notes += "\n" + m.Text() // what was remembered since the session began rides here
		}
	}
	if lines := memoryLine.FindAllString(notes, -1); lines != nil {
		return "Here is what I have noted:\n" + strings.Join(lines, "\n")
	}
	return "Nothing yet. Tell me what to remember."
}

func report(result nanoagent.Message) string {
	got := result.Text()
	var orders []order
	switch {
	case result.IsError && strings.Contains(got, "declined"):
		return "All right, I have not refunded it."
	case result.IsError:
		return "I could not do that: " + strings.TrimPrefix(got, "Error: ") + "."
	case result.ToolName == "remember":
		return "Noted. I will remember that in later conversations too."
	case result.ToolName == "get_order":
		got = "[" + got + "]"
	}
	if json.Unmarshal([]byte(got), &orders) != nil {
		return got
	}
	lines := []string{"Here is what I found:"}
	for _, o := range orders {
		lines = append(lines, fmt.Sprintf("%s: %s, %s, %s", o.ID, o.Item, o.Total, o.Status))
	}
	return strings.Join(lines, "\n")
}
