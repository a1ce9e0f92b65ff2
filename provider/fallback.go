package provider

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
)

const (
	defaultFailures = 3
	defaultCooldown = 30 * time.Second
	maxRest         = 10 * time.Minute // however long a vendor asks for
	shortWait       = time.Minute      // enough for a limit per minute to pass
)

// A Fallback tries providers in order, moving on when one is unreachable,
// overloaded, rate limited or out of quota. Other errors, such as a bad key,
// are returned: they need attention, not cover. A request that is too large for
// one provider's rate limit moves on too, and smaller ones still go to that provider.
//
// Deltas of two providers never mix. If one fails after its first delta, which may be a piece
// of a call's arguments, Chat returns a retryable error, and the loop's next attempt starts with another.
//
// It is safe for concurrent use. Share one, since it remembers who is failing,
// and do not change its fields after the first call.
type Fallback struct {
	Providers []nanoagent.LLMProvider

	// A provider that fails Failures times in a row (0 means 3) rests for Cooldown
	// (0 means 30 seconds), and one that sends Retry-After rests that long.
	// While it rests it is tried only after all the others have failed.
	Failures int
	Cooldown time.Duration

	mu     sync.Mutex
	health []health
}

type health struct {
	failures int
	until    time.Time
}

// Describe describes the provider that would be tried first.
func (f *Fallback) Describe() nanoagent.ModelInfo {
	if len(f.Providers) == 0 {
		return nanoagent.ModelInfo{}
	}
	return describe(f.Providers[f.order(nil)[0]])
}

func describe(p nanoagent.LLMProvider) nanoagent.ModelInfo {
	if d, ok := p.(interface{ Describe() nanoagent.ModelInfo }); ok {
		return d.Describe()
	}
	return nanoagent.ModelInfo{}
}

// Chat makes at most one attempt on each provider. If all fail, the error holds each one's.
// The tokens that failed attempts report are added to the response's.
func (f *Fallback) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if len(f.Providers) == 0 {
		return nil, errors.New("provider.Fallback has no Providers")
	}
	attempt, shown := *req, false
	if req.OnDelta != nil {
		attempt.OnDelta = func(d nanoagent.Delta) {
			// A delta that says nothing, or only names a call, is not worth giving up the other providers for.
			if d.Text != "" || d.Reasoning != "" || d.Args != "" {
				shown = true
				req.OnDelta(d)
			}
		}
	}
	var errs []error
	var spent *nanoagent.Response
	worthRetrying := false
	for _, i := range f.order(req.Cache) {
		attempt.Model = describe(f.Providers[i])
		resp, err := f.Providers[i].Chat(ctx, &attempt)
		if err == nil && resp == nil {
			err = nanoagent.ErrBadReply
		}
		spent = addUsage(resp, spent)
		if err == nil {
			f.succeeded(i)
			return spent, nil
		}
		if ctx.Err() != nil {
			return spent, err
		}
		errs = append(errs, err)
		if isTooLargeForRateLimit(err) && !shown {
			continue // the provider is well, so this counts as no failure
		}
		if !isOutage(err) {
			break
		}
		if mayPass := f.failed(i, err, shown && req.Cache == nil); mayPass {
			worthRetrying = true
		}
		if shown && len(f.Providers) > 1 {
			if req.Cache != nil {
				req.Cache.Store(f, i)
			}
			// This kind is retried, and hides a Retry-After that does not hold for the others.
			return spent, &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Err: err}
		}
	}
	if worthRetrying {
		hideOverflows(errs)
	}
	return spent, allFailed(errs)
}

func isTooLargeForRateLimit(err error) bool {
	return errors.Is(err, nanoagent.ErrRateLimit) && errors.Is(err, nanoagent.ErrContextFull)
}

// hideOverflows keeps only the text of each error that says the request is too large. On seeing
// one the loop would give up or shrink the prompt, though another provider may soon take it whole.
func hideOverflows(errs []error) {
	for i, err := range errs {
		if errors.Is(err, nanoagent.ErrContextFull) {
			errs[i] = errors.New(err.Error())
		}
	}
}

func isOutage(err error) bool {
	return nanoagent.Retryable(err) && !errors.Is(err, nanoagent.ErrBadCall) || errors.Is(err, nanoagent.ErrQuota)
}

func addUsage(resp, earlier *nanoagent.Response) *nanoagent.Response {
	if resp == nil || earlier == nil {
		return cmp.Or(resp, earlier)
	}
	sum, used := *resp, earlier.Usage
	if !resp.Priced && resp.Usage.Cost == 0 {
		used.Cost = 0 // or the loop would take it for the price of the whole
	}
	sum.Usage = sum.Usage.Add(used)
	return &sum
}

// allFailed leads with the error that can be retried soonest, since the loop waits as the first one asks.
func allFailed(errs []error) error {
	if len(errs) == 1 {
		return errs[0]
	}
	wait := func(err error) time.Duration {
		if !nanoagent.Retryable(err) {
			return 1<<63 - 1
		}
		return retryAfter(err)
	}
	slices.SortStableFunc(errs, func(a, b error) int { return cmp.Compare(wait(a), wait(b)) })
	return errors.Join(errs...)
}

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*nanoagent.ProviderError](err); ok {
		return e.RetryAfter
	}
	return 0
}

// order lists the providers to try: the well, then the resting, and last any that broke off the run's previous attempt.
func (f *Fallback) order(cache *sync.Map) []int {
	order := make([]int, len(f.Providers))
	rest := make([]time.Duration, len(f.Providers))
	f.mu.Lock()
	for i := range order {
		if order[i] = i; i < len(f.health) {
			rest[i] = max(time.Until(f.health[i].until), 0)
		}
	}
	f.mu.Unlock()
	if cache != nil {
		if i, ok := cache.LoadAndDelete(f); ok {
			rest[i.(int)] = 1<<63 - 1
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rest[a], rest[b]) })
	return order
}

func (f *Fallback) succeeded(i int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i < len(f.health) {
		f.health[i] = health{}
	}
}

// failed records an outage, and reports whether it may pass in time for the loop's next attempt.
func (f *Fallback) failed(i int, err error, restNow bool) (mayPass bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.health == nil {
		f.health = make([]health, len(f.Providers))
	}
	h := &f.health[i]
	h.failures++
	rest := min(retryAfter(err), maxRest)
	keepsFailing := h.failures >= cmp.Or(f.Failures, defaultFailures)
	if restNow || keepsFailing {
		rest = max(rest, cmp.Or(f.Cooldown, defaultCooldown))
	}
	if until := time.Now().Add(rest); until.After(h.until) {
		h.until = until
	}
	return nanoagent.Retryable(err) && !keepsFailing && retryAfter(err) <= shortWait
}
