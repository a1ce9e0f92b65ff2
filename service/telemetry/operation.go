package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

type metrics struct {
	turnDuration, modelDuration, toolDuration, firstChunk metric.Float64Histogram
	tokens                                                metric.Int64Histogram
}

// newMetrics leaves errors to OpenTelemetry's handler: the instruments are usable even then.
func newMetrics(meter metric.Meter) metrics {
	var errs error
	seconds := func(name, description string, buckets int) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), boundaries(0.01, 2, buckets))
		errs = errors.Join(errs, err)
		return h
	}
	tokens, err := meter.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"),
		metric.WithDescription("Tokens of one model call."), boundaries(1, 4, 14))
	m := metrics{
		tokens:        tokens,
		modelDuration: seconds("gen_ai.client.operation.duration", "Time of one model call.", 14),
		firstChunk:    seconds("gen_ai.client.operation.time_to_first_chunk", "Time to a streamed reply's first delta.", 14),
		toolDuration:  seconds("gen_ai.execute_tool.duration", "Time of one tool call.", 14),
		turnDuration:  seconds("gen_ai.invoke_agent.duration", "Time of one turn.", 18),
	}
	if errs = errors.Join(errs, err); errs != nil {
		otel.Handle(errs)
	}
	return m
}

func boundaries(first, factor float64, n int) metric.HistogramOption {
	bounds := []float64{first}
	for i := range n - 1 {
		bounds = append(bounds, bounds[i]*factor)
	}
	return metric.WithExplicitBucketBoundaries(bounds...)
}

// errPanic is an operation's outcome until the wrapped function returns.
var errPanic = errors.New("panic")

// An operation is one span and its duration.
type operation struct {
	span    trace.Span
	tags    []attribute.KeyValue // on the span and its metrics, so few in kind
	began   time.Time
	content bool
	err     error

	isModelCall bool
	callID      string // of a tool call
}

// hideUnguarded records no more content if the turn has guards, since middleware gets
// text before they do. That includes the text of an error, which can quote it.
func (op *operation) hideUnguarded(ctx context.Context) {
	op.content = op.content && !nanoagent.Guarded(ctx)
}

func (op *operation) tag(tags ...attribute.KeyValue) {
	op.span.SetAttributes(tags...)
	op.tags = append(op.tags, tags...)
}

// end is deferred in place of span.End, which would record a panic's value.
func (op *operation) end(ctx context.Context, duration metric.Float64Histogram) {
	if op.err != nil {
		// An error's text can quote a prompt, an argument or a result.
		description := errorType(op.err)
		op.tag(semconv.ErrorTypeKey.String(description))
		if op.content {
			description = clip(fmt.Sprint(op.err))
		}
		op.span.SetStatus(codes.Error, description)
		if e, ok := errors.AsType[*nanoagent.ProviderError](op.err); ok && e.Status != 0 {
			op.span.SetAttributes(semconv.HTTPResponseStatusCode(e.Status))
		}
	}
	duration.Record(ctx, time.Since(op.began).Seconds(), metric.WithAttributes(op.tags...))
	op.span.End()
}

// errorType returns one of a fixed set of names.
func errorType(err error) string {
	if errors.Is(err, errPanic) {
		return "panic"
	}
	return cmp.Or(errcode.Of(err), semconv.ErrorTypeOther.Value.AsString())
}
