package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A vendor may fail every request that holds one earlier message or remembered fact, and
// not say which. Such a culprit would fail each later turn, so a session looks for it by
// sending the request without some of the suspects. The transcript and memory keep it.

const (
	maxProbes = 40 // once they are used up, the suspects that remain are all left out

	// An outage that comes and goes can look like a culprit by chance, but not this often in a row.
	confirmations = 5
)

// A suspect is a part of a message, or a line of the memory or the summary.
type suspect struct {
	message, part int // message is inMemory or inSummary for a line, and part is then its number
}

const (
	inMemory  = -1
	inSummary = -2
)

// A culpritSearch holds the suspects, and which of them are left out.
type culpritSearch struct {
	run      *run
	suspects []suspect
	omitted  []bool
	probes   int

	// These are of the last probe that worked.
	reply *Response
	call  *modelCall

	fatal error // says nothing about the suspects, and ends the search
}

// sendWithoutCulprits returns resp and err as they are, unless they are a failure that leaving something out cures.
func (r *run) sendWithoutCulprits(ctx context.Context, c *modelCall, resp *Response, err error) (*Response, error) {
	cause := failureOf(resp, err)
	if cause == nil || ctx.Err() != nil || !mayBeContent(cause) || errors.Is(cause, errGuard) {
		return resp, err
	}
	// One failure is most likely the vendor's or the new message's. Memory is suspected
	// at once if the vendor refuses, since it would fail every new session too.
	kind := failureKind(cause)
	s := &culpritSearch{run: r}
	if again := kind == r.state.lastFailure; again || r.state.Steps == 0 && refusedOutright(err) {
		s.suspects = r.suspects(again)
	}
	if !s.search(ctx, rejected(err)) {
		if kind != EndRefused && kind != r.state.lastFailure { // the turn's end records a refusal
			r.record(Record{Failed: kind})
		}
		return resp, err
	}
	if slices.Contains(s.omitted, true) {
		r.warn(ctx, "leaving out of the prompt what the vendor fails on", cause)
		r.record(Record{Checkpoint: new(s.checkpoint())})
	}
	c.announceRetry(ctx, cause, 0)
	c.answered, c.blocked = s.call.answered, s.call.blocked
	c.display.finish(&s.reply.Message)
	return s.reply, nil
}

// failureOf returns err, or the error that resp will become because it is refused or empty.
func failureOf(resp *Response, err error) error {
	switch {
	case err != nil:
		return err
	case resp.Finish == FinishContentFilter:
		return ErrRefused
	case resp.Finish != FinishLength && !slices.ContainsFunc(resp.Message.Parts, func(p Part) bool {
		return p.Call != nil || p.Kind == PartText && !text.Blank(p.Text)
	}):
		return ErrEmptyReply
	}
	return nil
}

// refusedOutright reports whether a filter or a firewall turned the request away.
func refusedOutright(err error) bool {
	e, ok := errors.AsType[*ProviderError](err)
	return errors.Is(err, ErrRefused) || ok && e.Status == 403
}

func failureKind(err error) string {
	switch {
	case errors.Is(err, ErrRefused):
		return EndRefused
	case errors.Is(err, ErrEmptyReply):
		return "empty"
	default:
		return "error"
	}
}

// mayBeContent reports whether what a request holds can cause err. A server's crash and
// a firewall's refusal can have that cause. Overload and lost connections cannot.
func mayBeContent(err error) bool {
	if errors.Is(err, ErrBadRequest) || errors.Is(err, ErrRefused) || errors.Is(err, ErrEmptyReply) {
		return true
	}
	e, ok := errors.AsType[*ProviderError](err)
	return ok && e.Err == nil && (e.Status == 403 || e.Status == 500 || e.Status == 502 || e.Status == 200 && errors.Is(e, ErrUnavailable))
}

// suspects lists what came from memory and, if asked, all else but this turn's input.
func (r *run) suspects(history bool) (list []suspect) {
	addLines := func(where int, s string) {
		for i, line := range strings.Split(s, "\n") {
			if !text.Blank(line) {
				list = append(list, suspect{where, i})
			}
		}
	}
	if addLines(inMemory, r.state.knownMemory); history {
		addLines(inSummary, r.state.Summary)
	}
	for i, m := range r.state.Context {
		for j, p := range m.Parts {
			if history && (i < r.state.TurnStart || m.Role != RoleUser) && m.ID != fillerID || m.Role == RoleUser && j > 0 && prompt.QuotesMemory(p.Text) {
				list = append(list, suspect{i, j})
			}
		}
	}
	return list
}

