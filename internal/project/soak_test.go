//go:build linux

package project

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

// modelOf names a model for each protocol, whose rules the fake vendor applies.
var modelOf = map[provider.Protocol]string{
	provider.Chat:      "deepseek/deepseek-chat",
	provider.Responses: "openai/gpt-5",
	provider.Anthropic: "anthropic/claude-sonnet-4-5",
	provider.Gemini:    "gemini/gemini-2.5-flash",
}

const (
	soakWorkers = 16
	soakRounds  = 10 // the first two warm up
	soakSeed    = 9
)

var (
	soakProtocols = []provider.Protocol{provider.Chat, provider.Responses, provider.Anthropic, provider.Gemini}
	soakTools     = []string{"none", "echo", "remember", "panic", "sleep", "pay"}
	soakFaults    = []string{"none", "429", "cut", "drop", "stall", "outage", "overflow", "cancel", "break"}
	soakPlan      = regexp.MustCompile(`turn (\d+) tool=(\w+) fault=(\w+)`)
)

// For the long run: TMPDIR=/dev/shm NANOAGENT_SOAK_TURNS=100000 go test -v -run 'Soak$' ./internal/project
func TestSoak(t *testing.T) {
	turns, err := strconv.Atoi(cmp.Or(os.Getenv("NANOAGENT_SOAK_TURNS"), "400"))
	if err != nil || turns < 400 {
		t.Fatal("NANOAGENT_SOAK_TURNS must be a number, at least 400")
	}
	s := newSoak(t)
	idle := s.measure(gauges{goroutines: runtime.NumGoroutine(), files: openFiles(t)})
	var warm gauges
	for round := range soakRounds {
		from, to := turns*round/soakRounds, turns*(round+1)/soakRounds
		var workers sync.WaitGroup
		for w := range soakWorkers {
			workers.Go(func() {
				for n := from + w; n < to && !t.Failed(); n += soakWorkers {
					if err := s.turn(n); err != nil {
						t.Errorf("turn %d: %v", n, err)
					}
				}
			})
		}
		workers.Wait()
		now := s.measure(idle)
		t.Logf("%6d turns: %+v", to, now)
		if round < 2 {
			warm = now
		}
		// The allowance is 6 bytes a turn in the long run.
		if now.goroutines > idle.goroutines || now.files > idle.files || now.heapKiB > warm.heapKiB+512 {
			t.Errorf("a leak: it began at %+v, and was at %+v when warm", idle, warm)
		}
		if t.Failed() {
			return
		}
	}
	s.checkStores()
	t.Log(s.counts)
	for _, want := range []string{
		"retry: rate limited", "retry: the reply broke off", "retry: the vendor is unreachable or overloaded", "reset", "consolidate",
		"tool panic", "tool sleep", "tool pay", "approved", "declined", "ended stall", "ended outage", "ended cancel", "broke",
	} {
		if s.counts[want] == 0 {
			t.Errorf("%q never happened", want)
		}
	}
}

type soak struct {
	t       *testing.T
	agent   nanoagent.Agent
	options provider.Options

	mu     sync.Mutex
	counts map[string]int
}

