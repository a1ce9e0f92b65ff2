package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/afteranswer"
	"github.com/nanoagent/nanoagent/internal/retry"
)

var channelName = regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)

// A Gateway connects channels to agents.
type Gateway struct {
	opts   Options
	log    *slog.Logger
	routes map[string]*route
	local  bool // every channel is a console

	running    atomic.Bool
	contactsMu sync.Mutex

	consolidations atomic.Pointer[afteranswer.Group] // nil outside Run, when nothing could see one to its end
}

type route struct {
	Route
	info    bus.Info
	console bus.Console // nil on a platform
	editor  bus.Editor  // nil if replies do not stream
}

// New checks opts. It opens nothing and starts nothing.
func New(opts Options) (*Gateway, error) {
	if opts.Dir == "" || opts.Agent == nil {
		return nil, errors.New("a gateway needs Options.Dir and Options.Agent")
	}
	opts.Limits = opts.Limits.withDefaults()
	g := &Gateway{opts: opts, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), routes: map[string]*route{}, local: len(opts.Routes) > 0}
	for _, given := range opts.Routes {
		if given.Channel == nil {
			return nil, errors.New("a route has no channel")
		}
		r := &route{Route: given, info: given.Channel.Info()}
		if name := r.info.Name; !channelName.MatchString(name) || g.routes[name] != nil {
			return nil, fmt.Errorf("the channel name %q is repeated, or is not 1 to 32 of a-z 0-9 _ -", name)
		}
		r.info.EditEvery = cmp.Or(max(r.info.EditEvery, 0), time.Second)
		r.info.TypingEvery = cmp.Or(max(r.info.TypingEvery, 0), 4*time.Second)
		r.console, _ = r.Channel.(bus.Console)
		if r.info.Metered {
			r.Progress, r.ToolHints = false, false
		} else if !r.NoStreaming {
			r.editor, _ = r.Channel.(bus.Editor)
		}
		g.routes[r.info.Name] = r
		g.local = g.local && r.console != nil
	}
	return g, nil
}

func (g *Gateway) inDir(f func(*os.Root) error) error {
	if err := os.MkdirAll(g.opts.Dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(g.opts.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return f(root)
}

// A server is one call of Run.
type server struct {
	*Gateway
	journal *journal

	intake context.Context // ends when nothing new should begin
	work   context.Context // ends when the drain is over
	stop   context.CancelFunc
	abort  context.CancelFunc

	intakes, workers, claims sync.WaitGroup
	alive                    atomic.Int32 // channels

	mu      sync.Mutex
	changed *sync.Cond // an inbox has shrunk, or intake has ended
	lanes   map[bus.Address]*lane
	queued  map[string]int           // inbox entries, by channel
	leads   map[string]time.Duration // the latest lane.lead, by channel, since a button press has no time
	alarms  map[bus.Address]alarm
	failure error
}

// Run serves until ctx ends or a console's input does, drains, and returns nil.
// It returns [ErrRunning], or an error if the queues cannot be kept or every
// channel has failed for good; one that fails beside others is only logged.
func (g *Gateway) Run(ctx context.Context) error {
	if g.running.Swap(true) {
		return ErrRunning
	}
	defer g.running.Store(false)
	if err := os.MkdirAll(g.opts.Dir, 0o700); err != nil {
		return err
	}
	j, err := openJournal(g.opts.Dir, g.local)
	if err != nil {
		return err
	}
	s := &server{Gateway: g, journal: j, lanes: map[bus.Address]*lane{}, queued: map[string]int{}, leads: map[string]time.Duration{}}
	g.consolidations.Store(new(afteranswer.Group))
	s.alarms = map[bus.Address]alarm{}
	s.changed = sync.NewCond(&s.mu)
	s.intake, s.stop = context.WithCancel(ctx)
	s.work, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.start(); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
		s.fail(err)
	}
	<-s.intake.Done()
	s.drain()
	return errors.Join(s.failure, j.db.Close())
}

func (s *server) start() error {
	if !s.local {
		if err := s.claim(); err != nil {
			return err
		}
		if err := s.markFormerContacts(); err != nil {
			return err
		}
	}
	if err := s.recover(); err != nil {
		return err
	}
	if !s.local { // a console should start at once
		s.commit(forgetOld)
	}
	s.alive.Store(int32(len(s.routes)))
	for _, r := range s.routes {
		if r.console == nil && len(r.AllowFrom) == 0 {
			s.log.Warn("nobody is allowed in: the allow-list is empty", "channel", r.info.Name)
		}
		s.collectPost(r)
		s.intakes.Go(func() { s.supervise(r) })
		s.every(time.Second, func() {
			s.collectPost(r) // first, so that a result which came in time beats its time-out
			s.wakeDue(r)
		})
	}
	s.every(time.Hour, func() { s.commit(forgetOld) })
	if s.opts.Cron != nil {
		s.intakes.Go(s.schedule)
	}
	if s.opts.Heartbeat > 0 {
		s.intakes.Go(s.heartbeats)
	}
	return nil
}

func (s *server) every(period time.Duration, f func()) {
	s.intakes.Go(func() {
		for retry.Sleep(s.intake, period) {
			f()
		}
	})
}

// recover queues what the last run left. What belongs to a channel that is now
// turned off stays on disk until it is back.
func (s *server) recover() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.journal.read(func(t *txn) {
		each(t, inbox, "", func(key string, e *entry) {
			if e.key, e.recovered = key, true; e.Kind == kindNote || s.routes[e.Chat.Channel] != nil {
				s.lane(e.Chat.Address).add(e)
			}
		})
		each(t, meta, alarmPrefix, func(_ string, a *alarm) { s.alarms[a.Chat.Address] = *a })
		each(t, outbox, "", func(key string, p *parcel) {
			if p.key = key; s.routes[p.To.Channel] != nil {
				l := s.lane(p.To)
				l.outbox, p.draft = append(l.outbox, p), l.leftDraft(t, p.ID)
			}
		})
	})
	if err != nil {
		return err
	}
	for _, l := range s.lanes {
		l.stir()
	}
	return nil
}

