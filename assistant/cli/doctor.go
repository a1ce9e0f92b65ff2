package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/tools/shell"
)

const callTimeout = 90 * time.Second

// A checkup prints its findings, and counts those that stop the assistant from working.
type checkup struct {
	*call
	cfg      *config.Config
	failures int
}

func (d *checkup) ok(format string, args ...any)   { d.say("  ok    "+format, args...) }
func (d *checkup) warn(format string, args ...any) { d.say("  warn  "+format, args...) }
func (d *checkup) fail(format string, args ...any) {
	d.failures++
	d.say("  FAIL  "+format, args...)
}

func (c *call) doctor(ctx context.Context) error {
	cfg, err := config.Load(c.where())
	if err != nil {
		return err
	}
	d := &checkup{call: c, cfg: cfg}
	if err := d.settings(); err != nil {
		return err
	}
	c.say("\nModel")
	d.model(ctx)
	c.say("\nAssistant")
	d.parts(ctx)
	d.channels()
	if d.failures > 0 {
		return fmt.Errorf("checks that failed: %d", d.failures)
	}
	return nil
}

func (d *checkup) settings() error {
	d.say("Files\n  home  %s", d.cfg.Home)
	for _, path := range d.cfg.Files {
		d.say("  read  %s", path)
	}
	for _, path := range d.cfg.Ignored {
		d.say("  skip  %s, which looks like another program's", path)
	}
	for _, warning := range d.cfg.Warnings {
		d.warn("%s", warning)
	}
	d.say("\nSettings")
	var rows [][]string
	for _, s := range d.cfg.Settings() {
		if s.Err != nil {
			s.Source = s.Err.Error()
		}
		rows = append(rows, []string{"  " + s.Key, text.Short(s.Value, 60), s.Source})
	}
	return d.table(rows)
}

func (d *checkup) model(ctx context.Context) {
	models, err := d.cfg.Models()
	if err != nil {
		d.fail("%v", err)
		return
	}
	e, key := models[0], "none"
	if e.Info.HasKey {
		key = "(hidden)"
	}
	_ = d.table([][]string{
		{"  model", e.Info.Model, e.ModelFrom},
		{"  base URL", e.Info.BaseURL + " (" + string(e.Info.Protocol) + ")", e.URLFrom},
		{"  key", key, e.KeyFrom},
	})
	for _, fallback := range models[1:] {
		if _, err := fallback.Provider(); err != nil {
			d.fail("fallback: %v", err)
		} else {
			d.ok("fallback, not called: %s", fallback)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	start := time.Now()
	if err := tryModel(ctx, e); err != nil {
		d.fail("%v", err)
		if cause := diagnose(ctx, e, err); cause != "" {
			d.say("        %s", cause)
		}
		return
	}
	d.ok("the model answered in %v", time.Since(start).Round(time.Millisecond))
}

// tryModel makes one call, as a turn would but with no retry and no tools.
func tryModel(ctx context.Context, e config.Endpoint) error {
	p, err := e.Provider()
	if err != nil {
		return err
	}
	resp, err := p.Chat(ctx, &nanoagent.Request{
		Messages: []nanoagent.Message{nanoagent.User("Reply with the one word OK.")}, Settings: e.Settings, OnDelta: func(nanoagent.Delta) {},
	})
	switch {
	case err != nil:
		return err
	case text.Blank(resp.Message.Text()) && resp.Finish == nanoagent.FinishLength:
		return nanoagent.ErrTruncated
	case len(resp.Message.Parts) == 0:
		return nanoagent.ErrEmptyReply
	}
	return nil
}

// diagnose adds what follows from the failure of so small a call. Other causes are in the error.
func diagnose(ctx context.Context, e config.Endpoint, err error) string {
	pe, _ := errors.AsType[*nanoagent.ProviderError](err)
	switch {
	case ctx.Err() != nil:
		return fmt.Sprintf("no answer within %v: check the base URL (%s) and any proxy", callTimeout, e.URLFrom)
	case errors.Is(err, nanoagent.ErrContextFull):
		return "max_tokens is too large for this model: lower " + e.MaxTokensFrom
	case errors.Is(err, nanoagent.ErrTruncated):
		return "max_tokens is too small to finish thinking: raise " + e.MaxTokensFrom
	case errors.Is(err, nanoagent.ErrBadReply) && pe != nil && pe.Status != http.StatusNotFound:
		return fmt.Sprintf("wrong base URL (%s): no model answers there", e.URLFrom)
	case nanoagent.Retryable(err) && pe != nil && pe.Status != 0:
		return "the vendor is busy or failing: try again later"
	}
	return ""
}

func (d *checkup) parts(ctx context.Context) {
	unused := nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
		return nil, errors.ErrUnsupported
	})
	a, err := assistant.New(ctx, d.cfg, assistant.Options{Provider: unused, Logger: d.logger()})
	if err != nil {
		d.fail("%v", err)
		return
	}
	defer a.Close()
	d.hush() // the findings say the rest
	d.ok("workspace %s", d.cfg.Agent.Workspace)
	d.storage(ctx, a.Storage())
	if err := shell.Check(); err != nil {
		d.warn("commands cannot be confined here, so they need approval and other people get no exec: %v", err)
	} else if !d.cfg.Tools.RestrictToWorkspace {
		d.warn("tools.restrict_to_workspace is false: your tools reach all your files")
	} else {
		d.ok("tools are confined to the workspace")
	}
	_, problems := a.Prompt("").Build()
	for _, err := range problems {
		d.warn("%v", err)
	}
	skills, _ := a.Prompt("").Skills()
	for _, s := range skills {
		if len(s.Missing) > 0 {
			d.warn("skill %s needs %s", s.Name, strings.Join(s.Missing, ", "))
		} else {
			d.ok("skill %s: %s", s.Name, text.Short(s.Description, 60))
		}
	}
	for _, s := range a.MCPStatus(ctx) {
		if err := errors.Join(append(s.Skipped, s.Err)...); err != nil {
			d.warn("%v", err)
		} else {
			d.ok("MCP server %s: %d tools", s.Name, len(s.Tools))
		}
	}
}

func (d *checkup) storage(ctx context.Context, s *assistant.Storage) {
	sessions, errSessions := d.allSessions(ctx, s.Sessions)
	jobs, errJobs := s.Cron.List(ctx)
	_, errMemory := s.Memory.Facts(ctx, "")
	where := "in files"
	if s.Pool != nil {
		where = "in PostgreSQL"
	}
	if err := errors.Join(errSessions, errJobs, errMemory); err != nil {
		d.fail("%v", err)
	} else {
		d.ok("sessions: %d, cron jobs: %d, %s", len(sessions), len(jobs), where)
	}
}

func (d *checkup) channels() {
	if _, err := assistant.Routes(d.cfg); err != nil {
		d.fail("%v", err)
		return
	}
	for _, warning := range d.cfg.Channels.LockedOut() {
		d.warn("%s", warning)
	}
	platforms := d.cfg.Channels.Platforms()
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		if p := platforms[name]; p.Enabled && len(p.AllowFrom) == 0 {
			d.warn("channels.%s.allow_from is empty, so nobody is let in", name)
		} else if p.Enabled {
			d.ok("%s, not called: allow_from: %s; owners: %s", name, strings.Join(p.AllowFrom, ", "), cmp.Or(strings.Join(p.Owners, ", "), "none"))
		}
	}
}
