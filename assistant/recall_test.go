package assistant_test

import (
	"testing"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

var (
	ownersPhone = bus.Chat{Address: bus.Address{Channel: "telegram", Chat: "41"}}
	group       = bus.Chat{Owner: "telegram:-100", Address: bus.Address{Channel: "telegram", Chat: "-100"}}
)

func TestSearchOnFilesStaysWithItsOwner(t *testing.T) {
	h := hometest.New(t)
	r := start(t, h)
	r.say(ownersPhone, "I parked the bicycle behind the bakery")
	r.say(guest, "My bicycle is at the harbour")
	r.say(group, "The club's bicycles are in the shed")

	r = start(t, h)
	const search = `call search_history {"query": "Where did I leave my bicycles?"}`
	holds(t, r.say(owner, search), "user: I parked the bicycle behind the bakery", "!harbour", "!shed", "!could not be read")
	holds(t, r.say(guest, search), "harbour", "!bakery", "!shed")
	holds(t, r.say(group, search), "shed", "!bakery", "!harbour")
}

func TestForgettingOnFiles(t *testing.T) {
	r := start(t, hometest.New(t))
	const fact = `{"fact": "The door code is 4711"}`
	r.say(owner, "call remember "+fact)
	r.say(group, "call remember "+fact)
	holds(t, r.Read(".nanoagent/workspace/memory/MEMORY.md"), "4711")

	holds(t, r.say(owner, "call forget "+fact), "Forgotten.")
	holds(t, r.Read(".nanoagent/workspace/memory/MEMORY.md"), "!4711")
	holds(t, r.Read(".nanoagent/workspace/memory/HISTORY.md"), "!4711")
	const search = `call search_history {"query": "door code"}`
	holds(t, r.say(ownersPhone, search), "!4711")
	holds(t, r.say(group, search), "4711")
}
