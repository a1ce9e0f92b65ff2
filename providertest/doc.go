// Package providertest stands in for a model vendor, so that agents can be
// tested without a network or a key.
//
// [New] returns a provider that follows a script:
//
//	model := providertest.New(t,
//		providertest.Call("weather", `{"city":"Oslo"}`),
//		providertest.Reply("It is 4°C."))
//
// [NewServer] plays the same steps over HTTP, in the protocols of OpenAI,
// Anthropic and Google. [NewRecorder] saves real traffic and replays it.
// [Conformance] checks a provider of your own.
package providertest
