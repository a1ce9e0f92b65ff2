// Package httpapi serves an agent over HTTP: sessions with server-sent events,
// approvals and questions, and an OpenAI-compatible /v1/chat/completions.
//
// A turn outlives the request that sent it. It runs in this process, or on any
// replica if [Options.Runner] is a cluster. Clients get [service.Event] values as
// JSON, without the host's own waits and Meta.
// openapi.yaml describes the routes, and the handler serves it at /openapi.yaml.
package httpapi

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// Options configure a [Handler]. Owner is required, and so is exactly one of
// Agent, AgentFor and Runner.
type Options struct {
	// Owner authenticates a request, which then reaches only that owner's
	// sessions and memory. An error gives 401, and its text is not sent.
	Owner func(*http.Request) (string, error)

	// AllowEmptyOwner lets Owner return "", as a service with one user may.
	// By default that gives 401, since it is what a missing header looks like.
	AllowEmptyOwner bool

	// Agent serves every owner, in this process. It needs a Store.
	Agent *nanoagent.Agent

	// AgentFor is Agent by owner. It is called for every request and turn, so it should be cheap.
	// Keep each owner's Budget between calls. Its error is the server's own: refuse a stranger in Owner.
	AgentFor func(ctx context.Context, owner string) (*nanoagent.Agent, error)

	// Runner runs the turns elsewhere: see package cluster. The host stops it.
	Runner service.Runner

	// MessageMeta returns the [nanoagent.Message.Meta] of the message in a request, on every route that
	// takes one. Tools read it with [nanoagent.MetaFrom], on any replica and after a restart. A message
	// steers only a turn with the same Meta, so leave out what varies by request. An error gives 500.
	MessageMeta func(*http.Request) (map[string]string, error)

	// ReadableMeta lists the keys of a session's or a message's Meta that clients are shown.
	// WritableMeta lists the keys of a session's Meta, such as "title", that they may also set.
	// By default all Meta is the host's alone.
	ReadableMeta, WritableMeta []string

	// MayDecide is asked about each decision that a client sends, on every route, with the wait that
	// it would settle. An error gives 403 and applies none of the request's decisions; its text is not sent.
	//
	// Nil lets the owner approve, decline and answer, but not edit a call's arguments, since
	// that runs a tool on values which no model chose. If it is set, look at the decision's Args.
	MayDecide func(r *http.Request, key nanoagent.Key, p nanoagent.Pending, d nanoagent.Decision) error

	// AllowSteering lets a message have "steer", which otherwise gives 403. Such a message may join a running turn
	// without passing the agent's Turn middleware, so first move any check of input from there to a [nanoagent.Guard].
	AllowSteering bool

	// AllowRewindAndFork turns on those two routes, which otherwise give 403. A rewind takes messages
	// out of the transcript. A fork copies a session, with all its Meta, to an id that is not in the URL.
	AllowRewindAndFork bool

	Model        string // the agent's name in /v1/models; "" means "nanoagent"
	MaxBodyBytes int64  // of a request; 0 means 10 MiB
	MaxRequests  int    // of one owner at once, open streams included; 0 means 1,000

	// ClientTimeout is how long a client may take to send its body, or to take
	// one write, before it is dropped, whether or not it is authenticated. 0 means 30 seconds.
	ClientTimeout time.Duration

	// TrustedOrigins, such as "https://app.example.com", may post from a browser
	// beside the handler's own origin. CORS headers are left to the host.
	TrustedOrigins []string

	Logger *slog.Logger // gets the errors that clients are not shown; nil means Agent.Logger, or none
}

// A Handler serves the API at the root. To mount it elsewhere, use [http.StripPrefix].
type Handler struct {
	opts    Options
	runner  service.Runner
	local   *engine.Local // nil if the runner is the host's
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	created time.Time

	streams, chats         context.Context // end to hang up on each kind of long request
	endStreams, abortChats context.CancelFunc
	requests               sync.WaitGroup

	mu     sync.Mutex
	closed bool
	open   map[string]map[*visit]bool // by owner

	arriving      map[*visit][]ownerTest // those not yet authenticated, and the owners erased since they came
	leaveErasures func()
}

//go:embed openapi.yaml
var openAPI []byte

// A request is an HTTP request whose owner is known and whose body has arrived.
type request struct {
	*http.Request
	owner string
	body  []byte
}

type route struct {
	method, path string
	serve        func(*Handler, *reply, request) error
}

