package results

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"
)

const (
	baseMemoryBytes    = 128 << 20 // what any query may use
	memoryPerInputByte = 16        // and how much more for each byte of its input, which is far larger once decoded
	smallQueryBytes    = 32 << 20  // what a query may use without waiting for its turn

	stepsPerClockRead = 8
	heapReadInterval  = time.Millisecond
	smallRequestBytes = 1 << 20 // an allocation that the next reading of the heap will notice soon enough
)

// A meter stops a query that takes too much time or memory. It is the query's context, because
// gojq has no limits of its own but asks its context for Done before each instruction.
//
// Go does not count memory by goroutine, so the meter watches how much the whole heap grows. Large queries
// run one at a time, which keeps one from being blamed for another, and bounds their sum.
type meter struct {
	context.Context
	cancel context.CancelCauseFunc

	largeQuery chan struct{}
	isLarge    bool // it holds largeQuery

	limit, baseline  int
	started, checked time.Time
	steps            int
	patterns         map[string]*pattern
}

func newMeter(ctx context.Context, largeQuery chan struct{}, inputBytes int) *meter {
	m := &meter{largeQuery: largeQuery, limit: baseMemoryBytes + memoryPerInputByte*inputBytes,
		baseline: heapBytes(), started: time.Now(), patterns: map[string]*pattern{}}
	m.Context, m.cancel = context.WithCancelCause(ctx)
	return m
}

// Done counts a step of the query. Only the query's goroutine may call it.
func (m *meter) Done() <-chan struct{} {
	if m.steps++; m.steps%stepsPerClockRead == 0 && time.Since(m.checked) >= heapReadInterval {
		m.check(0)
	}
	return m.Context.Done()
}

// step counts a step of work outside gojq, and reports whether the query may go on.
func (m *meter) step() bool {
	m.Done()
	return m.Err() == nil
}

// stopped returns why the query must end, or nil.
func (m *meter) stopped() error { return context.Cause(m.Context) }

// reserve stops the query unless it has room for that many more bytes.
func (m *meter) reserve(bytes int) {
	if bytes > smallRequestBytes {
		m.check(bytes)
	}
}

func (m *meter) check(wanted int) {
	if m.checked = time.Now(); m.checked.Sub(m.started) > workTimeout {
		m.cancel(fmt.Errorf("the query needs more than %v; make it do less work", workTimeout))
	}
	exceeds := func(limit int) bool { return m.Err() == nil && heapBytes()-m.baseline+wanted > limit }
	if wanted > m.limit {
		m.outOfMemory()
	}
	if !m.isLarge && exceeds(smallQueryBytes) {
		m.awaitTurn()
	}
	// Garbage must not count. The margin keeps a query that is just under its limit from forcing one collection after another.
	if exceeds(m.limit + m.limit/4) {
		runtime.GC()
		if exceeds(m.limit) {
			m.outOfMemory()
		}
	}
}

func (m *meter) outOfMemory() {
	m.cancel(fmt.Errorf("the query needs more than %d MiB of memory; select less, or select it earlier", m.limit>>20))
}

// awaitTurn waits until no other large query runs. The wait is not part of the query's time.
func (m *meter) awaitTurn() {
	asked := time.Now()
	select {
	case m.largeQuery <- struct{}{}:
		m.isLarge, m.started = true, m.started.Add(time.Since(asked))
		m.baseline = max(m.baseline, heapBytes()-smallQueryBytes)
	case <-m.Context.Done():
	}
}

// close ends the query's turn. Garbage that it left would count as the next one's baseline, and so raise its limit.
func (m *meter) close() {
	m.cancel(nil)
	if !m.isLarge {
		return
	}
	if heapBytes()-m.baseline > baseMemoryBytes/2 {
		runtime.GC()
	}
	<-m.largeQuery
}

func heapBytes() int {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}