// search reports whether it has a reply, which is to the request without the omitted suspects.
// If the failure is not certain to be the request's, it omits nothing that it cannot prove guilty.
func (s *culpritSearch) search(ctx context.Context, certain bool) bool {
	if len(s.suspects) == 0 {
		return false
	}
	if s.omitted = make([]bool, len(s.suspects)); !certain && s.probe(ctx) {
		return true
	}
	s.omitted = slices.Repeat([]bool{true}, len(s.suspects))
	if !s.probe(ctx) {
		return false
	}
	if s.clear(ctx, 0, len(s.suspects)); s.fatal != nil {
		return false
	}
	for i := 0; i < confirmations && !certain && slices.Contains(s.omitted, true); i++ {
		guilty := s.omitted
		if s.omitted = make([]bool, len(guilty)); s.probe(ctx) {
			return true
		}
		if s.omitted = guilty; !s.probe(ctx) {
			return false
		}
	}
	return true
}

// clear puts back those of the suspects from..to that the vendor takes, by halves.
func (s *culpritSearch) clear(ctx context.Context, from, to int) {
	if s.probes >= maxProbes || s.fatal != nil {
		return
	}
	set := func(omit bool) {
		for i := from; i < to; i++ {
			s.omitted[i] = omit
		}
	}
	if set(false); s.probe(ctx) {
		return
	}
	if set(true); to-from > 1 {
		s.clear(ctx, from, (from+to)/2)
		s.clear(ctx, (from+to)/2, to)
	}
}

// probe reports whether the request works without the omitted suspects. No call of its reply runs.
func (s *culpritSearch) probe(ctx context.Context) bool {
	if s.fatal != nil {
		return false
	}
	s.probes++
	c := s.run.newModelCall(false)
	c.once = true
	resp, err := c.send(ctx, s.run.request(new(s.checkpoint())))
	if err = failureOf(resp, err); err == nil {
		s.reply, s.call = resp, c
	} else if !mayBeContent(err) {
		s.fatal = err
	}
	return err == nil
}

// checkpoint returns the session's state without the omitted suspects.
func (s *culpritSearch) checkpoint() Checkpoint {
	c := s.run.withContext(slices.Clone(s.run.state.Context))
	memory, summary := strings.Split(c.Memory, "\n"), strings.Split(c.Summary, "\n")
	c.WithheldFacts = slices.Clip(c.WithheldFacts)
	edited := map[int]bool{}
	for i, at := range s.suspects {
		switch {
		case !s.omitted[i]:
		case at.message == inMemory:
			c.WithheldFacts = ids.Remember(c.WithheldFacts, facts.Of(memory[at.part]))
		case at.message == inSummary:
			summary[at.part] = fmt.Sprintf("[A line is left out here: %s.]", couldNotTake)
		default:
			m := &c.Context[at.message]
			if !edited[at.message] {
				m.Parts, edited[at.message] = slices.Clone(m.Parts), true
			}
			m.Parts[at.part] = noteFor(m, m.Parts[at.part])
		}
	}
	for i := range edited {
		c.Context[i].Parts = slices.DeleteFunc(c.Context[i].Parts, func(p Part) bool { return p.Kind == "" })
	}
	c.Memory, c.Summary = withoutFacts(c.Memory, c.WithheldFacts), strings.Join(summary, "\n")
	return c
}

// noteFor returns what stands in for a part of m that the vendor fails on. For reasoning that is nothing.
func noteFor(m *Message, p Part) Part {
	what := "A message"
	switch {
	case p.Kind == PartReasoning:
		return Part{}
	case p.Call != nil:
		p.Signature = ""
		return *withoutArgs(p)
	case p.Kind == PartFile:
		return *noteForFile(p, couldNotTake)
	case m.Role == RoleTool && !m.IsError:
		what = "The call ran and succeeded. Its output"
	}
	return Text(fmt.Sprintf("[%s is left out here: %s.]", what, couldNotTake))
}

// withoutFacts returns a page of memory without the lines whose hashes are in withheld.
func withoutFacts(page string, withheld []byte) string {
	if len(withheld) == 0 {
		return page
	}
	kept := slices.DeleteFunc(strings.Split(page, "\n"), func(line string) bool { return ids.Known(withheld, facts.Of(line)) })
	return strings.TrimSpace(strings.Join(kept, "\n"))
}
