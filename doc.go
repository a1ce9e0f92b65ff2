// Package nanoagent runs a language model in a loop with your Go functions as its tools.
//
// Make a tool from a function over a struct with [NewTool], put it in a
// [Registry], and call [Agent.Run] or range over [Agent.Stream]. For a
// conversation that outlives the process, set [Agent.Store] and use
// [Agent.Session]. Package provider connects to the vendors, and package
// providertest stands in for them in tests.
//
// # Promises
//
//  1. A nil error means a whole answer. A cut stream, an empty or refused
//     reply, an answer stopped by the token limit, a spent budget and a pause
//     each return their own error, beside the [Result] so far.
//  2. History can always be sent again. After any error, cancel or crash, every
//     call has one result, ids are unique, arguments are JSON objects, nothing
//     is blank, and no vendor error is stored as a message.
//  3. A tool runs only if the model was offered it, and only on arguments that the
//     model finished and the schema accepts.
//  4. Recorded work is never repeated, and uncertain work is never silently
//     repeated. That is not exactly-once: a crash can fall between an effect
//     and its record.
//  5. Each request extends the one before it, across steps and turns, until a
//     consolidation, a clearing of old results, a forgotten fact, a change by the
//     host or a prompt that the vendor will not take, so vendors' prompt caches hit.
//  6. There is one loop. Runs, streams, sessions and subagents all drive it.
//  7. The package is a good guest: no global state, no output, no goroutine left
//     after a call returns, no panic from a tool or from input, and no key in an
//     error or log.
package nanoagent
