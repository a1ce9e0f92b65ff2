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

const unattended = `no running scheduler will fire it; start "nanoagent gateway"`

func (c *call) cron(ctx context.Context) error {
	verb, arg, err := c.verb("add", "remove", "enable", "disable")
	if err != nil {
		return err
	}
	return c.withStorage(ctx, func(cfg *config.Config, s *assistant.Storage) (err error) {
		switch verb {
		case "list":
			return c.listJobs(ctx, cfg, s.Cron)
		case "add":
			return c.addJob(ctx, cfg, s, arg)
		case "remove":
			err = cron.Remove(ctx, s.Cron, arg)
		default:
			err = switchJob(ctx, s.Cron, arg, verb == "enable")
		}
		if errors.Is(err, cron.ErrNotFound) {
			return fmt.Errorf(`%w as %q; "nanoagent cron" lists them`, cron.ErrNotFound, arg)
		} else if err != nil {
			return err
		}
		c.say("Job %s is %sd.", arg, verb)
		return nil
	})
}

func (c *call) listJobs(ctx context.Context, cfg *config.Config, store cron.Store) error {
	jobs, err := store.List(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "SCHEDULE", "NEXT", "CHAT", "NAME", "NOTE"}}
	for _, job := range jobs {
		attended, err := cron.Attended(ctx, store, job)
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
		case !attended:
			notes = append(notes, unattended)
		}
		if job.LastError != "" {
			notes = append(notes, "the last run failed: "+text.Short(job.LastError, 200))
		}
		rows = append(rows, []string{job.ID, job.Schedule.String(), next, job.Chat.String(), text.Short(job.Name, 60), strings.Join(notes, "; ")})
	}
	return c.table(rows)
}

func (c *call) addJob(ctx context.Context, cfg *config.Config, s *assistant.Storage, message string) error {
	job := cron.Job{Name: c.name, Message: message, Chat: gateway.Direct()}
	var err error
	if job.Schedule, err = c.schedule(cfg); err != nil {
		return err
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
	attended, err := cron.Attended(ctx, s.Cron, job)
	if err == nil && !attended {
		c.note("warning: %s", unattended)
	}
	return err
}

func (c *call) schedule(cfg *config.Config) (cron.Schedule, error) {
	s := cron.Schedule{Every: c.every, Expr: c.expr, TZ: cmp.Or(c.tz, cfg.Agent.Timezone)}
	if c.at == "" && c.every == 0 && c.expr == "" {
		return s, usageError("cron add needs --at, --every or --cron")
	}
	zone, err := time.LoadLocation(cmp.Or(s.TZ, "Local"))
	if err != nil || c.at == "" {
		return s, err
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if s.At, err = time.ParseInLocation(layout, strings.Replace(c.at, " ", "T", 1), zone); err == nil {
			break
		}
	}
	if err != nil || s.At.Before(time.Now()) {
		return s, usageError(`--at takes a time to come, such as "2030-02-12 10:30"`)
	}
	return s, nil
}

// switchJob lets a repeating job skip what it missed while it was off.
func switchJob(ctx context.Context, store cron.Store, id string, on bool) error {
	result := cron.ErrNotFound
	err := store.Update(ctx, []string{id}, func(job *cron.Job) bool {
		if next, err := job.Schedule.Next(time.Now()); err == nil && on && job.Disabled && !next.IsZero() {
			job.Next = next
		}
		job.Disabled, result = !on, nil
		return true
	})
	return cmp.Or(err, result)
}