var routes = []route{
	{"GET", "/v1/sessions", (*Handler).listSessions},
	{"GET", "/v1/sessions/{id}", inSession((*Handler).readSession)},
	{"DELETE", "/v1/sessions/{id}", inSession((*Handler).deleteSession)},
	{"POST", "/v1/sessions/{id}/messages", inSession((*Handler).send)},
	{"GET", "/v1/sessions/{id}/events", inSession((*Handler).follow)},
	{"POST", "/v1/sessions/{id}/decisions", inSession((*Handler).decide)},
	{"POST", "/v1/sessions/{id}/resume", inSession((*Handler).resume)},
	{"POST", "/v1/sessions/{id}/cancel", inSession((*Handler).cancel)},
	{"POST", "/v1/sessions/{id}/reset", inSession((*Handler).reset)},
	{"POST", "/v1/sessions/{id}/rewind", inSession((*Handler).rewind)},
	{"POST", "/v1/sessions/{id}/fork", inSession((*Handler).fork)},
	{"POST", "/v1/sessions/{id}/meta", inSession((*Handler).setMeta)},
	{"POST", "/v1/chat/completions", (*Handler).chat},
	{"GET", "/v1/models", (*Handler).listModels},
	{"GET", "/v1/models/{model...}", (*Handler).readModel},
	{"GET", "/openapi.yaml", (*Handler).describe},
}

// New returns a handler. Call [Handler.Shutdown] or [Handler.Close] when done with it.
func New(opts Options) (*Handler, error) {
	switch {
	case opts.Owner == nil:
		return nil, errors.New("httpapi: Options.Owner is required: it says whose request this is")
	case opts.Runner != nil && (opts.Agent != nil || opts.AgentFor != nil):
		return nil, errors.New("httpapi: Options.Runner brings its own agent: leave Agent and AgentFor unset")
	case opts.MaxBodyBytes < 0 || opts.MaxRequests < 0 || opts.ClientTimeout < 0:
		return nil, errors.New("httpapi: a limit is negative")
	}
	h := &Handler{opts: opts.withDefaults(), runner: opts.Runner, origins: http.NewCrossOriginProtection(),
		created: time.Now(), open: map[string]map[*visit]bool{}, arriving: map[*visit][]ownerTest{}}
	for _, origin := range opts.TrustedOrigins {
		if err := h.origins.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("httpapi: %w", err)
		}
	}
	if h.runner == nil {
		agents, err := engine.Agents(opts.Agent, opts.AgentFor)
		if err != nil {
			return nil, fmt.Errorf("httpapi: %w", err)
		}
		h.local = engine.NewLocal(agents, h.opts.Logger)
		h.runner = h.local
	}
	h.streams, h.endStreams = context.WithCancel(context.Background())
	h.chats, h.abortChats = context.WithCancel(context.Background())
	h.leaveErasures = h.runner.OnErase(h.endVisits)
	h.mount()
	return h, nil
}

func (o Options) withDefaults() Options {
	o.Model = cmp.Or(o.Model, "nanoagent")
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 10<<20)
	o.MaxRequests = cmp.Or(o.MaxRequests, 1000)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, 30*time.Second)
	if o.Logger == nil && o.Agent != nil {
		o.Logger = o.Agent.Logger
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// mount also answers for unknown paths and methods, so that every error is JSON.
func (h *Handler) mount() {
	h.mux = http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range routes {
		h.mux.Handle(r.method+" "+r.path, h.endpoint(r.serve))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		allow := strings.Join(allowed, ", ")
		h.mux.Handle(path, h.endpoint(func(_ *Handler, w *reply, _ request) error {
			w.Header().Set("Allow", allow)
			return &apiError{http.StatusMethodNotAllowed, "method_not_allowed", "use " + allow}
		}))
	}
	h.mux.Handle("/", h.endpoint(func(*Handler, *reply, request) error { return notFound("route") }))
}

// Runner returns what runs the handler's turns: [Options.Runner], or else its own. Give the result
// of a webhook to its Resume. It is the host's view, which shows and settles every wait.
func (h *Handler) Runner() service.Runner { return h.runner }

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.startBodyTimeout(w, r)
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) endpoint(serve func(*Handler, *reply, request) error) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		w := newReply(rw, h.opts.ClientTimeout)
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		r = r.WithContext(ctx)
		v := &visit{cancel, make(chan struct{})}
		var body []byte
		owner, err := h.admit(w, r, v)
		if err == nil {
			defer h.release(owner, v)
			body, err = h.readBody(w, r)
		}
		if err == nil {
			err = serve(h, w, request{r, owner, body})
		} else {
			closeAfterReply(w, r)
		}
		if err != nil && !errors.Is(err, errClientGone) {
			w.fail(h.explain(r, errors.Join(err, context.Cause(ctx))))
		}
		w.allowTime() // for what the server still has to send
	}
}

func (h *Handler) describe(w *reply, _ request) error {
	w.Header().Set("Content-Type", "application/yaml")
	return w.write(openAPI)
}
