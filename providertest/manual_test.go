package providertest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

// docs/testing.md shows these tests.

type Place struct {
	City string `json:"city"`
}

var weather = nanoagent.NewTool("weather", "Gives a city's weather.",
	func(_ context.Context, in Place) (string, error) { return "4°C in " + in.City, nil })

func TestWeather(t *testing.T) {
	model := providertest.New(t, providertest.Call("weather", Place{"Oslo"}), providertest.Reply("Cold."))
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(weather)}

	res, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Weather?")})
	if err != nil || res.Text() != "Cold." {
		t.Fatal(res.Text(), err)
	}
	model.Expect("user: Weather?", `assistant: weather({"city":"Oslo"})`, "tool: 4°C in Oslo")
}

func ExampleNewServer() {
	server := providertest.NewServer(nil, // in a test, t
		providertest.Status(429, time.Millisecond),
		providertest.Cut(providertest.Reply("It is")),
		providertest.Reply("It is cold."))
	defer server.Close()
	model, err := provider.New("anthropic/claude-sonnet-4-5", provider.Options{BaseURL: server.URL, APIKey: "test"})
	if err != nil {
		log.Fatal(err)
	}

	agent := &nanoagent.Agent{Provider: model, Limits: nanoagent.Limits{RetryDelay: time.Millisecond}}
	res, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Weather?")})
	fmt.Println(res.Text(), err, len(server.Requests()))
	// Output: It is cold. <nil> 3
}

func TestRecordedWeather(t *testing.T) {
	record := os.Getenv("RECORD") != ""
	recorder := providertest.NewRecorder(t, "testdata/weather.json", providertest.RecorderOptions{Record: record})
	opts := provider.Options{HTTPClient: recorder.Client()}
	if !record {
		opts.APIKey, opts.BaseURL = "unused", "http://localhost/v1"
	}
	model, err := provider.New("llamacpp/tiny", opts)
	if err != nil {
		t.Fatal(err)
	}

	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(weather), Settings: nanoagent.Settings{Temperature: new(0.0)}}
	var calls int
	for e, err := range agent.Stream(t.Context(), []nanoagent.Message{nanoagent.User("What is the weather in Oslo?")}) {
		if err != nil {
			t.Fatal(err)
		}
		if e.Kind == nanoagent.EventToolEnd {
			calls++
		}
	}
	if calls == 0 {
		t.Error("the model did not look up the weather")
	}
}

func TestMyProvider(t *testing.T) {
	providertest.Conformance(t, func(t *testing.T, vendor providertest.Step) nanoagent.LLMProvider {
		server := providertest.NewServerFunc(t, vendor)
		model, err := provider.New("custom/my-model", provider.Options{BaseURL: server.URL}) // yours goes here
		if err != nil {
			t.Fatal(err)
		}
		return model
	})
}
