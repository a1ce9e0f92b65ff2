package httpapi

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// A clientDecision is as much of a [nanoagent.Decision] as a client may set.
type clientDecision struct {
	ID      string         `json:"id"`
	Approve *bool          `json:"approve"`
	Note    string         `json:"note"`
	Args    jsontext.Value `json:"args"`
	Result  *clientResult  `json:"result"`
	Error   string         `json:"error"`
}

type clientResult struct {
	Text  string   `json:"text"`
	Files [][]byte `json:"files"`
}

func (h *Handler) decide(w *reply, r request, key nanoagent.Key) error {
	var body struct {
		Decisions []clientDecision `json:"decisions"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if len(body.Decisions) == 0 {
		return invalid(`"decisions" is missing or empty`)
	}
	decisions := make([]nanoagent.Decision, len(body.Decisions))
	for i := range decisions {
		var err error
		if decisions[i], err = body.Decisions[i].convert(); err != nil {
			return err
		}
	}
	return w.accept(h.resumeForClient(r, key, decisions))
}

func (c *clientDecision) convert() (d nanoagent.Decision, err error) {
	answers := 0
	for _, given := range []bool{c.Approve != nil, c.Result != nil, c.Error != ""} {
		if given {
			answers++
		}
	}
	if c.ID == "" || answers != 1 {
		return d, invalid(`each decision needs "id", and one of "approve", "result" and "error"`)
	}
	d = nanoagent.Decision{ID: c.ID, Approve: c.Approve != nil && *c.Approve, Note: c.Note, Error: c.Error}
	if len(c.Args) > 0 && c.Args.Kind() != 'n' {
		var ok bool
		if d.Args, ok = jsonx.Object(c.Args); !ok || c.Args.Kind() != '{' || !d.Approve {
			return d, invalid(`"args" must be an object, and goes with "approve": true`)
		}
	}
	if c.Result != nil {
		d.Result, err = c.Result.convert()
	}
	return d, err
}

func (c *clientResult) convert() (*nanoagent.Output, error) {
	parts := []nanoagent.Part{nanoagent.Text(c.Text)}
	for _, data := range c.Files {
		if _, ok := media.Type(data); !ok {
			return nil, invalid("a file is not a PNG, JPEG, GIF, WebP or PDF")
		}
		parts = append(parts, nanoagent.File(data))
	}
	if err := engine.CheckFileCount(nanoagent.Message{Parts: parts}); err != nil {
		return nil, invalid("the result: %v", err)
	}
	return &nanoagent.Output{Parts: parts}, nil
}

// resumeForClient is the only way by which a client's decisions reach the runner, which would take any.
func (h *Handler) resumeForClient(r request, key nanoagent.Key, decisions []nanoagent.Decision) error {
	agent, err := h.runner.Agent(r.Context(), key.Owner)
	if err != nil {
		return err
	}
	status, err := agent.Session(key).Status(r.Context())
	if err != nil {
		return err
	}
	waits := clientWaits(slices.Concat(status.Pending, status.Background))
	for _, d := range decisions {
		i := slices.IndexFunc(waits, func(p nanoagent.Pending) bool { return p.ID == d.ID })
		if i < 0 { // The answer is the same for a host's wait, so it confirms no guess.
			return nanoagent.ErrUnknownDecision
		}
		if err := h.mayDecide(r, key, waits[i], d); err != nil {
			return err
		}
		waits = slices.Delete(waits, i, i+1)
	}
	return h.runner.Resume(r.Context(), key, decisions...)
}

func (h *Handler) mayDecide(r request, key nanoagent.Key, p nanoagent.Pending, d nanoagent.Decision) error {
	switch {
	case bringsResult(d) && !awaitsResult(p):
		return &apiError{http.StatusBadRequest, "invalid_decision", p.Call.Name + ` waits for "approve"`}
	case !bringsResult(d) && awaitsResult(p):
		return &apiError{http.StatusBadRequest, "invalid_decision", p.Call.Name + ` waits for "result" or "error"`}
	case h.opts.MayDecide == nil && d.Args != nil:
		return forbidden("this server takes no edited arguments: its host has not set Options.MayDecide")
	case h.opts.MayDecide == nil:
		return nil
	}
	if err := h.opts.MayDecide(r.Request, key, p, d); err != nil {
		h.opts.Logger.InfoContext(r.Context(), "decision refused", "tool", p.Call.Name, "error", err)
		return forbidden("you may not make this decision")
	}
	return nil
}