func (s *server) drain() {
	timer := time.AfterFunc(s.opts.Limits.Drain, s.abort)
	defer timer.Stop()
	s.mu.Lock()
	s.changed.Broadcast()
	s.mu.Unlock()
	s.intakes.Wait()
	s.workers.Wait() // by now only workers start workers
	s.consolidations.Swap(nil).Close(s.opts.Limits.Grace)
	s.abort()
	s.claims.Wait()
}

// fail stops the gateway at once.
func (s *server) fail(err error) {
	s.mu.Lock()
	if s.failure == nil {
		s.failure = err
	}
	s.mu.Unlock()
	s.stop()
	s.abort()
}

// commit writes to the journal, and stops the gateway if it cannot: going on
// would lose messages or repeat them.
func (s *server) commit(apply func(*txn)) bool {
	err := s.journal.write(apply)
	if err != nil {
		s.fail(fmt.Errorf("storing the queues: %w", err))
	}
	return err == nil
}

// supervise keeps a channel running.
func (s *server) supervise(r *route) {
	h := &host{server: s, route: r, log: s.log.With("channel", r.info.Name)}
	for failures := 0; ; failures++ {
		began := time.Now()
		err := r.Channel.Run(s.intake, h)
		switch {
		case s.intake.Err() != nil:
			return
		case err == nil && r.console != nil:
			s.stop()
			return
		case err == nil:
			return
		case errors.Is(err, bus.ErrPermanent):
			h.log.Error("the channel has stopped", "error", err)
			if s.alive.Add(-1) == 0 || r.console != nil {
				s.fail(fmt.Errorf("channel %s: %w", r.info.Name, err))
			}
			return
		case time.Since(began) > time.Minute:
			failures = 0
		}
		wait := backoff(err, failures, 2*time.Minute)
		h.log.Warn("the channel failed, and will be started again", "error", err, "wait", wait)
		if !retry.Sleep(s.intake, wait) {
			return
		}
	}
}

// backoff returns the wait after a failure that followed others.
func backoff(err error, others int, most time.Duration) time.Duration {
	if e, ok := errors.AsType[*bus.RetryError](err); ok && e.Wait > 0 {
		return e.Wait
	}
	return retry.Backoff(250*time.Millisecond, most, others)
}
