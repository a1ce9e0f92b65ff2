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
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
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
	pausedKey        attribute.Key = "nanoagent.turn.paused"
	replayedKey      attribute.Key = "nanoagent.turn.replayed"
	deferredKey      attribute.Key = "nanoagent.tool.deferred"
	consolidationKey attribute.Key = "nanoagent.consolidation"
	costKey          attribute.Key = "nanoagent.usage.cost"
)

// Options configure [Middleware]. The zero value works.
type Options struct {
	TracerProvider trace.TracerProvider // nil means the global one
	MeterProvider  metric.MeterProvider // nil means the global one

	// AgentName tells agents apart in spans and metrics. By default there is none.
	AgentName string

	// Content adds instructions, messages, tool arguments, results and the text
	// of errors to spans. They can hold whatever users and tools know. In a turn
	// that has a [nanoagent.Guard], what the guard has not seen yet is left out.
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
	if o.spanKey = (destination{opts.TracerProvider, opts.MeterProvider}); !reflect.ValueOf(o.spanKey).Comparable() {
		o.spanKey = o
	}
	return nanoagent.Middleware{Turn: o.turn, Model: o.model, Tool: o.tool}
}

type observer struct {
	metrics
	tracer  trace.Tracer
	agent   string
	content bool
	spanKey any // finds the innermost *operation that reports to the same destination
}

// After a handoff both agents' middleware wraps each call. Observers with one destination report it once.
type destination struct {
	traces  trace.TracerProvider
	metrics metric.MeterProvider
}

// turnKey finds the *atomic.Pointer to the model of the turn's latest step.
type turnKey struct{ *observer }

func (o *observer) turn(next nanoagent.TurnFunc) nanoagent.TurnFunc {
	return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
		ctx, op := o.start(ctx, semconv.GenAIOperationNameInvokeAgent, o.agent, trace.SpanKindInternal, o.agentName())
		defer op.end(ctx, o.turnDuration)

		var lastModel atomic.Pointer[nanoagent.ModelInfo]
		res, err := next(context.WithValue(ctx, turnKey{o}, &lastModel), msgs)
		if info := lastModel.Load(); info != nil {
			op.span.SetAttributes(model(*info)...)
		}
		recordsAnswer := op.content // which has passed the guards
		if op.hideUnguarded(ctx); op.content && len(msgs) > 0 {
			op.span.SetAttributes(inputMessages(msgs))
		}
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
		if recordsAnswer && err == nil {
			op.span.SetAttributes(outputMessages(nanoagent.Assistant(res.Text()), nanoagent.FinishStop))
		}
		return res, err
	}
}

func (o *observer) model(next nanoagent.ChatFunc) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if outer, ok := ctx.Value(o.spanKey).(*operation); ok && outer.isModelCall {
			return next(ctx, req)
		}
		tags := append(model(req.Model), server(req.Model.BaseURL)...)
		if req.Consolidation {
			tags = append(tags, consolidationKey.Bool(true))
		} else if lastModel, ok := ctx.Value(turnKey{o}).(*atomic.Pointer[nanoagent.ModelInfo]); ok {
			lastModel.Store(new(req.Model))
		}
		ctx, op := o.start(ctx, semconv.GenAIOperationNameChat, label(req.Model.Model), trace.SpanKindClient, tags)
		op.isModelCall = true
		defer op.end(ctx, o.modelDuration)
		op.span.SetAttributes(settings(req)...)
		if op.content {
			op.span.SetAttributes(requestContent(req)...)
		}
		op.hideUnguarded(ctx)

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
		if outer, ok := ctx.Value(o.spanKey).(*operation); ok && outer.callID != "" && outer.callID == call.ID {
			outer.tag(o.agentName()...)
			return next(ctx, call)
		}
		tags := append(o.agentName(), semconv.GenAIToolName(call.Name), semconv.GenAIToolType("function"))
		ctx, op := o.start(ctx, semconv.GenAIOperationNameExecuteTool, call.Name, trace.SpanKindInternal, tags)
		op.callID = call.ID
		defer op.end(ctx, o.toolDuration)
		op.span.SetAttributes(semconv.GenAIToolCallID(label(call.ID)))
		if op.content {
			op.span.SetAttributes(semconv.GenAIToolCallArgumentsKey.String(clip(string(call.Args))))
		}

		out, err := next(ctx, call)
		if out.Final || errors.Is(err, nanoagent.ErrStopped) { // The failure of a subagent's guard is an Abort, and may quote the text.
			op.hideUnguarded(ctx)
		}
		if op.err = err; isWaiting(err) {
			op.err = nil
			op.tag(deferredKey.Bool(true))
		} else if op.content && err == nil {
			op.span.SetAttributes(semconv.GenAIToolCallResultKey.String(clip(nanoagent.Message{Parts: out.Parts}.Text())))
		}
		return out, err
	}
}

// isWaiting reports whether a tool's error only says that its result, or its subagent's, comes later.
func isWaiting(err error) bool {
	return (errors.Is(err, nanoagent.ErrDeferred) || errors.Is(err, nanoagent.ErrPaused)) && !errors.Is(err, nanoagent.ErrStopped)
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
	return context.WithValue(ctx, o.spanKey, op), op
}
