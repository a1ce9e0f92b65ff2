package telegram_test

import (
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent/assistant/channel/telegram"
	"github.com/nanoagent/nanoagent/assistant/gateway"
)

func Example() {
	channel, err := telegram.New(telegram.Options{Token: "123456:ABC-DEF"})
	if err != nil {
		log.Fatal(err)
	}
	route := gateway.Route{Channel: channel, AllowFrom: []string{"41"}}
	fmt.Println(route.Channel.Info().Name) // give the route to gateway.New
	// Output: telegram
}
