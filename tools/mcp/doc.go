// Package mcp gives an agent the tools of Model Context Protocol servers, and
// serves a [nanoagent.Registry] as such a server.
//
// [Connect] starts or dials the servers of a [Config] and keeps them connected.
// [Client.Attach] keeps any number of registries filled with their tools, which
// are named mcp_<server>_<tool>. A server that is dead, slow or has a bad schema
// costs only its own tools, and a call whose outcome is unknown is never repeated.
//
// [Serve] and [Handler] are the reverse, over stdio and streamable HTTP.
package mcp
