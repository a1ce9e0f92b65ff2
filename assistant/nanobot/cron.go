package nanobot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/text"
)

type job struct {
	ID, Name string
	Enabled  *bool
	Schedule struct {
		Kind, Expr, TZ string
		AtMs, EveryMs  int64
	}
	Payload struct {
		Kind, Message               string
		Channel, To                 string
		OriginChannel, OriginChatID string
	}
}

func (im *importer) jobs(ctx context.Context) error {
	for _, path := range []string{filepath.Join(im.workspace, "cron", "jobs.json"), filepath.Join(im.source, "cron", "jobs.json")} {
		var file struct{ Jobs []json.RawMessage }
		if src := im.read(path); !text.Blank(src) {
			if err := json.Unmarshal([]byte(src), &file); err != nil {
				im.note("%s: %v", path, err)
			}
		}
		for i, raw := range file.Jobs {
			var j job
			err := json.Unmarshal(raw, &j)
			if j.ID == "" {
				j.ID = item(string(raw))[:8]
			}
			if err == nil {
				err = im.job(ctx, &j)
			}
			if err != nil {
				im.note("cron job %q: %v", cmp.Or(j.Name, fmt.Sprint(i+1)), err)
			}
		}
	}
	return ctx.Err()
}

func (im *importer) job(ctx context.Context, j *job) error {
	if j.Payload.Kind == "system_event" {
		return errors.New("one of nanobot's own chores, not a prompt")
	}
	id := im.stored("job", j.ID)
	if im.ledger.done[id] {
		im.report.Unchanged++
		return nil
	}
	out := cron.Job{ID: j.ID, Name: j.Name, Message: j.Payload.Message, Disabled: j.Enabled != nil && !*j.Enabled, Chat: gateway.Direct()}
	if p := j.Payload; p.Channel != "" && p.To != "" {
		out.Chat = im.chat(p.Channel, p.To)
	} else if p.OriginChannel != "" && p.OriginChatID != "" {
		out.Chat = im.chat(p.OriginChannel, p.OriginChatID)
	}
	switch s := j.Schedule; s.Kind {
	case "at":
		out.Schedule.At = time.UnixMilli(s.AtMs)
	case "every":
		out.Schedule.Every = time.Duration(s.EveryMs) * time.Millisecond
	case "cron":
		out.Schedule.Expr, out.Schedule.TZ = s.Expr, cmp.Or(s.TZ, im.cfg.Agent.Timezone)
	default:
		return fmt.Errorf("unknown kind of schedule %q", s.Kind)
	}
	switch _, err := cron.Add(ctx, im.storage.Cron, out); {
	case errors.Is(err, cron.ErrExists):
		im.report.Unchanged++
	case err != nil:
		return err
	default:
		im.report.Jobs++
		if at := out.Schedule.At; !out.Disabled && !at.IsZero() && at.Before(time.Now()) {
			im.tell(`The job %q was due on %s, and runs once when the gateway starts. "nanoagent cron remove %s" drops it.`, j.Name, at.Format(time.DateOnly), j.ID)
		}
	}
	im.ledger.done[id] = true
	return nil
}
