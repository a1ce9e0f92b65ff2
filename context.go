package nanoagent

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/nanoagent/nanoagent/internal/text"
)

// The keys of what a run puts in its context.
type (
	sessionKey    struct{} // the Key
	storeKey      struct{} // the session's SessionStore
	turnKey       struct{} // the *turnInfo
	invocationKey struct{} // the *invocation of the running call
	insideToolKey struct{} // the same, once the tool rather than its middleware has the context
	tapKey        struct{} // the *tap of the running model call
)

// A turnInfo is what a turn's tools, middleware and subagents may read from any goroutine.
type turnInfo struct {
	outer *turnInfo // of the turn whose tool started this one

	guarded atomic.Bool // see Guarded

	mu      sync.Mutex
	meta    map[string]string
	key     Key
	journal *journal // while the turn holds the session that key names
}

func (t *turnInfo) setMeta(meta map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.meta = validMeta(meta)
}

func (t *turnInfo) getMeta() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.meta
}

func (t *turnInfo) setJournal(key Key, j *journal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.key, t.journal = key, j
}

// heldJournal returns the journal of the session key if ctx belongs to a turn that holds it, or else nil.
func heldJournal(ctx context.Context, key Key) *journal {
	for t, _ := ctx.Value(turnKey{}).(*turnInfo); t != nil; t = t.outer {
		t.mu.Lock()
		held, j := t.key, t.journal
		t.mu.Unlock()
		if j != nil && held == key {
			return j
		}
	}
	return nil
}

// validMeta returns a copy of meta as a store would give it back.
func validMeta(meta map[string]string) map[string]string {
	if len(meta) == 0 {
		return nil
	}
	valid := make(map[string]string, len(meta))
	for name, value := range meta {
		valid[text.Valid(name)] = text.Valid(value)
	}
	return valid
}

// KeyFrom returns the key of the session that ctx belongs to. Tools and
// middleware should take the user's identity from here, never from arguments.
func KeyFrom(ctx context.Context) (Key, bool) {
	key, ok := ctx.Value(sessionKey{}).(Key)
	return key, ok
}

// StoreFrom returns the store of the session that ctx belongs to, or nil, for a tool that reads
// the owner's conversations. It must not hold that session, which its own turn does.
func StoreFrom(ctx context.Context) SessionStore {
	store, _ := ctx.Value(storeKey{}).(SessionStore)
	return store
}

// MetaFrom returns a copy of the [Message.Meta] of the first message of the turn that ctx
// belongs to. Unlike a value that the host puts in a context, it is there on any replica
// and after a restart. Subagents see that of the turn that they work for.
func MetaFrom(ctx context.Context) map[string]string {
	if t, ok := ctx.Value(turnKey{}).(*turnInfo); ok {
		return maps.Clone(t.getMeta())
	}
	return nil
}

// Guarded reports whether a [Guard] has applied to the turn that ctx belongs to. Middleware sees a turn's
// input and a model's reply before guards do, so it should then keep them out of logs and traces.
// Turn middleware should ask after next returns, since a handoff can bring guards of its own.
func Guarded(ctx context.Context) bool {
	t, ok := ctx.Value(turnKey{}).(*turnInfo)
	return ok && t.guarded.Load()
}

func (t *turnInfo) noteGuards(gs []Guard) {
	if len(gs) > 0 {
		t.guarded.Store(true)
	}
}

// CallID returns the id of the running tool call, as the transcript and events have it. Outside a run it is empty.
func CallID(ctx context.Context) string {
	if inv := loopInvocation(ctx); inv != nil {
		return inv.call.ID
	}
	return ""
}

// IdempotencyKey returns a string that is unique to the running tool call and the
// same when that call runs again after a crash or a cancel. Outside a run it is empty.
func IdempotencyKey(ctx context.Context) string {
	if inv, ok := ctx.Value(invocationKey{}).(*invocation); ok && inv.run != nil {
		return inv.idempotencyKey()
	}
	return ""
}

// Progress tells whoever watches the run how the running tool call is getting on, with an
// [EventToolProgress]. It is not stored, and the model does not see it.
func Progress(ctx context.Context, status string) {
	inv := loopInvocation(ctx)
	if inv == nil || inv.emit == nil {
		return
	}
	if status, err := inv.speaker.guards.filter(ctx, PartText, text.Valid(status)); err == nil {
		inv.emit(Event{Kind: EventToolProgress, Call: &inv.call, Text: status})
	}
}

// loopInvocation returns the model's call that ctx belongs to, even inside a call that its tool makes. Outside a run it is nil.
func loopInvocation(ctx context.Context) *invocation {
	inv, _ := ctx.Value(invocationKey{}).(*invocation)
	for inv != nil && inv.fromTool {
		inv = inv.outer
	}
	if inv == nil || inv.run == nil {
		return nil
	}
	return inv
}
