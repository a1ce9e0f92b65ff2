package nanobot_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/nanobot"
)

func ExampleImport() {
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)

	report, err := nanobot.Import(context.Background(), "testdata/home", nanobot.Options{
		Config: config.Options{Home: home},
		Owners: []string{"telegram:41"},
	})
	fmt.Printf("%q %v\n", report.Sessions, err)
	// Output: [{"" "cli:direct"} {"" "telegram:41"} {"discord:900" "discord:900"}] <nil>
}
