package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const timedOut = "no result came in time. Whatever the call began may still be under way"

var errDeciding = errors.New("asking for a decision")

// settleWait settles one of the run's waits, or returns [ErrPaused] if none can be settled now.
func (r *run) settleWait(ctx context.Context) error {
	for i := range r.state.calls {
		c := &r.state.calls[i]
		p := c.pending()
		if p == nil || c.passedOver || c.approved() && p.Kind == PendingApproval {
			continue
		}
		d, err := r.decide(ctx, *p)
		if errors.Is(err, ErrPaused) {
			c.passedOver = true
			continue
		}
		if err != nil {
			return err
		}
		r.record(Record{Decisions: []Decision{d}})
		return nil
	}
	return ErrPaused
}

// decide gets a decision from the host of the outermost run, or returns [ErrPaused].
func (r *run) decide(ctx context.Context, p Pending) (Decision, error) {
	if p.expired(time.Now()) {
		return r.settleExpired(ctx, p)
	}
	ask := r.decider(p.Kind)
	if ask == nil {
		return r.withoutDecider(p)
	}
	if err := r.journal.save(ctx); err != nil {
		return Decision{}, err
	}
	asking := ctx
	if !p.Deadline.IsZero() {
		var cancel context.CancelFunc
		asking, cancel = context.WithDeadline(ctx, p.Deadline)
		defer cancel()
	}
	d, err := ask(asking, p)
	switch {
	case errors.Is(err, ErrPaused):
		return r.withoutDecider(p)
	case err != nil && ctx.Err() == nil && asking.Err() != nil:
		return Decision{ID: p.ID, Error: timedOut}, nil
	case err == nil:
		if d.ID = p.ID; p.Kind != PendingApproval && d.Result == nil && !d.Approve {
			d.Error = cmp.Or(d.Error, d.Note, "no result was given") // a host may decline every wait alike
		}
		d, err = r.checkDecision(ctx, p, d)
	}
	if err != nil {
		return d, fmt.Errorf("%w on %s: %w", errDeciding, p.Call.Name, err)
	}
	return d, nil
}

// decider returns the host's function that settles a kind of wait in this run, or nil.
func (r *run) decider(kind PendingKind) func(context.Context, Pending) (Decision, error) {
	host := r.outermost().agent
	if kind == PendingApproval && host.Approve != nil && !r.isSession() {
		return func(ctx context.Context, p Pending) (Decision, error) { return host.Approve(ctx, p.Call) }
	}
	return host.Decide
}

// withoutDecider says what becomes of a wait that nobody settles now.
func (r *run) withoutDecider(p Pending) (Decision, error) {
	const nobody = "a subagent has no one to ask"
	switch {
	case r.canPause():
		return Decision{}, ErrPaused
	case r.parent != nil && p.Kind == PendingApproval:
		return Decision{ID: p.ID, Note: nobody}, nil
	case r.parent != nil:
		return Decision{ID: p.ID, Error: nobody}, nil
	case p.Kind == PendingApproval:
		return Decision{}, fmt.Errorf("%s: %w; set Agent.Approve or Agent.Decide, or use a Session, which can pause", p.Call.Name, ErrNeedsApproval)
	default:
		return Decision{}, fmt.Errorf("%s deferred its result: %w; set Agent.Decide, or use a Session, which can pause", p.Call.Name, ErrNeedsApproval)
	}
}

// checkDecisions returns the decisions of a Resume as they are stored, or an error if any cannot apply.
func (r *run) checkDecisions(ctx context.Context, decisions []Decision) (checked []Decision, err error) {
	for i, d := range decisions {
		unknown := fmt.Errorf("%w: %q", ErrUnknownDecision, text.Short(d.ID, 100))
		if first := slices.IndexFunc(decisions, func(o Decision) bool { return o.ID == d.ID }); first < i {
			if o := decisions[first]; o.Approve != d.Approve || o.Error != d.Error || !slices.Equal(o.Args, d.Args) || !reflect.DeepEqual(o.Result, d.Result) {
				return nil, unknown
			}
			continue
		}
		p, ok := r.state.pendingByID(d.ID)
		if !ok {
			return nil, unknown
		} else if p.expired(cmp.Or(d.Time, time.Now())) {
			return nil, fmt.Errorf("%w, which has timed out", unknown)
		}
		if d, err = r.checkDecision(ctx, p, d); err != nil {
			return nil, err
		}
		checked = append(checked, d)
	}
	return checked, nil
}

// pendingByID finds a wait of any kind, or one that an interrupted call may have been about to begin.
func (s *state) pendingByID(id string) (Pending, bool) {
	if w := s.backgroundWait(id); w != nil {
		return w.Pending, w.Decision == nil
	}
	_, c := s.findWaiting(id)
	if c == nil {
		return Pending{}, false
	}
	if p := c.pending(); p != nil && p.ID == id {
		return *p, true
	}
	return Pending{ID: id, Call: c.ToolCall, Kind: PendingHost}, true
}

