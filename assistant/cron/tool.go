package cron

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxJobsPerOwner = 100
	noSchedulerNote = "No scheduler is running for this chat, so the job will not fire until one is started. Tell the user."
)

// ToolArgs are the arguments of the cron tool.
type ToolArgs struct {
	Action       string `json:"action" jsonschema:"enum=add,enum=list,enum=remove"`
	Message      string `json:"message,omitempty" jsonschema:"For add: the reminder or task. It must make sense without this conversation."`
	EverySeconds int64  `json:"every_seconds,omitempty" jsonschema:"Repeat at this interval,minimum=0,maximum=3153600000"`
	CronExpr     string `json:"cron_expr,omitempty" jsonschema:"Repeat by a five-field cron expression such as 0 9 * * 1-5"`
	TZ           string `json:"tz,omitempty" jsonschema:"IANA time zone for cron_expr or at"`
	At           string `json:"at,omitempty" jsonschema:"Run once at this ISO time such as 2030-02-12T10:30:00"`
	JobID        string `json:"job_id,omitempty" jsonschema:"For remove"`
}

type tool struct {
	store Store
	tz    string
}

// NewTool returns the tool "cron". It takes its caller from [bus.ChatFrom]: a job's
// result goes to that chat, and only that owner's jobs are listed or removed.
// tz is the zone where the model names none; empty means the machine's.
func NewTool(store Store, tz string) *nanoagent.FuncTool[ToolArgs, string] {
	t := nanoagent.NewTool("cron", "Schedule reminders and recurring tasks, list them or remove one. "+
		"To add, give message and one of at, every_seconds and cron_expr. The result of each run is sent to this chat.", tool{store, tz}.call)
	t.Idempotent = true
	return t
}

func (t tool) call(ctx context.Context, in ToolArgs) (string, error) {
	chat, ok := bus.ChatFrom(ctx)
	if !ok {
		return "", errors.New("this turn belongs to no chat, so it has no jobs")
	}
	switch in.Action {
	case "add":
		return t.add(ctx, chat, in)
	case "list":
		return t.list(ctx, chat.Owner)
	default:
		err := removeIf(ctx, t.store, in.JobID, func(job *Job) bool { return job.Chat.Owner == chat.Owner })
		return "Removed job " + in.JobID + ".", err
	}
}

func (t tool) add(ctx context.Context, chat bus.Chat, in ToolArgs) (string, error) {
	if ctx.Value(scheduledKey{}) != nil {
		return "", errors.New("a scheduled or background turn cannot add jobs: do the task now")
	}
	jobs, err := t.owned(ctx, chat.Owner)
	if err != nil {
		return "", err
	}
	job := Job{Chat: chat, Message: in.Message}
	if key := nanoagent.IdempotencyKey(ctx); key != "" {
		job.ID = fmt.Sprintf("%.5x", sha256.Sum256([]byte(key)))
	}
	if i := slices.IndexFunc(jobs, func(j Job) bool { return j.ID == job.ID }); i >= 0 {
		job = jobs[i] // added just before a crash
	} else if len(jobs) >= maxJobsPerOwner {
		return "", fmt.Errorf("there are %d jobs, which is the most allowed: remove one first", len(jobs))
	} else if job.Schedule, err = t.schedule(in); err != nil {
		return "", err
	} else if job, err = Add(ctx, t.store, job); err != nil {
		return "", err
	}
	runners, _ := t.store.Runners(ctx) // the job is added whatever this says
	return "Added job " + describe(job, runners), nil
}

func (t tool) schedule(in ToolArgs) (s Schedule, err error) {
	s = Schedule{Every: time.Duration(in.EverySeconds) * time.Second, Expr: strings.TrimSpace(in.CronExpr), TZ: cmp.Or(in.TZ, t.tz)}
	if in.At != "" {
		s.At, err = ParseAt(in.At, s.TZ)
	}
	return s, err
}

func (t tool) owned(ctx context.Context, owner string) ([]Job, error) {
	jobs, err := t.store.List(ctx)
	return slices.DeleteFunc(jobs, func(job Job) bool { return job.Chat.Owner != owner }), err
}

func (t tool) list(ctx context.Context, owner string) (string, error) {
	jobs, err := t.owned(ctx, owner)
	if err != nil || len(jobs) == 0 {
		return "There are no jobs.", err
	}
	runners, err := t.store.Runners(ctx)
	var b strings.Builder
	for _, job := range jobs {
		b.WriteString("- " + describe(job, runners) + "\n")
	}
	return b.String(), err
}

func describe(job Job, runners []Runner) string {
	s := fmt.Sprintf("%s: %q, %v, for %v.", job.ID, text.Short(job.Message, 300), job.Schedule, job.Chat.Address)
	if job.LastError != "" { // the cause is for the operator
		s += " Its last run failed."
	}
	switch {
	case job.Disabled || job.Next.IsZero():
		return s + " It will not run again."
	case !served(runners, job):
		return s + " Due " + job.Schedule.format(job.Next) + ". " + noSchedulerNote
	default:
		return s + " Next run " + job.Schedule.format(job.Next) + "."
	}
}
