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

// Fail returns err, such as [nanoagent.ErrRateLimit] or a [nanoagent.ProviderError].
func Fail(err error) Step {
	if err == nil {
		err = errors.New("providertest: scripted failure")
	}
	return func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) { return nil, err }
}

// Hang waits until the request is cancelled.
func Hang() Step {
	return func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		<-ctx.Done()
		return nil, ctx.Err()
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
