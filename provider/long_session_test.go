package provider_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/notes"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/provider/catalog"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func TestThreeHundredTurnsOnEveryProtocol(t *testing.T) {
	for protocol, vendor := range map[provider.Protocol]string{
		provider.Chat: "moonshot", provider.Responses: "openai", provider.Anthropic: "anthropic", provider.Gemini: "gemini",
	} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(protocol, "/stream=", stream), func(t *testing.T) {
				t.Parallel()
				newLongSession(t, vendor, protocol, stream).play(300)
			})
		}
	}
}

// This is long enough for each kind of turn and each change.
func TestALongSessionOnEveryDefaultModel(t *testing.T) {
	for i, spec := range provider.Specs() {
		if spec.DefaultModel != "" {
			t.Run(spec.Name, func(t *testing.T) {
				t.Parallel()
				newLongSession(t, spec.Name, "", i%2 == 0).play(45)
			})
		}
	}
}

// Older models have rules of their own for thinking and for files in results.
func TestALongSessionOnOlderModels(t *testing.T) {
	for _, c := range []struct {
		model    string
		protocol provider.Protocol
	}{
		{"anthropic/claude-sonnet-4-5", provider.Anthropic}, {"gemini/gemini-2.5-flash", provider.Gemini}, {"openai/gpt-5", provider.Responses},
		{"gemini/gemini-3-pro-preview", provider.Chat},
	} {
		t.Run(c.model, func(t *testing.T) {
			t.Parallel()
			newLongSession(t, c.model, c.protocol, true).play(45)
		})
	}
}

// A longSession plays the host and the user, and tells its model what to do and to expect.
type longSession struct {
	t        *testing.T
	name     string // of a vendor, or of a vendor and a model
	protocol provider.Protocol
	stream   bool
	dir      string

	model *watchfulModel
	agent *nanoagent.Agent

	hostChanges int
	probes      int   // how many providers had to find the protocol out
	paid        []int // the turns whose payment ran
}

type turnArgs struct {
	Turn int `json:"turn"`
}

func newLongSession(t *testing.T, name string, protocol provider.Protocol, stream bool) *longSession {
	s := &longSession{t: t, name: name, protocol: protocol, stream: stream, dir: t.TempDir(), agent: &nanoagent.Agent{}}
	vendor, model, _ := strings.Cut(name, "/")
	spec, _ := provider.Lookup(vendor)
	s.model = &watchfulModel{t: t, quirks: spec.QuirksOf(cmp.Or(model, spec.DefaultModel))}
	s.model.server = providertest.NewServerFunc(t, s.model.answer)
	s.agent.Instructions = "Be brief."
	s.agent.Settings = nanoagent.Settings{ReasoningEffort: "medium", Temperature: new(0.3)}
	s.agent.Tools = s.tools("lookup")
	s.restart()
	return s
}

// restart opens the files again with a new provider, so that nothing carries over in memory.
func (s *longSession) restart() {
	sessions, err := filestore.OpenSessions(filepath.Join(s.dir, "sessions"))
	memory, memoryErr := filestore.OpenMemory(filepath.Join(s.dir, "memory"))
	if err := errors.Join(err, memoryErr); err != nil {
		s.t.Fatal(err)
	}
	if s.protocol == "" {
		s.probes++
	}
	opts := provider.Options{BaseURL: s.model.server.URL, APIKey: testKey, Protocol: s.protocol}
	s.agent = &nanoagent.Agent{
		Provider: must(s.t, s.name, opts), Store: sessions, Memory: memory,
		Instructions: s.agent.Instructions, Settings: s.agent.Settings, Tools: s.agent.Tools,
	}
}

// picture returns an image that no other label has.
func picture(label ...any) nanoagent.Part { return nanoagent.File(fmt.Appendln([]byte(png), label...)) }

// tools returns the usual tools, and one more with this name.
func (s *longSession) tools(name string) *nanoagent.Registry {
	lookup := nanoagent.NewTool(name, "Looks a fact up.", func(_ context.Context, in turnArgs) (string, error) {
		return fmt.Sprint("Fact ", in.Turn), nil
	})
	camera := nanoagent.NewTool("camera", "Takes a picture.", func(_ context.Context, in turnArgs) ([]nanoagent.Part, error) {
		return []nanoagent.Part{nanoagent.Text("Taken."), picture("camera", in.Turn)}, nil
	})
	pay := nanoagent.NewTool("pay", "Pays a bill.", func(_ context.Context, in turnArgs) (string, error) {
		s.paid = append(s.paid, in.Turn)
		return "Paid.", nil
	})
	pay.NeedsApproval = func(turnArgs) bool { return true }
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	s.model.lookup = name
	return nanoagent.NewRegistry(lookup, camera, pay)
}

func (s *longSession) session() *nanoagent.Session {
	return s.agent.Session(nanoagent.Key{Owner: "ann", ID: "chat"})
}

