package recall_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

func Example() {
	ctx := context.Background()
	model := pt.New(nil, pt.Call("search_history", `{"query":"What colour did I paint the shed?"}`), pt.Reply("Green."))

	memory := new(memstore.Memory) // or that of filestore or pgstore
	agent := &nanoagent.Agent{
		Provider: model,
		Store:    new(memstore.Sessions),
		Memory:   memory,
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
	}
	earlier := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	if err := earlier.Append(ctx, []nanoagent.Message{nanoagent.User("I painted the shed green.")}); err != nil {
		log.Fatal(err)
	}
	chat := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-2"})
	res, err := chat.Run(ctx, []nanoagent.Message{nanoagent.User("What colour did I paint the shed?")})
	if err != nil {
		log.Fatal(err)
	}
	_, found, _ := strings.Cut(res.Messages[1].Text(), "] ") // after the date
	fmt.Print(found)
	// Output: user: I painted the shed green.
}

type byMeaning struct {
	similarity func(ctx context.Context, query string, texts []string) ([]float64, error)
}

// Rank returns the indexes of texts, the best first.
func (r byMeaning) Rank(ctx context.Context, query string, texts []string) ([]int, error) {
	scores, err := r.similarity(ctx, query, texts)
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return order, err
}

func ExampleRanker() {
	memory := new(memstore.Memory)
	similarity := func(_ context.Context, _ string, texts []string) (scores []float64, _ error) {
		for _, text := range texts { // a real one would compare embeddings
			scores = append(scores, float64(strings.Count(text, "Prius")))
		}
		return scores, nil
	}
	tools := recall.ToolsWith(memory, recall.Options{Ranker: byMeaning{similarity}, Candidates: 1000})
	agent := &nanoagent.Agent{
		Provider: pt.New(nil, pt.Call("remember", `{"fact":"Drives a Prius"}`), pt.Call("search_history", `{"query":"car"}`), pt.Reply("A Prius.")),
		Store:    new(memstore.Sessions),
		Memory:   memory,
		Tools:    nanoagent.NewRegistry(tools...),
	}
	res, err := agent.Session(nanoagent.Key{Owner: "user-42"}).Run(context.Background(), []nanoagent.Message{nanoagent.User("Go.")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(res.Messages[3].Text())
	// Output: [fact] - Drives a Prius
}
