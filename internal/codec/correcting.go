package codec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// maxCorrections bounds the requests of one call to a server that contradicts itself.
const maxCorrections = 8

// A correcting provider answers a refusal of a request's form by sending the request in another.
// The table cannot foresee every such refusal, since an Azure deployment or a proxy's alias hides
// the model. Only rules under which the vendor accepted a request are kept for later calls, so an
// outage or a misread error changes nothing.
type correcting struct {
	initial  *Provider                // by the table's rules
	accepted atomic.Pointer[Provider] // nil until a request has been accepted

	build func(Model) Format
	body  map[string]json.RawMessage // Options.Body
}

// New returns a provider of the format that build makes. The other arguments are [transport.Resolve]'s.
func New(build func(Model) Format, model string, opts catalog.Options, usual string, speaks ...catalog.Protocol) (nanoagent.LLMProvider, error) {
	p, err := newProvider(build, model, opts, usual, speaks...)
	if err != nil {
		return nil, err
	}
	return &correcting{initial: p, build: build, body: maps.Clone(opts.Body)}, nil
}

// Describe says where requests go.
func (c *correcting) Describe() nanoagent.ModelInfo { return c.initial.Describe() }

// Format keeps the key out of what fmt and log/slog print.
func (c *correcting) Format(f fmt.State, verb rune) { c.initial.Format(f, verb) }

// Chat makes at most one request that the model answers.
func (c *correcting) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	accepted := c.accepted.Load()
	p, search := accepted, protocolSearch{allowed: c.initial.client.MayChangeProtocol}
	if accepted == nil {
		p = c.initial
	} else if accepted.rules.Protocol == catalog.Responses {
		search.allowed = false // the server has it, so a 404 means something else
	}
	for corrections := 0; ; corrections++ {
		resp, err := p.Chat(ctx, req)
		if err == nil && p != accepted {
			c.accepted.CompareAndSwap(accepted, p) // if another call was first, its rules work too
		}
		if resp != nil || corrections == maxCorrections {
			return resp, err
		}
		refused, ok := readRefusal(err)
		if !ok {
			return nil, err
		}
		rules := p.rules
		if search.concerns(rules.Protocol, refused) {
			if err := search.advance(&rules, req, refused); err != nil {
				return nil, err
			}
		} else if !refused.correct(&rules, req) {
			return nil, err
		}
		if p, err = c.providerFor(rules); err != nil {
			return nil, err
		}
	}
}

// providerFor returns a provider with the same address, key and options, and other rules.
func (c *correcting) providerFor(rules Model) (*Provider, error) {
	e := *c.initial.client.Endpoint
	e.Protocol, e.Quirks, rules.mark = rules.Protocol, rules.Quirk, mark(rules.Protocol)
	client, err := transport.NewClient(&e)
	if err != nil {
		return nil, err
	}
	patch, err := newPatch(&e, c.body)
	if err != nil {
		return nil, err
	}
	return &Provider{client: client, format: c.build(rules), model: rules.id, rules: rules, patch: patch, window: c.initial.window}, nil
}

// A protocolSearch is what one call has found out about OpenAI's two protocols on a server.
type protocolSearch struct {
	allowed     bool     // the protocol may change
	chatRefusal *refusal // Chat said that the request needs Responses
	noResponses bool     // the server does not have Responses
}

// concerns reports whether a refusal is about the protocol, and not about a setting.
func (s *protocolSearch) concerns(protocol catalog.Protocol, r *refusal) bool {
	return protocol == catalog.Chat && r.asksForResponses() || protocol == catalog.Responses && s.allowed && r.lacksResponses()
}

// advance changes the rules to the next way to try, or returns the error that ends the call.
func (s *protocolSearch) advance(rules *Model, req *nanoagent.Request, r *refusal) error {
	if rules.Protocol == catalog.Responses {
		rules.Protocol, s.noResponses = catalog.Chat, true
	} else {
		s.chatRefusal = r
	}
	switch {
	case s.chatRefusal == nil:
		return nil
	case !s.allowed:
		s.chatRefusal.Hint = `the protocol "chat" was chosen, and this request needs the protocol "responses"`
		return s.chatRefusal.ProviderError
	case !s.noResponses:
		rules.Protocol = catalog.Responses
		return nil
	}
	// Chat is all there is. Some models take tools over it if they are not asked to think.
	before := rules.fitEffort(req)
	if rules.Quirk |= catalog.NoEffortWithTools; s.chatRefusal.mentions("effort") && rules.fitEffort(req) != before {
		return nil
	}
	s.chatRefusal.Hint = "this server has no /responses either: enable that on the proxy, or use another model"
	return s.chatRefusal.ProviderError
}