func (s *longSession) say(text string, files ...nanoagent.Part) (*nanoagent.Result, error) {
	msg := nanoagent.User(text)
	msg.Parts = append(msg.Parts, files...)
	if s.stream {
		return lastResult(s.session().Stream(s.t.Context(), []nanoagent.Message{msg}))
	}
	return s.session().Run(s.t.Context(), []nanoagent.Message{msg})
}

func (s *longSession) decide(d nanoagent.Decision) (*nanoagent.Result, error) {
	if s.stream {
		return lastResult(s.session().ResumeStream(s.t.Context(), d))
	}
	return s.session().Resume(s.t.Context(), d)
}

func lastResult(events iter.Seq2[nanoagent.Event, error]) (res *nanoagent.Result, err error) {
	for e, eventErr := range events {
		res, err = e.Result, eventErr
	}
	return res, err
}

func (s *longSession) play(turns int) {
	var approved []int
	for n := 1; n <= turns; n++ {
		s.change(n)
		answer := fmt.Sprint("Answer ", n)
		res, err := s.turn(n, plannedReply{step: providertest.Reply(answer)})
		if err != nil || res.Text() != answer || s.t.Failed() {
			s.t.Fatalf("turn %d ended with %q, %v", n, res.Text(), err)
		}
		if n%turnKinds == approvedPayment {
			approved = append(approved, n)
		}
	}
	if !slices.Equal(s.paid, approved) {
		s.t.Errorf("the payments of turns %v ran, want %v", s.paid, approved)
	}

	m := s.model
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.consolidations < turns/20 {
		s.t.Errorf("%d turns had only %d consolidations", turns, m.consolidations)
	}
	// An album drops old files twice: those before it, and then its own.
	if causes := m.consolidations + s.hostChanges + 2*m.albums; m.newPrefixes > causes {
		s.t.Errorf("the prefix changed %d times, for %d causes", m.newPrefixes, causes)
	}
	expectNoRejection(s.t, m.server, s.probes)
}

// change does what a host does between turns. The periods are primes, so that each change meets each kind of turn.
func (s *longSession) change(n int) {
	if n%23 == 0 {
		s.agent.Instructions = fmt.Sprint("Be brief. This is edition ", n, ".")
		s.hostChanges++
	}
	if n%31 == 0 {
		s.agent.Tools = s.tools(fmt.Sprint("lookup_", n))
		s.hostChanges++
	}
	if n%19 == 0 {
		s.restart()
	}
}

// The kinds of turn, which come in rotation.
const (
	plainAnswer = iota
	toolLoop
	imageFromUser
	imageFromTool
	approvedPayment
	declinedPayment
	messageInPlaceOfDecision
	turnKinds
)

// turn plays turn n, whose last reply is the given one.
func (s *longSession) turn(n int, last plannedReply) (*nanoagent.Result, error) {
	question, args := fmt.Sprint("Question ", n), turnArgs{n}
	lookup, camera, pay := providertest.Call(s.model.lookup, args), providertest.Call("camera", args), providertest.Call("pay", args)
	plan := func(replies ...plannedReply) { s.model.plan(s.agent.Instructions, replies) }

	switch n % turnKinds {
	case plainAnswer:
		last.text = question
		plan(last)
		return s.say(question)
	case toolLoop:
		last.text = fmt.Sprint("Fact ", -n)
		plan(plannedReply{step: providertest.Together(providertest.Reply("Looking."), lookup), text: question},
			plannedReply{step: providertest.Call(s.model.lookup, turnArgs{-n}), text: fmt.Sprint("Fact ", n)}, last)
		return s.say(question)
	case imageFromUser:
		last.images = []nanoagent.Part{picture("user", n)}
		if n%5 == 2 { // an album, which is more than the context keeps
			for i := range 24 {
				last.images = append(last.images, picture("album", n, i))
			}
		}
		plan(last)
		return s.say(question, last.images...)
	case imageFromTool:
		last.images = []nanoagent.Part{picture("camera", n)}
		plan(plannedReply{step: providertest.Together(camera, lookup)}, last)
		return s.say(question)
	}

	plan(plannedReply{step: providertest.Together(camera, pay)})
	res, err := s.say(question)
	if !errors.Is(err, nanoagent.ErrPaused) || len(res.Pending) != 1 {
		return res, fmt.Errorf("want a pause for one call, got %d and: %w", len(res.Pending), err)
	}
	if n%4 == 0 { // a deploy while the call waits
		s.agent.Instructions = fmt.Sprint("Be brief. This edition came during turn ", n, ".")
		s.hostChanges++
		s.restart()
	}
	last.images = []nanoagent.Part{picture("camera", n)}
	switch n % turnKinds {
	case approvedPayment:
		last.text = "Paid."
		plan(last)
		return s.decide(nanoagent.Decision{ID: res.Pending[0].ID, Approve: true})
	case declinedPayment:
		last.text = fmt.Sprint("Too dear ", n)
		plan(last)
		return s.decide(nanoagent.Decision{ID: res.Pending[0].ID, Note: last.text})
	default:
		last.text = fmt.Sprint("Never mind ", n)
		plan(last)
		return s.say(last.text)
	}
}

