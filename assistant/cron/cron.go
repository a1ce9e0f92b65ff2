// Package cron keeps scheduled prompts and fires them.
//
// A [Store] keeps the jobs, a [Scheduler] fires them, and [NewTool] lets a model
// manage its own. Jobs survive a restart, one that was missed runs once, and
// none overlaps itself, however many processes share the store.
package cron

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Errors of [Add] and [Remove].
var (
	ErrExists   = errors.New("a job with this id exists")
	ErrNotFound = errors.New("there is no such job")
)

const maxMessageBytes = 16 << 10

// A Job is a prompt, when to run it, and the chat that gets the result.
type Job struct {
	ID       string   `json:"id"`
	Name     string   `json:"name,omitempty"`
	Chat     bus.Chat `json:"chat"`
	Message  string   `json:"message"`
	Schedule Schedule `json:"schedule"`
	Disabled bool     `json:"disabled,omitempty"`

	Created time.Time `json:"created"`

	// Next is when the job is due. It moves on only when that run has ended.
	// Zero means never: a job whose last run failed is kept to say so.
	Next      time.Time `json:"next,omitzero"`
	LastRun   time.Time `json:"last_run,omitzero"`
	LastError string    `json:"last_error,omitempty"`

	// ClaimedBy is the [Runner] that is running the job, or that died doing so.
	ClaimedBy string `json:"claimed_by,omitempty"`
}

// DueBy reports whether the job should have begun by t.
func (j Job) DueBy(t time.Time) bool { return !j.Disabled && !j.Next.IsZero() && !j.Next.After(t) }

// A Runner is a running [Scheduler].
type Runner struct {
	ID       string   `json:"id"`
	Channels []string `json:"channels,omitempty"` // whose jobs it fires; none means all
}

func (r Runner) serves(job Job) bool {
	return len(r.Channels) == 0 || slices.Contains(r.Channels, job.Chat.Channel)
}

// A Store keeps jobs for any number of goroutines and processes. A change is
// durable when it returns. What cannot be read is an error, and is never overwritten.
type Store interface {
	// Insert adds a job as it is, or returns [ErrExists]. Callers use [Add].
	Insert(ctx context.Context, job Job) error

	// List returns every job, in the order they were inserted.
	List(ctx context.Context) ([]Job, error)

	// Due returns the jobs that are [Job.DueBy] t. It is called every second.
	Due(ctx context.Context, t time.Time) ([]Job, error)

	// Update calls change once on each of these jobs that exists, and stores the
	// result, or removes the job if change returns false. It is all or nothing, and
	// nobody else changes the jobs meanwhile. change leaves the ID alone.
	Update(ctx context.Context, ids []string, change func(*Job) (keep bool)) error

	// Announce lists r among the Runners. A runner repeats it every 10 seconds.
	Announce(ctx context.Context, r Runner) error

	// Withdraw undoes Announce.
	Withdraw(ctx context.Context, id string) error

	// Runners returns those announced and alive. One that died is gone within a minute.
	Runners(ctx context.Context) ([]Runner, error)
}

// Add checks a job, and stores it. ID, Name, Created and Next are filled in if
// they are empty. A job whose time has passed runs as soon as it can.
func Add(ctx context.Context, store Store, job Job) (Job, error) {
	now := time.Now().Round(0)
	next, err := job.Schedule.firstRun(now)
	if err = cmp.Or(err, job.checkContent()); err != nil {
		return Job{}, err
	}
	if job.ID == "" {
		job.ID = strings.ToLower(rand.Text()[:10])
	}
	if job.Name == "" {
		job.Name = text.Short(strings.Join(strings.Fields(job.Message), " "), 60)
	}
	if job.Created.IsZero() {
		job.Created = now
	}
	if job.Next.IsZero() {
		job.Next = next
	}
	return job, store.Insert(ctx, job)
}

func (j Job) checkContent() error {
	switch {
	case text.Blank(j.Message):
		return errors.New("a job needs a message")
	case len(j.Message) > maxMessageBytes:
		return fmt.Errorf("a job's message is at most %d bytes", maxMessageBytes)
	case j.Chat.Channel == "" || j.Chat.Chat == "":
		return errors.New("a job needs a chat for its result")
	}
	return nil
}

// Remove removes a job, whoever owns it. A run that has begun goes on.
func Remove(ctx context.Context, store Store, id string) error {
	return removeIf(ctx, store, id, func(*Job) bool { return true })
}

func removeIf(ctx context.Context, store Store, id string, may func(*Job) bool) error {
	removed := false
	err := store.Update(ctx, []string{id}, func(job *Job) bool {
		removed = may(job)
		return !removed
	})
	if err == nil && !removed {
		err = fmt.Errorf("%w: %q", ErrNotFound, text.Short(id, 100))
	}
	return err
}

// HasScheduler reports whether a scheduler that would fire job is running.
func HasScheduler(ctx context.Context, store Store, job Job) (bool, error) {
	runners, err := store.Runners(ctx)
	return served(runners, job), err
}

func served(runners []Runner, job Job) bool {
	return slices.ContainsFunc(runners, func(r Runner) bool { return r.serves(job) })
}
