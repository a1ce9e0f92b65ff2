package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/text"
)

const noScheduler = `no running scheduler will fire it; start "nanoagent gateway"`

func (c *call) listJobs(ctx context.Context, cfg *config.Config, s *assistant.Storage) error {
	jobs, err := s.Cron.List(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "SCHEDULE", "NEXT", "CHAT", "NAME", "NOTE"}}
	for _, job := range jobs {
		served, err := cron.HasScheduler(ctx, s.Cron, job)
		if err != nil {
			return err
		}
		var notes []string
		next := job.Next.In(cfg.Location()).Format(minuteLayout)
		switch {
		case job.Disabled:
			next = "disabled"
		case job.Next.IsZero():
			next = "never"
		case !served:
			notes = append(notes, noScheduler)
		}
		if job.LastError != "" {
			notes = append(notes, "the last run failed: "+text.Short(job.LastError, 200))
		}
		rows = append(rows, []string{job.ID, job.Schedule.String(), next, job.Chat.String(), text.Short(job.Name, 60), strings.Join(notes, "; ")})
	}
	return c.table(rows)
}

func (c *call) addJob(ctx context.Context, cfg *config.Config, s *assistant.Storage) error {
	job := cron.Job{Name: c.name, Message: c.arg, Chat: gateway.Direct()}
	var err error
	if job.Schedule, err = c.schedule(cfg); err != nil {
		return usageError(err.Error())
	}
	if c.to != "" && c.to != job.Chat.String() {
		key, err := c.findSession(ctx, s.Sessions, c.to)
		if err != nil {
			return err
		}
		channel, chat, _ := strings.Cut(key.ID, ":")
		job.Chat = bus.Chat{Owner: key.Owner, Address: bus.Address{Channel: channel, Chat: chat}}
	}
	if job, err = cron.Add(ctx, s.Cron, job); err != nil {
		return err
	}
	c.say("Job %s is added, and is due at %s.", job.ID, job.Next.In(cfg.Location()).Format(minuteLayout+" MST"))
	served, err := cron.HasScheduler(ctx, s.Cron, job)
	if err == nil && !served {
		c.note("warning: %s", noScheduler)
	}
	return err
}

func (c *call) schedule(cfg *config.Config) (s cron.Schedule, err error) {
	s = cron.Schedule{Every: c.every, Expr: c.expr, TZ: cmp.Or(c.tz, cfg.Agent.Timezone)}
	if c.at == "" && c.every == 0 && c.expr == "" {
		return s, errors.New("cron add needs --at, --every or --cron")
	}
	if c.at != "" {
		if s.At, err = cron.ParseAt(c.at, s.TZ); err != nil {
			return s, fmt.Errorf("--at: %w", err)
		}
	}
	_, err = s.Next(time.Now())
	return s, err
}

func (c *call) removeJob(ctx context.Context, _ *config.Config, s *assistant.Storage) error {
	return c.sayChanged("removed", cron.Remove(ctx, s.Cron, c.arg))
}

// switchJob lets a repeating job skip what it missed while it was off.
func switchJob(on bool) storageFunc {
	return func(c *call, ctx context.Context, _ *config.Config, s *assistant.Storage) error {
		state, result := "disabled", cron.ErrNotFound
		err := s.Cron.Update(ctx, []string{c.arg}, func(job *cron.Job) bool {
			if next, err := job.Schedule.Next(time.Now()); err == nil && on && job.Disabled && !next.IsZero() {
				job.Next = next
			}
			if on && job.Next.IsZero() {
				state = "enabled, but has no run left"
			} else if on {
				state = "enabled"
			}
			job.Disabled, result = !on, nil
			return true
		})
		return c.sayChanged(state, cmp.Or(err, result))
	}
}

func (c *call) sayChanged(state string, err error) error {
	if errors.Is(err, cron.ErrNotFound) {
		return fmt.Errorf(`%w as %q; "nanoagent cron" lists them`, cron.ErrNotFound, c.arg)
	} else if err == nil {
		c.say("Job %s is %s.", c.arg, state)
	}
	return err
}