// checkDecision returns d as it is stored, or why it cannot settle p.
func (r *run) checkDecision(ctx context.Context, p Pending, d Decision) (Decision, error) {
	d.Note, d.Error = text.Valid(d.Note), text.Valid(d.Error)
	if string(d.Args) == "null" || len(d.Args) == 0 {
		d.Args = nil
	}
	switch approval := p.Kind == PendingApproval; {
	case approval && (d.Result != nil || d.Error != ""):
		return d, fmt.Errorf("%w: %s waits for approval, not for a result", ErrInvalidDecision, p.Call.Name)
	case !approval && ((d.Result == nil) == (d.Error == "") || d.Args != nil):
		return d, fmt.Errorf("%w: %s waits for a Result or an Error", ErrInvalidDecision, p.Call.Name)
	case !d.Approve:
		d.Args = nil
	}
	var err error
	if d.Args != nil {
		d.Args, err = r.checkEdit(ctx, p.ID, d.Args)
	}
	if err == nil && p.Kind != PendingHost { // a user may have written it
		d, err = r.guardDecision(ctx, d)
	}
	if d.Result != nil {
		d.Result = &Output{Parts: resultContent(d.Result.Parts), Final: d.Result.Final}
	}
	return d, err
}

// guardDecision passes a decision's text and files through the guards on input. What they block is left out.
func (r *run) guardDecision(ctx context.Context, d Decision) (Decision, error) {
	if d.Result == nil && d.Note == "" && d.Error == "" {
		return d, nil
	}
	gs, err := r.guardsOfWait(ctx, d.ID)
	if err != nil {
		return d, err
	}
	var failed error
	check := func(parts ...Part) []Part {
		msgs, _, err := gs.checkInput(ctx, []Message{{Role: RoleUser, Parts: parts}})
		if failed = cmp.Or(failed, err); err != nil {
			return nil
		}
		return msgs[0].Parts
	}
	if d.Result != nil {
		d.Result = &Output{Parts: check(d.Result.Parts...), Final: d.Result.Final}
	}
	for _, s := range []*string{&d.Note, &d.Error} {
		if *s != "" {
			*s = cmp.Or(text.Valid(Output{Parts: check(Text(*s))}.Text()), blockedMessage)
		}
	}
	return d, failed
}

// guardsOfWait returns the guards of the agent whose call waits under id, and then those of the agents above it.
func (r *run) guardsOfWait(ctx context.Context, id string) (gs guards, _ error) {
	r, err := r.runOfWait(ctx, id)
	if err != nil {
		return nil, err
	}
	if r.speaker == nil {
		if err := r.activate(ctx, r.state.Handoff); err != nil {
			return nil, err
		}
	}
	for ; r.parent != nil; r = r.parent.run {
		gs = append(gs, r.speaker.guards...)
	}
	return append(gs, r.speaker.guards...), nil
}

// runOfWait returns a run of the subagent whose call waits under id, or r if there is none.
func (r *run) runOfWait(ctx context.Context, id string) (*run, error) {
	for i := range r.state.calls {
		c := &r.state.calls[i]
		if c.sub == nil {
			continue
		}
		if _, inner := c.sub.findWaiting(id); inner == nil {
			continue
		}
		tools, err := r.toolsOfReply(ctx)
		if err != nil {
			return nil, err
		}
		entry := tools.findCall(c.ToolCall)
		if entry == nil || entry.subagent() == nil {
			return nil, fmt.Errorf("%s: %w", c.Name, ErrToolUnavailable)
		}
		inv := &invocation{call: c.ToolCall, entry: entry, origin: r.originOf(c), sub: c.sub}
		return inv.subagentRun(entry.subagent()).runOfWait(ctx, id)
	}
	return r, nil
}

// checkEdit validates an approver's arguments for the call that waits under id, in this run or a subagent.
func (r *run) checkEdit(ctx context.Context, id string, edited []byte) ([]byte, error) {
	r, err := r.runOfWait(ctx, id)
	if err != nil {
		return nil, err
	}
	tools, err := r.toolsOfReply(ctx)
	if err != nil {
		return nil, err
	}
	_, c := r.state.findWaiting(id)
	if tools.findCall(c.ToolCall) == nil {
		return nil, fmt.Errorf("%s: %w", c.Name, ErrToolUnavailable)
	}
	if c.started { // it would run again with the same idempotency key
		return nil, fmt.Errorf("%w: %s has already started, so its arguments cannot change", ErrInvalidDecision, c.Name)
	}
	object, ok := jsonx.Object(edited)
	if !ok || args.CheckDepth(object) != nil {
		return nil, fmt.Errorf("%w: the arguments for %s are not a JSON object, or are nested too deep", ErrInvalidDecision, c.Name)
	}
	inv := tools.prepare(ToolCall{ID: c.ID, Name: c.Name, Via: c.Via, Args: object})
	inv.origin = r.originOf(c)
	if inv.check(ctx); inv.err != nil {
		if cause, ok := errors.AsType[*argumentError](inv.err); ok {
			inv.err = cause.cause // its own text is for the model
		} else if cause := errors.Unwrap(inv.err); cause != nil {
			inv.err = cause
		}
		return nil, fmt.Errorf("%w: the arguments for %s: %w", ErrInvalidDecision, c.Name, inv.err)
	}
	return inv.call.Args, nil
}
