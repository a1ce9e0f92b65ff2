package afteranswer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
)

// answerThen returns a turn that answers at once, and then consolidates unless it has been cancelled.
func answerThen(consolidate func(context.Context)) func(context.Context) events {
	return func(ctx context.Context) events {
		return func(yield func(nanoagent.Event, error) bool) {
			if yield(nanoagent.Event{Kind: nanoagent.EventConsolidate, Answered: new(nanoagent.Result)}, nil) {
				consolidate(ctx)
			}
		}
	}
}

func drain(stream events) (last error) {
	for _, err := range stream {
		last = err
	}
	return last
}

func TestConsolidationsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group
		begun := make(chan struct{}, 2*maxRunning)
		turn := answerThen(func(ctx context.Context) { begun <- struct{}{}; <-ctx.Done() })
		for i := range maxRunning + 10 {
			go drain(g.Stream(t.Context(), nanoagent.Key{ID: fmt.Sprint(i)}, nil, turn)) //nolint:errcheck // these turns cannot fail
		}
		synctest.Wait()
		g.Close(time.Second)
		if err := drain(g.Stream(t.Context(), nanoagent.Key{}, nil, turn)); err != nil || len(begun) != maxRunning {
			t.Errorf("%d began, and the last turn gave %v", len(begun), err)
		}
	})
}

func TestCloseGivesUpOnAModelThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group
		go drain(g.Stream(t.Context(), nanoagent.Key{}, nil, answerThen(func(context.Context) { time.Sleep(time.Hour) }))) //nolint:errcheck // it cannot fail
		synctest.Wait()
		began := time.Now()
		if g.Close(time.Second); time.Since(began) != time.Second {
			t.Errorf("Close took %v on the fake clock", time.Since(began))
		}
		time.Sleep(time.Hour)
	})
}

func TestAPanicAfterTheAnswerIsLogged(t *testing.T) {
	var g Group
	var log strings.Builder
	err := drain(g.Stream(t.Context(), nanoagent.Key{}, slog.New(slog.NewTextHandler(&log, nil)), answerThen(func(context.Context) { panic("boom") })))
	if err != nil || !strings.Contains(log.String(), "boom") || len(g.running) > 0 {
		t.Errorf("got %v with %d running, and the log %q", err, len(g.running), log.String())
	}
}

func TestATurnKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tooLong := errors.New("too long")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, tooLong)
		defer cancel()
		err := drain(new(Group).Stream(ctx, nanoagent.Key{}, nil, func(ctx context.Context) events {
			return func(yield func(nanoagent.Event, error) bool) {
				<-ctx.Done()
				yield(nanoagent.Event{Kind: nanoagent.EventResult}, ctx.Err())
			}
		}))
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(context.Cause(ctx), tooLong) {
			t.Errorf("got %v, with the cause %v", err, context.Cause(ctx))
		}
	})
}
