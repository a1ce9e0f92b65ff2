package assistant

import (
	"context"
	"errors"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
)

// adopt gives chat's owner the conversation and jobs that were kept with the chat's
// own name as their owner: those imported before the owner could be known, or
// from before the account was listed in "owners".
func (s *Storage) adopt(ctx context.Context, chat bus.Chat) error {
	key := chat.Key()
	old := nanoagent.Key{Owner: key.ID, ID: key.ID}
	if key == old {
		return nil
	}
	if tail, err := s.Sessions.Tail(ctx, old); err != nil || len(tail) == 0 {
		return err
	}
	if tail, err := s.Sessions.Tail(ctx, key); err != nil || len(tail) > 0 {
		return err
	}
	if err := s.adoptJobs(ctx, chat); err != nil {
		return err
	}
	var records []nanoagent.Record
	for rec, err := range s.Sessions.Records(ctx, old, 0) {
		if err != nil {
			return err
		}
		records = append(records, rec)
	}
	lease, err := s.Sessions.Hold(ctx, key)
	if err != nil {
		return err
	}
	if err := errors.Join(lease.Append(ctx, records...), lease.Release()); err != nil {
		return err
	}
	return s.Sessions.Delete(ctx, old)
}

func (s *Storage) adoptJobs(ctx context.Context, chat bus.Chat) error {
	jobs, err := s.Cron.List(ctx)
	var ids []string
	for _, job := range jobs {
		if job.Chat == (bus.Chat{Owner: chat.String(), Address: chat.Address}) {
			ids = append(ids, job.ID)
		}
	}
	if ids == nil {
		return err
	}
	return s.Cron.Update(ctx, ids, func(job *cron.Job) bool {
		job.Chat = chat
		return true
	})
}
