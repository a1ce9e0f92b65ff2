// Package telemetry reports an agent's turns, model calls and tool calls to
// OpenTelemetry, by the GenAI semantic conventions.
//
//	agent.Middleware = append(agent.Middleware, telemetry.Middleware(telemetry.Options{}))
//
// What users, models and tools say is left out unless [Options.Content] is set.
package telemetry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/nanoagent/nanoagent"
)

const scope = "github.com/nanoagent/nanoagent/service/telemetry"

// Attributes for which the conventions have no name.
const (
	pausedKey   attribute.Key = "nanoagent.turn.paused"
	replayedKey attribute.Key = "nanoagent.turn.replayed"
	costKey     attribute.Key = "nanoagent.usage.cost"
)

// Options configure [Middleware]. The zero value works.
type Options struct {
	TracerProvider trace.TracerProvider // nil means the global one
	MeterProvider  metric.MeterProvider // nil means the global one

	// AgentName tells agents apart in spans and metrics. By default there is none.
	AgentName string

	// Content adds instructions, messages, tool arguments, results and the text
	// of errors to spans. They can hold whatever users and tools know.
	Content bool
}

// Middleware returns the instrumentation for any number of agents and runs. Put
// it first to time the other middleware too, or last to see what they let through.
func Middleware(opts Options) nanoagent.Middleware {
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	o := &observer{
		tracer:  opts.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		metrics: newMetrics(opts.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))),
		agent:   label(opts.AgentName),
		content: opts.Content,
	}
	return nanoagent.Middleware{Turn: o.turn, Model: o.model, Tool: o.tool}
}

type observer struct {
	metrics
	tracer  trace.Tracer
	agent   string
	content bool
}

// turnKey finds the turn's span, which learns its model from the model calls.
type turnKey struct{ *observer }

func (o *observer) turn(next nanoagent.TurnFunc) nanoagent.TurnFunc {
	return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
		ctx, op := o.start(ctx, semconv.GenAIOperationNameInvokeAgent, o.agent, trace.SpanKindInternal, o.agentName())
		defer op.end(ctx, o.turnDuration)
		if op.content && len(msgs) > 0 {
			op.span.SetAttributes(inputMessages(msgs))
		}

		res, err := next(context.WithValue(ctx, turnKey{o}, op.span), msgs)
		if op.err = err; errors.Is(err, nanoagent.ErrPaused) {
			op.err = nil
			op.tag(pausedKey.Bool(true))
		}
		if res == nil {
			return nil, err
		}
		op.span.SetAttributes(usage(res.Usage)...)
		if res.Replayed {
			op.tag(replayedKey.Bool(true))
		}
		if op.content && err == nil {
			op.span.SetAttributes(outputMessages(nanoagent.Assistant(res.Text()), nanoagent.FinishStop))
		}
		return res, err
	}
}

func (o *observer) model(next nanoagent.ChatFunc) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		target := model(req.Model)
		if turn, ok := ctx.Value(turnKey{o}).(trace.Span); ok {
			turn.SetAttributes(target...)
		}
		ctx, op := o.start(ctx, semconv.GenAIOperationNameChat, label(req.Model.Model), trace.SpanKindClient, append(target, server(req.Model.BaseURL)...))
		defer op.end(ctx, o.modelDuration)
		op.span.SetAttributes(settings(req)...)
		if op.content {
			op.span.SetAttributes(requestContent(req)...)
		}

		var firstChunk time.Time
		if onDelta := req.OnDelta; onDelta != nil {
			timed := *req // outer middleware may send req again
			timed.OnDelta = func(d nanoagent.Delta) {
				if firstChunk.IsZero() {
					firstChunk = time.Now()
				}
				onDelta(d)
			}
			req = &timed
		}
		resp, err := next(ctx, req)
		op.err = err
		if resp != nil {
			o.response(ctx, op, resp)
		}
		if !firstChunk.IsZero() {
			waited := firstChunk.Sub(op.began).Seconds()
			op.span.SetAttributes(semconv.GenAIResponseTimeToFirstChunkKey.Float64(waited))
			o.firstChunk.Record(ctx, waited, metric.WithAttributes(op.tags...))
		}
		return resp, err
	}
}

// response also counts what a failed attempt used.
func (o *observer) response(ctx context.Context, op *operation, resp *nanoagent.Response) {
	// After a fallback this is not the vendor that was asked. Of two attributes with one key, the last counts.
	if vendor, name, ok := strings.Cut(resp.Message.Model, "/"); ok {
		op.tag(providerName(vendor), semconv.GenAIResponseModel(label(name)))
	}
	if u := resp.Usage; u.InputTokens+u.OutputTokens > 0 { // none reported is not none used
		tags := metric.WithAttributes(op.tags...)
		o.tokens.Record(ctx, int64(u.InputTokens), tags, metric.WithAttributes(semconv.GenAITokenTypeInput))
		o.tokens.Record(ctx, int64(u.OutputTokens), tags, metric.WithAttributes(semconv.GenAITokenTypeOutput))
	}
	op.span.SetAttributes(usage(resp.Usage)...)
	if op.err != nil {
		return
	}
	if resp.Finish != "" {
		op.span.SetAttributes(semconv.GenAIResponseFinishReasons(label(string(resp.Finish))))
	}
	if op.content {
		op.span.SetAttributes(outputMessages(resp.Message, resp.Finish))
	}
}

func (o *observer) tool(next nanoagent.CallFunc) nanoagent.CallFunc {
	return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
		tags := append(o.agentName(), semconv.GenAIToolName(call.Name), semconv.GenAIToolType("function"))
		ctx, op := o.start(ctx, semconv.GenAIOperationNameExecuteTool, call.Name, trace.SpanKindInternal, tags)
		defer op.end(ctx, o.toolDuration)
		op.span.SetAttributes(semconv.GenAIToolCallID(label(call.ID)))
		if op.content {
			op.span.SetAttributes(semconv.GenAIToolCallArgumentsKey.String(clip(string(call.Args))))
		}

		out, err := next(ctx, call)
		if op.err = err; op.content && err == nil {
			op.span.SetAttributes(semconv.GenAIToolCallResultKey.String(clip(nanoagent.Message{Parts: out.Parts}.Text())))
		}
		return out, err
	}
}

func (o *observer) agentName() []attribute.KeyValue {
	if o.agent == "" {
		return nil
	}
	return []attribute.KeyValue{semconv.GenAIAgentName(o.agent)}
}

// start begins a span named "OPERATION subject". The tags go on its metrics too.
func (o *observer) start(ctx context.Context, name attribute.KeyValue, subject string, kind trace.SpanKind, tags []attribute.KeyValue) (context.Context, *operation) {
	op := &operation{began: time.Now(), err: errPanic, tags: slices.Concat(tags, []attribute.KeyValue{name})}
	ctx, op.span = o.tracer.Start(ctx, strings.TrimSpace(name.Value.AsString()+" "+subject), trace.WithSpanKind(kind), trace.WithAttributes(op.tags...))
	op.content = o.content && op.span.IsRecording()
	if key, ok := nanoagent.KeyFrom(ctx); ok {
		op.span.SetAttributes(semconv.GenAIConversationID(label(key.ID)))
	}
	return ctx, op
}
