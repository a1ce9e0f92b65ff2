package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A platform is a channel that records what it is sent.
type platform struct {
	info bus.Info

	mu        sync.Mutex
	host      bus.Host
	runs      []time.Time
	runErrs   []error
	refuse    func(bus.Outbound) error
	attempts  []bus.Outbound
	sent      []bus.Outbound
	checked   map[string]int
	edits     []time.Time
	typing    []bool
	files     map[string]string
	downloads int
}

func newPlatform(name string) *platform {
	return &platform{info: bus.Info{Name: name, MaxText: 200, MaxFile: 1000, Buttons: true}, checked: map[string]int{}}
}

func (p *platform) Info() bus.Info { return p.info }

func (p *platform) Run(ctx context.Context, host bus.Host) (err error) {
	p.with(func() {
		if p.host, p.runs = host, append(p.runs, time.Now()); len(p.runErrs) > 0 {
			err, p.runErrs = p.runErrs[0], p.runErrs[1:]
		}
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func (p *platform) with(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *platform) Send(_ context.Context, msg bus.Outbound) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attempts = append(p.attempts, msg); p.refuse != nil {
		if err := p.refuse(msg); err != nil {
			return "", err
		}
	}
	p.sent = append(p.sent, msg)
	return strconv.Itoa(len(p.sent) - 1), nil
}

func (p *platform) Edit(_ context.Context, _, id, text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refuse != nil {
		if err := p.refuse(bus.Outbound{Text: text}); err != nil {
			return err
		}
	}
	i, _ := strconv.Atoi(id)
	p.sent[i].Text, p.edits = text, append(p.edits, time.Now())
	return nil
}

func (p *platform) Typing(_ context.Context, _ string, on bool) error {
	p.with(func() { p.typing = append(p.typing, on) })
	return nil
}

func (p *platform) Download(_ context.Context, ref string) (io.ReadCloser, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.downloads++
	if content, ok := p.files[ref]; ok {
		return io.NopCloser(strings.NewReader(content)), nil
	}
	return nil, errors.New("gone")
}

func (p *platform) setRefuse(f func(bus.Outbound) error) { p.with(func() { p.refuse = f }) }

// news returns what a chat has been sent since the last call.
func (p *platform) news(chat string) (texts []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, msg := range p.sent[p.checked[chat]:] {
		if msg.Chat == chat && msg.File != nil {
			texts = append(texts, fmt.Sprintf("file %s: %s", msg.File.Name, msg.File.Data))
		} else if msg.Chat == chat {
			texts = append(texts, msg.Text)
		}
	}
	p.checked[chat] = len(p.sent)
	return texts
}

// A world is a gateway on a fake clock, with a platform "im" where each person's
// private chat has their name. Its model follows orders in the user's last line:
// "TOOL {json}" calls a tool, "sleep 5s" is slow, and the rest is echoed.
type world struct {
	testing.TB
	*platform
	opts       gateway.Options
	store      nanoagent.SessionStore
	memory     nanoagent.Memory
	workspaces string
	model      atomic.Pointer[nanoagent.ChatFunc]
	log        syncBuffer

	gateway *gateway.Gateway
	stop    func() error
	nextID  atomic.Int64
	calls   atomic.Int64 // to the model
	wipes   atomic.Int64 // runs of the tool that needs approval
}

func scenario(t *testing.T, f func(*world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { f(newWorld(t)) })
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t, platform: newPlatform("im"), store: &memstore.Sessions{}, memory: &memstore.Memory{}, workspaces: t.TempDir()}
	w.setModel(obedient)
	w.opts = gateway.Options{Dir: t.TempDir(), Agent: w.agent, Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
		Routes: []gateway.Route{{Channel: w.platform, AllowFrom: []string{"ann", "bob|Bobby"}, Owners: []string{"ann"}}}}
	return w
}

func (w *world) setModel(f nanoagent.ChatFunc) { w.model.Store(&f) }

func (w *world) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	w.calls.Add(1)
	if err := providertest.CheckHistory(req.Messages); err != nil {
		w.Error(err)
	}
	return (*w.model.Load())(ctx, req)
}