func newSoak(t *testing.T) *soak {
	dir := t.TempDir()
	sessions, err1 := filestore.OpenSessions(filepath.Join(dir, "sessions"))
	memory, err2 := filestore.OpenMemory(filepath.Join(dir, "memory"))
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	s := &soak{t: t, counts: map[string]int{}}
	// With a pool that can be emptied, any connection that stays is a leak.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: soakWorkers}}
	s.options = provider.Options{BaseURL: startSoakVendor(t), APIKey: "test", HTTPClient: client}

	tool := func(name string, work func(context.Context) error) *nanoagent.FuncTool[struct{}, string] {
		return nanoagent.NewTool(name, "", func(ctx context.Context, _ struct{}) (string, error) {
			s.count("tool " + name)
			return "done", work(ctx)
		})
	}
	echo := tool("echo", func(context.Context) error { return nil })
	echo.ReadOnly = true
	sleep := tool("sleep", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	sleep.Timeout = time.Millisecond
	pay := tool("pay", func(context.Context) error { return nil })
	pay.NeedsApproval = func(struct{}) bool { return true }
	crash := tool("panic", func(context.Context) error { panic("injected") })

	s.agent = nanoagent.Agent{
		Tools: nanoagent.NewRegistry(append(recall.Tools(memory), echo, sleep, pay, crash)...),
		Store: sessions, Memory: memory,
		Limits: nanoagent.Limits{MemoryWindow: 16, RetryDelay: time.Millisecond},
	}
	return s
}

func (s *soak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

// session makes a new provider each time, as a host with many tenants may.
func (s *soak) session(key nanoagent.Key, protocol provider.Protocol, impatient bool) (*nanoagent.Session, error) {
	agent, options := s.agent, s.options
	options.Protocol = protocol
	if impatient { // only where a stall is planned, so that a slow machine fails no other turn
		options.IdleTimeout, options.ReplyTimeout, agent.Limits.Retries = 20*time.Millisecond, 20*time.Millisecond, -1
	}
	var err error
	agent.Provider, err = provider.New(modelOf[protocol], options)
	return agent.Session(key), err
}

// turn plays the turn that the seed plans for n. Workers meet on sessions, and
// a session moves between vendors. One user in eight stays for the whole run.
func (s *soak) turn(n int) error {
	random := rand.New(rand.NewPCG(soakSeed, uint64(n)))
	user := random.IntN(24)
	key := nanoagent.Key{Owner: fmt.Sprint("user-", user), ID: "chat"}
	if user%8 != 0 {
		key.Owner += fmt.Sprint("-", n/500)
	}
	protocol, tool, fault := soakProtocols[random.IntN(len(soakProtocols))], soakTools[random.IntN(len(soakTools))], "none"
	if random.IntN(2) == 0 {
		fault = soakFaults[random.IntN(len(soakFaults))]
	}
	if tool == "pay" && slices.Contains([]string{"stall", "outage", "overflow", "cancel", "break"}, fault) {
		fault = "drop" // it strikes after the decision, which must end in an answer
	}
	session, err := s.session(key, protocol, fault == "stall")
	if err != nil {
		return err
	}
	msg := nanoagent.User(fmt.Sprintf("turn %d tool=%s fault=%s", n, tool, fault))
	msg.ID = strconv.Itoa(n)

	var res *nanoagent.Result
	if fault == "cancel" || fault == "break" || random.IntN(3) > 0 {
		res, err = s.stream(session, msg, fault, random.IntN(4))
	} else {
		res, err = session.Run(s.t.Context(), []nanoagent.Message{msg})
	}
	switch {
	case res == nil:
		s.count("broke")
	case err == nil:
		if want := "Answer to " + msg.ID + "."; res.Text() != want {
			return fmt.Errorf("%q got the answer %q over %s", msg.Text(), res.Text(), protocol)
		}
		s.count("answered")
	case errors.Is(err, nanoagent.ErrPaused):
		return s.decide(session, res.Pending[0].ID, random.IntN(2) == 0)
	case fault == "cancel" && errors.Is(err, context.Canceled),
		fault == "overflow" && errors.Is(err, nanoagent.ErrContextFull), // there was nothing to shorten
		(fault == "stall" || fault == "outage") && nanoagent.Retryable(err):
		s.count("ended " + fault) // the session's next message closes the turn
	default:
		return fmt.Errorf("%q: %w", msg.Text(), err)
	}
	return nil
}

// stream cancels or breaks at the given event, or at the text before which the vendor hangs.
func (s *soak) stream(session *nanoagent.Session, msg nanoagent.Message, fault string, at int) (*nanoagent.Result, error) {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	for e, err := range session.Stream(ctx, []nanoagent.Message{msg}) {
		switch e.Kind {
		case nanoagent.EventResult:
			return e.Result, err
		case nanoagent.EventReset, nanoagent.EventConsolidate:
			s.count(string(e.Kind))
		case nanoagent.EventRetry:
			if failure, ok := errors.AsType[*nanoagent.ProviderError](e.Err); ok {
				s.count("retry: " + failure.Kind.Error())
			}
		}
		if at--; at >= 0 && e.Kind != nanoagent.EventText {
			continue
		}
		switch fault {
		case "cancel":
			cancel()
		case "break":
			return nil, nil
		}
	}
	return new(nanoagent.Result), errors.New("the stream had no result")
}

func (s *soak) decide(session *nanoagent.Session, id string, approve bool) error {
	switch _, err := session.Resume(s.t.Context(), nanoagent.Decision{ID: id, Approve: approve}); {
	case errors.Is(err, nanoagent.ErrUnknownDecision): // another worker's message came first
		s.count("voided")
	case err != nil:
		return err
	case approve:
		s.count("approved")
	default:
		s.count("declined")
	}
	return nil
}

// checkStores reads every transcript back whole.
func (s *soak) checkStores() {
	ctx := s.t.Context()
	owners, err := s.agent.Store.Owners(ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	for _, owner := range owners {
		session := s.agent.Session(nanoagent.Key{Owner: owner, ID: "chat"})
		stopErr := session.Stop(ctx)
		msgs, readErr := session.Messages(ctx)
		history, memoryErr := s.agent.Memory.SearchHistory(ctx, owner, "talked", 1)
		// A failed turn leaves its question beside the next, and the loop merges the two.
		msgs = slices.CompactFunc(append(msgs, nanoagent.User("Go on.")), func(a, b nanoagent.Message) bool {
			return a.Role == nanoagent.RoleUser && b.Role == nanoagent.RoleUser
		})
		if err := errors.Join(stopErr, readErr, memoryErr, providertest.CheckHistory(msgs)); err != nil {
			s.t.Errorf("%s: %v", owner, err)
		}
		s.counts["sessions"]++
		s.counts["messages"] += len(msgs)
		s.counts["owners with history"] += len(history)
	}
	if s.counts["owners with history"] == 0 || s.counts["tool pay"] != s.counts["approved"] {
		s.t.Errorf("want consolidations in memory, and one payment for each approval: %v", s.counts)
	}
}

type gauges struct{ heapKiB, goroutines, files int }

// measure gives closed connections time to go, down to the counts of idle.
func (s *soak) measure(idle gauges) gauges {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		s.options.HTTPClient.CloseIdleConnections()
		if runtime.NumGoroutine() <= idle.goroutines && openFiles(s.t) <= idle.files {
			break
		}
	}
	now := gauges{goroutines: runtime.NumGoroutine(), files: openFiles(s.t)}
	runtime.GC()
	runtime.GC() // a sync.Pool lasts for two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	now.heapKiB = int(stats.HeapAlloc >> 10)
	return now
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// startSoakVendor runs the vendor in a process of its own, so that the gauges
// show only the library. A request that a real vendor would reject fails that process.
func startSoakVendor(t *testing.T) string {
	cmd := exec.Command(os.Args[0], "-test.run=^TestSoakVendor$")
	cmd.Env, cmd.Stderr = append(os.Environ(), "NANOAGENT_SOAK_VENDOR=1"), os.Stderr
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(stdout)
	t.Cleanup(func() {
		stdin.Close()
		complaints, _ := io.ReadAll(output)
		if err := cmd.Wait(); err != nil {
			t.Errorf("the vendor: %v\n%s", err, complaints)
		}
	})
	url, err := output.ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(url)
}

func TestSoakVendor(t *testing.T) {
	if os.Getenv("NANOAGENT_SOAK_VENDOR") == "" {
		return // it only serves TestSoak
	}
	var played sync.Map
	first := func(what string) bool { _, again := played.LoadOrStore(what, true); return !again }
	fmt.Println(providertest.NewServerFunc(t, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return soakStep(req, first)(ctx, req)
	}).URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // until TestSoak ends
}

// soakStep acts out the last plan in the request: its tool, then its fault, then the answer.
func soakStep(req *nanoagent.Request, first func(string) bool) providertest.Step {
	const notes = `{"summary":"They talked.","history":"They talked.","remember":["Likes tea."]}`
	last := req.Messages[len(req.Messages)-1].Text()
	switch {
	case len(req.Tools) == 1:
		return providertest.Call("save_memory", notes)
	case strings.Contains(last, `{"summary":`) && len(req.Messages)%3 == 0:
		return providertest.Reply("These are not notes.")
	case strings.Contains(last, `{"summary":`):
		return providertest.Reply(notes)
	}
	var plans [][]string
	for _, m := range req.Messages {
		plans = append(plans, soakPlan.FindAllStringSubmatch(m.Text(), -1)...)
	}
	if len(plans) == 0 {
		return providertest.Reply("The question was lost.")
	}
	plan := plans[len(plans)-1]
	n, tool, fault := plan[1], plan[2], plan[3]
	if tool != "none" && first("tool "+n) {
		args := map[string]string{"remember": `{"fact":"Likes tea number ` + n[len(n)-1:] + `."}`}
		echo := providertest.Call("echo", "{}")
		return providertest.Together(providertest.Think("Let me see."), echo, providertest.Call(tool, cmp.Or(args[tool], "{}")))
	}
	begun := providertest.Stream("Answer ")
	hang := providertest.Together(begun, providertest.Hang())
	faults := map[string]providertest.Step{
		"429":      providertest.Status(429, time.Millisecond),
		"cut":      providertest.Cut(begun),
		"drop":     providertest.Together(begun, providertest.Drop()),
		"outage":   providertest.Status(503, 0),
		"overflow": providertest.Fail(nanoagent.ErrContextFull),
		"stall":    hang, "cancel": hang, "break": hang,
	}
	if step := faults[fault]; step != nil && (first("fault "+n) || fault == "outage") {
		return step
	}
	return providertest.Reply("Answer to " + n + ".")
}
