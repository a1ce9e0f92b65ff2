package telemetry

import (
	"cmp"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// label bounds a name or id. One byte of invalid UTF-8 would make an OTLP exporter drop its whole batch.
func label(s string) string { return text.Short(text.Valid(s), 256) }

// wellKnown has the vendors that the conventions spell differently.
var wellKnown = map[string]attribute.KeyValue{
	"azure":   semconv.GenAIProviderNameAzureAIOpenAI,
	"gemini":  semconv.GenAIProviderNameGCPGemini,
	"mistral": semconv.GenAIProviderNameMistralAI,
	"xai":     semconv.GenAIProviderNameXAI,
}

func providerName(vendor string) attribute.KeyValue {
	if name, ok := wellKnown[vendor]; ok {
		return name
	}
	return semconv.GenAIProviderNameKey.String(cmp.Or(label(vendor), "unknown"))
}

func model(info nanoagent.ModelInfo) []attribute.KeyValue {
	attrs := []attribute.KeyValue{providerName(info.Vendor)}
	if info.Model != "" {
		attrs = append(attrs, semconv.GenAIRequestModel(label(info.Model)))
	}
	return attrs
}

func server(baseURL string) []attribute.KeyValue {
	u, err := url.Parse(baseURL)
	if err != nil || u.Hostname() == "" {
		return nil
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		if port = 443; u.Scheme == "http" {
			port = 80
		}
	}
	return []attribute.KeyValue{semconv.ServerAddress(label(u.Hostname())), semconv.ServerPort(port)}
}

func settings(req *nanoagent.Request) (attrs []attribute.KeyValue) {
	if t := req.Settings.Temperature; t != nil {
		attrs = append(attrs, semconv.GenAIRequestTemperature(*t))
	}
	if n := req.Settings.MaxTokens; n > 0 {
		attrs = append(attrs, semconv.GenAIRequestMaxTokens(n))
	}
	if req.OnDelta != nil {
		attrs = append(attrs, semconv.GenAIRequestStream(true))
	}
	if req.AnswerSchema != nil {
		attrs = append(attrs, semconv.GenAIOutputTypeJSON)
	}
	return attrs
}

// usage leaves out what was not reported.
func usage(u nanoagent.Usage) (attrs []attribute.KeyValue) {
	for _, count := range []attribute.KeyValue{
		semconv.GenAIUsageInputTokens(u.InputTokens),
		semconv.GenAIUsageOutputTokens(u.OutputTokens),
		semconv.GenAIUsageCacheReadInputTokens(u.CachedTokens),
		semconv.GenAIUsageCacheCreationInputTokens(u.CacheWriteTokens),
		semconv.GenAIUsageReasoningOutputTokens(u.ReasoningTokens),
	} {
		if count.Value.AsInt64() > 0 {
			attrs = append(attrs, count)
		}
	}
	if u.Cost > 0 && u.UnpricedTokens == 0 { // a part of the cost would pass for all of it
		attrs = append(attrs, costKey.Float64(u.Cost))
	}
	return attrs
}
