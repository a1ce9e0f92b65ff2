package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Measurement is what a client prints.
type Measurement struct {
	CPU, Wall time.Duration
	PeakMiB   float64
}

// An Env is what a client builds its agent from.
type Env struct {
	Workload
	BaseURL string

	result string
	limits atomic.Int64 // summed, to show that arguments were decoded
}

// Tool is the body of every tool.
func (e *Env) Tool(q Query) string {
	e.limits.Add(int64(q.Limit))
	return e.result
}

// A Run does one run and returns the answer, gathered from deltas if it was streamed.
type Run func(ctx context.Context) (string, error)

// Main measures a client: CLIENT WORKLOAD URL [CPUPROFILE].
func Main(build func(*Env) (Run, error)) {
	if len(os.Args) < 3 {
		log.Fatal("usage: client WORKLOAD URL [CPUPROFILE]")
	}
	w, ok := Find(os.Args[1])
	if !ok {
		log.Fatalf("no workload %q", os.Args[1])
	}
	env := &Env{Workload: w, BaseURL: os.Args[2] + "/" + w.Name + "/v1", result: w.Result()}
	run, err := build(env)
	if err == nil {
		err = env.measure(run)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (e *Env) measure(run Run) error {
	want := e.Answer()
	checked := func() error {
		got, err := run(context.Background())
		if err == nil && got != want {
			err = fmt.Errorf("the answer is %.60q (%d bytes)", got, len(got))
		}
		return err
	}
	if err := checked(); err != nil { // one-time set-up is not what a service pays for
		return err
	}
	if len(os.Args) > 3 {
		f, err := os.Create(os.Args[3])
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	runtime.GC()
	errs := make([]error, e.Runs)
	before, began := usage(), time.Now()
	var wg sync.WaitGroup
	for i := range errs {
		if e.AtOnce {
			wg.Go(func() { errs[i] = checked() })
		} else {
			errs[i] = checked()
		}
	}
	wg.Wait()
	m := usage()
	m.CPU, m.Wall = m.CPU-before.CPU, time.Since(began)
	if got, want := e.limits.Load(), int64((e.Runs+1)*e.Steps*(e.Steps-1)/2); got != want {
		errs = append(errs, fmt.Errorf("the tools' arguments sum to %d, want %d", got, want))
	}
	return errors.Join(append(errs, json.NewEncoder(os.Stdout).Encode(m))...)
}

func usage() Measurement {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		log.Fatal(err)
	}
	perMiB := float64(1 << 10)
	if runtime.GOOS == "darwin" {
		perMiB = 1 << 20
	}
	return Measurement{CPU: time.Duration(u.Utime.Nano() + u.Stime.Nano()), PeakMiB: float64(u.Maxrss) / perMiB}
}