// A plannedReply is a step, and what must be new to the model when it comes to it.
type plannedReply struct {
	step   providertest.Step
	text   string
	images []nanoagent.Part
}

// A watchfulModel thinks before each planned reply, and checks what the vendor let it see.
type watchfulModel struct {
	t      *testing.T
	server *providertest.Server
	quirks catalog.Quirk

	mu           sync.Mutex
	instructions string
	lookup       string // the tool whose name changes
	planned      []plannedReply

	prefix   []string // the last request
	thoughts []string // those made since the prefix last changed

	replies, consolidations, newPrefixes, albums int
}

func (m *watchfulModel) plan(instructions string, replies []plannedReply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.instructions, m.planned = instructions, replies
}

func (m *watchfulModel) answer(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.Contains(req.Messages[len(req.Messages)-1].Text(), notes.Request) {
		m.consolidations++
		reply := fmt.Sprintf(`{"summary":"Summary %[1]d.","history":"History %[1]d.","remember":["Ann has %[1]d cats."]}`, m.consolidations)
		return providertest.Together(providertest.Think("Notes."), providertest.Reply(reply))(ctx, req)
	}
	if len(m.planned) == 0 {
		m.t.Errorf("a request came that no turn needs:\n%s", strings.Join(providertest.Transcript(req.Messages), "\n"))
		return nil, nanoagent.ErrBadRequest
	}
	reply := m.planned[0]
	m.planned = m.planned[1:]
	m.checkNews(req, reply)
	m.checkThoughts(req)

	m.replies++
	thought := fmt.Sprintf("Thought %d.", m.replies)
	m.thoughts = append(m.thoughts, thought)
	return providertest.Together(providertest.Think(thought), reply.step)(ctx, req)
}

// checkNews checks that the host's latest changes, and what came since the model's last own reply, have arrived.
func (m *watchfulModel) checkNews(req *nanoagent.Request, reply plannedReply) {
	if !strings.Contains(req.Instructions, m.instructions) {
		m.t.Errorf("the instructions are %q, want %q", req.Instructions, m.instructions)
	}
	if len(req.Tools) != 3 || !slices.ContainsFunc(req.Tools, func(t nanoagent.ToolSpec) bool { return t.Name == m.lookup }) {
		m.t.Errorf("the %d tools lack %s", len(req.Tools), m.lookup)
	}
	var news nanoagent.Message
	for _, msg := range slices.Backward(req.Messages) {
		if len(msg.ToolCalls()) > 0 || msg.Role == nanoagent.RoleAssistant && strings.HasPrefix(msg.Text(), "Answer") {
			break
		}
		news.Parts = append(news.Parts, msg.Parts...)
	}
	if !strings.Contains(news.Text(), reply.text) {
		m.t.Errorf("the model does not see %q in %q", reply.text, news.Text())
	}
	for _, image := range reply.images {
		seen := slices.ContainsFunc(news.Parts, func(p nanoagent.Part) bool { return bytes.Equal(p.Data, image.Data) })
		if !seen && !m.quirks.Has(catalog.StringContent) { // such a model takes only text
			m.t.Errorf("the model does not see the image %q beside %q", image.Data, news.Text())
		}
	}
	if len(reply.images) > 1 {
		m.albums++
	}
}

// checkThoughts checks that all the thinking since the prefix last changed has come back.
func (m *watchfulModel) checkThoughts(req *nanoagent.Request) {
	prefix := append([]string{req.Instructions, m.lookup}, providertest.Transcript(req.Messages)...)
	if len(prefix) < len(m.prefix) || !slices.Equal(prefix[:len(m.prefix)], m.prefix) {
		m.newPrefixes++
		m.thoughts = nil
	}
	m.prefix = prefix

	requests := m.server.Requests()
	sent := requests[len(requests)-1]
	if sent.Protocol == string(provider.Gemini) { // from version 3 it takes back a signature for each reply, and never the text
		signed := bytes.Count(sent.Body, []byte(`"thoughtSignature"`)) - bytes.Count(sent.Body, []byte("skip_thought_signature"))
		if signed < len(m.thoughts) && !strings.HasPrefix(req.Model.Model, "gemini-2") {
			m.t.Errorf("%d of %d thought signatures came back", signed, len(m.thoughts))
		}
		return
	}
	for _, thought := range m.thoughts {
		back := slices.ContainsFunc(req.Messages, func(msg nanoagent.Message) bool { return msg.Reasoning() == thought })
		if !back && !m.quirks.Has(catalog.NoReasoningHistory) {
			m.t.Errorf("%q is still valid, and did not come back", thought)
		}
	}
}
