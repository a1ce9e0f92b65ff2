package channeltest_test

import (
	"fmt"

	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
)

// A fake's handler asks the screen for a fault, and then shows what it was sent.
func ExampleScreen() {
	var screen channeltest.Screen
	if screen.Fault() == channeltest.None {
		id := screen.Show(channeltest.Post{Chat: channeltest.User, Text: "Hel"})
		screen.Edit(id, "Hello")
	}
	fmt.Println(screen.Posts()[0].Text)
	// Output: Hello
}
