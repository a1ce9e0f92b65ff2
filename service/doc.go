// Package service has what the packages for a production host share. Begin with one of them:
//
//   - httpapi serves an agent's sessions over HTTP. On one machine it is all you need.
//   - cluster runs the turns on many replicas that share PostgreSQL, for httpapi or for your own code.
//   - telemetry reports any agent to OpenTelemetry, with or without the other two.
//
// A [nanoagent.Session] runs a turn while its caller waits. A [Runner] takes the
// turn, runs it on that same Session in the background, and tells any number of
// followers of it in [Event] values. httpapi has a Runner inside it, and a cluster
// is one that can take its place.
//
// Unlike the root package's types of the same names, these hold nothing of a
// vendor's error, the instructions or the memory. They are for the host all the same:
// before it shows them to the session's owner, it must take out the Meta and the
// waits of the kind [nanoagent.PendingHost], as httpapi does.
package service
