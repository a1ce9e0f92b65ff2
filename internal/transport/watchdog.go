package transport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

const (
	defaultIdle  = 5 * time.Minute
	defaultReply = 20 * time.Minute
)

var errFlood = errors.New("it sends on and on, and adds nothing to the reply")

// A watchdog cancels a request that stays silent or makes no progress, and ends one that
// floods us with nothing. Keep-alives end a silence, but only content is progress.
// Its clock runs only while we wait for the server, so a slow consumer is not
// mistaken for a slow vendor.
type watchdog struct {
	body     io.Reader
	sink     Sink
	cancel   func()
	maxReply int // twice this is a flood: weeks of real keep-alives, and more than any one event

	// A negative timeout means none.
	idleTimeout  time.Duration // the longest silence
	replyTimeout time.Duration // the longest wait for progress

	// The sink sees nothing of a body that is one JSON value until all of it has come,
	// so there every byte but white space is progress.
	readingWhole bool

	size   int           // of the sink's reply, when it last grew
	filler int           // bytes read since then
	waited time.Duration // since the last progress

	timer     *time.Timer
	timesIdle bool // the timer was last set to idleTimeout, and not to what was left of replyTimeout
	fired     atomic.Bool
}

// setTimeouts takes the timeouts for a reply that is streamed, or for one that is not.
func (w *watchdog) setTimeouts(opts *catalog.Options, stream bool) {
	w.idleTimeout, w.replyTimeout = -1, cmp.Or(opts.ReplyTimeout, defaultReply)
	if !stream {
		return
	}
	w.idleTimeout = cmp.Or(opts.IdleTimeout, defaultIdle)
	// A default must not cut short a silence that the host has allowed.
	if opts.ReplyTimeout == 0 && (w.idleTimeout < 0 || w.idleTimeout > defaultReply) {
		w.replyTimeout = w.idleTimeout
	}
}

// start sets the timer to whichever timeout would pass first.
func (w *watchdog) start() {
	left := w.replyTimeout - w.waited
	w.timesIdle = w.idleTimeout >= 0 && (w.replyTimeout < 0 || w.idleTimeout <= left)
	switch {
	case w.timesIdle:
		w.cancelAfter(w.idleTimeout)
	case w.replyTimeout >= 0:
		w.cancelAfter(left)
	}
}

func (w *watchdog) cancelAfter(d time.Duration) {
	switch {
	case d <= 0: // a read that returns at once could outrun a timer
		w.fire()
	case w.timer == nil:
		w.timer = time.AfterFunc(d, w.fire)
	default:
		w.timer.Reset(d)
	}
}

func (w *watchdog) fire() {
	w.fired.Store(true)
	w.cancel()
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// timedOut returns the error for the timeout that has passed.
func (w *watchdog) timedOut(kind error) error {
	if w.timesIdle {
		return &nanoagent.ProviderError{Kind: kind, Message: fmt.Sprintf("timed out: nothing came for %v", w.idleTimeout), Hint: "see Options.IdleTimeout"}
	}
	return &nanoagent.ProviderError{Kind: kind, Message: fmt.Sprintf("timed out: no content came for %v", w.replyTimeout), Hint: "see Options.ReplyTimeout"}
}

// expectWhole notes that a JSON value has begun to arrive.
func (w *watchdog) expectWhole() { w.readingWhole, w.waited = true, 0 }

func (w *watchdog) Read(p []byte) (int, error) {
	if size := w.sink.Size(); size != w.size {
		w.size, w.filler, w.waited = size, 0, 0
	}
	if w.filler/2 > w.maxReply {
		return 0, errFlood
	}
	began := time.Now()
	w.start()
	n, err := w.body.Read(p)
	w.stop()
	w.filler += n
	w.waited += time.Since(began)
	if w.readingWhole && len(bytes.TrimSpace(p[:n])) > 0 {
		w.waited = 0
	}
	return n, err
}

// rest copies what remains of the body, within limit in all.
func (w *watchdog) rest(dst io.Writer, limit time.Duration) {
	w.cancelAfter(limit)
	defer w.stop()
	_, _ = io.CopyN(dst, w.body, maxErrorBody) // what came in time is all that is wanted
}
