package httpapi

import "github.com/nanoagent/nanoagent"

// A completion is OpenAI's reply, or one chunk of it.
type completion struct {
	ID      string     `json:"id"`
	Object  string     `json:"object"`
	Created int64      `json:"created"`
	Model   string     `json:"model"`
	Choices []choice   `json:"choices"`
	Usage   *chatUsage `json:"usage,omitzero"`
}

type choice struct {
	Index        int       `json:"index"`
	Message      *answer   `json:"message,omitzero"`
	Delta        *delta    `json:"delta,omitzero"`
	Logprobs     *struct{} `json:"logprobs"`
	FinishReason *string   `json:"finish_reason"`
}

type answer struct {
	Role    string  `json:"role"`
	Content string  `json:"content"`
	Refusal *string `json:"refusal"`
}

type delta struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content,omitempty"`
}

type chatUsage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	PromptDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

func newChatUsage(used nanoagent.Usage) *chatUsage {
	u := &chatUsage{Prompt: used.InputTokens, Completion: used.OutputTokens, Total: used.InputTokens + used.OutputTokens}
	u.PromptDetails.Cached, u.CompletionDetails.Reasoning = used.CachedTokens, used.ReasoningTokens
	return u
}
