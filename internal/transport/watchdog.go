package transport

import (
	"errors"
	"io"
	"sync/atomic"
	"time"
)

var errFlood = errors.New("it sends on and on, and adds nothing to the reply")

// A watchdog cancels a request that stays silent, and ends one that floods us with
// nothing. Its timer runs only while we wait for the server, so a slow consumer
// is not mistaken for a slow vendor.
type watchdog struct {
	body    io.Reader
	limit   time.Duration
	setting string
	cancel  func()
	timer   *time.Timer
	fired   atomic.Bool

	sink     Sink
	size     int // of the sink's reply, when it last grew
	filler   int // bytes read since then
	maxReply int // twice this is a flood: weeks of real keep-alives, and more than any one event
}

func (w *watchdog) start() {
	switch {
	case w.limit < 0:
	case w.timer == nil:
		w.timer = time.AfterFunc(w.limit, func() { w.fired.Store(true); w.cancel() })
	default:
		w.timer.Reset(w.limit)
	}
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *watchdog) Read(p []byte) (int, error) {
	if size := w.sink.Size(); size != w.size {
		w.size, w.filler = size, 0
	}
	if w.filler/2 > w.maxReply {
		return 0, errFlood
	}
	w.start()
	defer w.stop()
	n, err := w.body.Read(p)
	w.filler += n
	return n, err
}

// rest copies what remains of the body, within limit in all.
func (w *watchdog) rest(dst io.Writer, limit time.Duration) {
	w.limit = limit
	w.start()
	defer w.stop()
	_, _ = io.CopyN(dst, w.body, maxErrorBody) // what came in time is all that is wanted
}
