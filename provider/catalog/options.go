package catalog

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Options configure a provider. The zero value takes everything from the
// vendor's row and its environment variables.
type Options struct {
	// If APIKey or BaseURL is empty, it comes from the vendor's row and its environment
	// variables. A key from the environment goes only to the address that the environment
	// names or, if it names none, to the vendor's own host or loopback.
	APIKey, BaseURL string

	// Protocol, if empty, comes from the vendor's row. If that names none either, the provider
	// moves between Chat and Responses when the server says that it takes only the other.
	Protocol Protocol

	// HTTPClient, if nil, is a client whose large pool of connections all providers
	// share, and that honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	// Whichever client is used, a redirect to another host is not followed.
	HTTPClient *http.Client

	// Spec is a row of your own. It is used in place of the table, and the
	// model's name need not start with the row's.
	Spec *Spec

	// Token gives a bearer token for each request, in place of a key. It should
	// keep a token until that expires, and be safe for concurrent use.
	Token func(context.Context) (string, error)

	// Headers and Query are added to each request. Headers replace ours of the same name.
	Headers http.Header
	Query   url.Values

	// Body is merged into each request as a JSON merge patch: objects are merged,
	// other values replace ours, and null removes a field. The model, the
	// instructions, the history, the tools and "stream" cannot be set here.
	Body map[string]json.RawMessage

	// Getenv reads the environment; nil means os.Getenv. For a tenant who must
	// bring a key and never use yours, give one that returns "".
	Getenv func(name string) string

	// IdleTimeout is the longest that a streamed reply may be silent; 0 means 5 minutes.
	// ReplyTimeout is the longest that any reply, streamed or not, may go without new
	// content. Keep-alives end a silence, but they are not content. 0 means 20 minutes,
	// or for a stream IdleTimeout if that is longer. Time spent in your own code
	// counts toward neither, and a negative value means no limit.
	IdleTimeout, ReplyTimeout time.Duration

	// MaxReplyBytes bounds a reply's body, or else each event of its stream and
	// the content that they add up to; 0 means 32 MiB. Keep-alives do not count,
	// but a flood of them, over 64 MiB in a row, ends the stream.
	MaxReplyBytes int
}