func obedient(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	last := req.Messages[len(req.Messages)-1]
	if last.Role == nanoagent.RoleTool {
		return providertest.Reply(last.Text())(ctx, req)
	}
	said := last.Parts[0].Text
	order := said[strings.LastIndexByte(said, '\n')+1:]
	if strings.HasPrefix(order, "[From") {
		_, order, _ = strings.Cut(order, "] ")
	}
	verb, rest, _ := strings.Cut(order, " ")
	if strings.HasPrefix(rest, "{") {
		return providertest.Call(verb, rest)(ctx, req)
	}
	if d, err := time.ParseDuration(rest); verb == "sleep" && err == nil {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return providertest.Reply("re: "+order)(ctx, req)
}

func (w *world) workspace(owner string) string {
	dir := filepath.Join(w.workspaces, fsutil.Name("of "+owner))
	w.must(os.MkdirAll(dir, 0o700))
	return dir
}

func (w *world) agent(_ context.Context, chat bus.Chat) (*nanoagent.Agent, string, error) {
	type wipeArgs struct {
		Path string `json:"path,omitempty"`
	}
	wipe := nanoagent.NewTool("wipe", "", func(context.Context, wipeArgs) (string, error) {
		w.wipes.Add(1)
		return "wiped", nil
	})
	wipe.NeedsApproval = func(wipeArgs) bool { return true }
	look := nanoagent.NewTool("look", "", func(context.Context, wipeArgs) (string, error) { return "looked", nil })
	tools := nanoagent.NewRegistry(wipe, look, gateway.MessageTool(), gateway.SpawnTool(), cron.NewTool(w.opts.Cron, "UTC"))
	return &nanoagent.Agent{Provider: w, Store: w.store, Memory: w.memory, Tools: tools,
		Limits: nanoagent.Limits{MemoryWindow: 10_000}}, w.workspace(chat.Owner), nil
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) start() {
	w.Helper()
	w.gateway, w.stop = launch(w.TB, w.opts)
	synctest.Wait()
}

func launch(t testing.TB, opts gateway.Options) (g *gateway.Gateway, stop func() error) {
	t.Helper()
	g, err := gateway.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- g.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = stop() })
	return g, stop
}

func (w *world) restart() {
	w.Helper()
	w.must(w.stop())
	w.start()
}

// snapshot copies the queues as a power cut would leave them now.
func (w *world) snapshot() string {
	dir := w.TempDir()
	w.must(os.CopyFS(dir, os.DirFS(w.opts.Dir)))
	return dir
}

func (w *world) receive(msg bus.Inbound) {
	w.Helper()
	if msg.ID == "" {
		msg.ID = fmt.Sprint("auto", w.nextID.Add(1))
	}
	w.must(w.host.Receive(w.Context(), msg))
	synctest.Wait()
}

func private(who, text string) bus.Inbound {
	return bus.Inbound{Chat: who, Sender: bus.Sender{ID: who}, Text: text}
}

func inGroup(who, text string) bus.Inbound {
	return bus.Inbound{Chat: "club", Group: "club", Mentioned: true, Sender: bus.Sender{ID: who, Name: who}, Text: text}
}

func (w *world) say(who, text string) { w.Helper(); w.receive(private(who, text)) }

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expect checks a chat's news. A wanted text that ends in "…" is a prefix.
func (w *world) expect(chat string, want ...string) {
	w.Helper()
	got := w.news(chat)
	for i := range min(len(got), len(want)) {
		if prefix, ok := strings.CutSuffix(want[i], "…"); ok && strings.HasPrefix(got[i], prefix) {
			got[i] = want[i]
		}
	}
	if !slices.Equal(got, want) {
		w.Fatalf("chat %s (-want +got):\n%s\nlog:\n%s", chat, cmp.Diff(want, got), w.log.String())
	}
}

func (w *world) expectLog(want string) {
	w.Helper()
	if !strings.Contains(w.log.String(), want) {
		w.Fatalf("the log lacks %q:\n%s", want, w.log.String())
	}
}

func (w *world) session(owner, id string) *nanoagent.Session {
	return (&nanoagent.Agent{Store: w.store}).Session(nanoagent.Key{Owner: owner, ID: id})
}

func (w *world) transcript(owner, id string) string {
	msgs, err := w.session(owner, id).Messages(w.Context())
	w.must(err)
	return strings.Join(providertest.Transcript(msgs), "\n")
}

func equal[T any](w *world, what string, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(w *world, got string, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			w.Fatalf("missing %q in:\n%s", want, got)
		}
	}
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
