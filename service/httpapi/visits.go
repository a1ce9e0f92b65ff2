package httpapi

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
)

// A visit is a request in progress.
type visit struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// An ownerTest reports whether an owner is the one that is erased.
type ownerTest = func(owner string) bool

func (h *Handler) admit(w *reply, r *http.Request, v *visit) (owner string, err error) {
	if h.origins.Check(r) != nil {
		return "", &apiError{http.StatusForbidden, "cross_origin", "a browser may not post here from another site"}
	}
	defer h.arrive(v)()
	if owner, err = h.opts.Owner(r); err != nil || owner == "" && !h.opts.AllowEmptyOwner {
		h.opts.Logger.DebugContext(r.Context(), "request not authenticated", "error", err)
		return "", unauthorized(w)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed:
		return "", service.ErrClosed
	case slices.ContainsFunc(h.arriving[v], func(erased ownerTest) bool { return erased(owner) }):
		return "", unauthorized(w)
	case len(h.open[owner]) >= h.opts.MaxRequests:
		return "", &apiError{http.StatusTooManyRequests, "too_many_requests", "too many of your requests are open at once"}
	case h.open[owner] == nil:
		h.open[owner] = map[*visit]bool{}
	}
	h.open[owner][v] = true
	h.requests.Add(1)
	return owner, nil
}

// arrive lets Erase reach a visit whose owner is not known yet.
func (h *Handler) arrive(v *visit) (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.arriving[v] = nil
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.arriving, v)
	}
}

func unauthorized(w *reply) error {
	w.Header().Set("WWW-Authenticate", "Bearer")
	return &apiError{http.StatusUnauthorized, "unauthorized", "the request's credentials are missing or wrong"}
}

func (h *Handler) release(owner string, v *visit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.open[owner], v); len(h.open[owner]) == 0 {
		delete(h.open, owner)
	}
	close(v.done)
	h.requests.Done()
}

// Erase is [service.Runner.Erase], which first ends the owner's requests to the handlers of all replicas.
// Have [Options.Owner] refuse the owner first, while [Options.AgentFor] still knows it.
func (h *Handler) Erase(ctx context.Context, owner string) error { return h.runner.Erase(ctx, owner) }

// endVisits is the handler's [service.EraseHook]. A request could still queue a turn, or write to memory.
func (h *Handler) endVisits(ctx context.Context, erased ownerTest) error {
	visits := map[*visit]bool{}
	h.mu.Lock()
	for owner, open := range h.open {
		if erased(owner) {
			maps.Copy(visits, open)
		}
	}
	for v, earlier := range h.arriving {
		h.arriving[v] = append(earlier, erased)
	}
	h.mu.Unlock()
	for v := range visits {
		v.cancel(nanoagent.ErrStopped)
	}
	for v := range visits {
		select {
		case <-v.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Shutdown answers new requests with 503, waits for the turns that run in this
// process, and ends the event streams. If ctx ends first it cancels those turns,
// waits for them to return, and returns ctx's error. No goroutine is left.
// A stalled client can delay it by up to [Options.ClientTimeout].
//
// Call it before [http.Server.Shutdown], which would wait for the streams.
func (h *Handler) Shutdown(ctx context.Context) (err error) {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	stop := context.AfterFunc(ctx, h.abortChats)
	if h.local != nil {
		err = h.local.Shutdown(ctx)
	}
	h.endStreams()
	h.requests.Wait()
	h.leaveErasures()
	if !stop() {
		return ctx.Err()
	}
	return err
}

// Close is [Handler.Shutdown] without the wait: running turns are cancelled, and go on after a restart.
func (h *Handler) Close() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.Shutdown(ctx) // the error is only that ctx has ended
	return nil
}

// until returns a context that ends with the request or with end.
func (r request) until(end context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(r.Context())
	stop := context.AfterFunc(end, func() { cancel(service.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}
