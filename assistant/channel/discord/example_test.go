package discord_test

import (
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent/assistant/channel/discord"
	"github.com/nanoagent/nanoagent/assistant/gateway"
)

func Example() {
	channel, err := discord.New(discord.Options{Token: "the-bot-token"})
	if err != nil {
		log.Fatal(err)
	}
	route := gateway.Route{Channel: channel, AllowFrom: []string{"80351110224678912"}}
	fmt.Println(route.Channel.Info().Name) // give the route to gateway.New
	// Output: discord
}
