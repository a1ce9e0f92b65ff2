package wechat_test

import (
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent/assistant/channel/wechat"
	"github.com/nanoagent/nanoagent/assistant/gateway"
)

func Example() {
	channel, err := wechat.New(wechat.Options{Token: "the-bot-token"})
	if err != nil {
		log.Fatal(err)
	}
	route := gateway.Route{Channel: channel, AllowFrom: []string{"abc@im.wechat"}}
	fmt.Println(route.Channel.Info().Name) // give the route to gateway.New
	// Output: wechat
}
