package telemetry_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/telemetry"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // a service would export them
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	model := providertest.New(nil, providertest.Call("clock", `{}`), providertest.Reply("It is noon."))
	clock := nanoagent.NewTool("clock", "Tells the time.", func(context.Context, struct{}) (string, error) { return "12:00", nil })

	agent := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(clock),
		Middleware: []nanoagent.Middleware{
			telemetry.Middleware(telemetry.Options{TracerProvider: tracing, AgentName: "support"}),
		},
	}

	if _, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("What time is it?")}); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// invoke_agent support
	// chat script
	// execute_tool clock
	// chat script
}
