package providertest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest/internal/wire"
)

// Think shows reasoning. Use it first in [Together]. A [Server] signs it, and
// sends empty text as redacted or encrypted reasoning.
func Think(text string) Step {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if req.OnDelta != nil && text != "" {
			req.OnDelta(nanoagent.Delta{Reasoning: text})
		}
		m := nanoagent.Message{Role: nanoagent.RoleAssistant, Parts: []nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: text}}}
		return &nanoagent.Response{Message: m, Finish: nanoagent.FinishStop}, nil
	}
}

// Status fails with an HTTP status of 400 or more, and asks the client to wait
// for retryAfter unless that is 0.
func Status(code int, retryAfter time.Duration) Step {
	kind := nanoagent.ErrBadRequest
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		kind = nanoagent.ErrAuth
	case code == http.StatusPaymentRequired:
		kind = nanoagent.ErrQuota
	case code == http.StatusNotFound:
		kind = nanoagent.ErrUnknownModel
	case code == http.StatusTooManyRequests:
		kind = nanoagent.ErrRateLimit
	case code == http.StatusRequestTimeout, code >= http.StatusInternalServerError:
		kind = nanoagent.ErrUnavailable
	}
	return Fail(&nanoagent.ProviderError{Kind: kind, Status: code, RetryAfter: retryAfter})
}

// Cut plays steps as one reply that breaks off before its end. A [Server] ends
// the stream cleanly, as a proxy would, so only the missing last events show it.
func Cut(steps ...Step) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		resp, err := Together(steps...)(ctx, req)
		if err != nil {
			return nil, err
		}
		return resp, nanoagent.ErrCutStream
	}
}

// Drop closes the connection. It can follow deltas in [Together], as [Hang] can for a stall.
func Drop() Step { return Fail(io.ErrUnexpectedEOF) }

// Raw makes a [Server] send exactly this. In a [Script] it fails with [nanoagent.ErrBadReply].
func Raw(status int, contentType, body string) Step {
	return Fail(&rawReply{status, contentType, body})
}

type rawReply struct {
	status            int
	contentType, body string
}

func (*rawReply) Error() string { return "providertest: a Raw step needs a Server" }
func (*rawReply) Unwrap() error { return nanoagent.ErrBadReply }

// playFault sends what makes a client return err, and reports whether the connection should stay open.
func playFault(reply *wire.Reply, p wire.Protocol, err error) bool {
	raw, isRaw := errors.AsType[*rawReply](err)
	switch {
	case isRaw:
		reply.Raw(raw.status, raw.contentType, raw.body)
	case errors.Is(err, nanoagent.ErrBadReply):
		reply.Raw(http.StatusOK, "text/html", "<!DOCTYPE html><html><title>Sign in</title></html>")
	case errors.Is(err, nanoagent.ErrCutStream):
		reply.Cut()
	case errors.Is(err, io.ErrUnexpectedEOF):
		return false
	case errors.Is(err, nanoagent.ErrRefused):
		reply.End(nanoagent.Response{Finish: nanoagent.FinishContentFilter})
	case errors.Is(err, nanoagent.ErrBadCall) && (p == wire.Anthropic || p == wire.Gemini):
		reply.End(nanoagent.Response{Finish: nanoagent.FinishToolCalls})
	default:
		reply.Fail(wire.Translate(p, err))
	}
	return true
}
