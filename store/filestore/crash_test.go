package filestore_test

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// hardCases counts what the kills must bring about for the test to mean anything.
type hardCases struct {
	unknown   int // outcomes of calls that are not safe to run again
	rerun     int // runs of the other calls, after the first
	unawaited int // results that came for a call whose wait was never stored
}

func TestKilledAt200Points(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 200))
	var seen hardCases
	kills := 0
	for kills < 200 && !t.Failed() {
		dir, lines := t.TempDir(), ""
		for {
			point, delay, habit := 1+random.IntN(40), random.IntN(2)*random.IntN(1000), random.IntN(8)
			cmd, stderr := child(t, "crash", dir, point, delay, habit), new(bytes.Buffer)
			cmd.Stdin, cmd.Stderr = strings.NewReader(lines), stderr
			out, err := cmd.Output()
			if lines += string(out); stderr.Len() > 0 {
				t.Fatalf("after %d kills the child failed: %s\n%s", kills, stderr, lines)
			}
			if err == nil {
				break
			}
			kills++
		}
		checkSurvivor(t, dir, parseJournal(lines), &seen)
	}
	if t.Logf("%d kills: %+v", kills, seen); seen.unknown == 0 || seen.rerun == 0 || seen.unawaited == 0 {
		t.Error("too few kills fell between an effect and its record")
	}
}

func runsOnce(tool string) bool { return tool == "plain" || tool == "refund" || tool == "webhook" }

// checkSurvivor compares what the children said they did with what the files hold.
func checkSurvivor(t *testing.T, dir string, j *journal, seen *hardCases) {
	store := must(filestore.OpenSessions(dir))
	kept, consolidated := map[string]bool{}, false
	var inSubagent []nanoagent.Message
	for rec, err := range store.Records(t.Context(), key, 0) {
		check(err)
		kept[fingerprint(rec)] = true
		consolidated = consolidated || rec.Checkpoint != nil && rec.Checkpoint.Summary != ""
		if rec.Sub != nil {
			inSubagent = append(inSubagent, rec.Sub.Messages...)
		}
	}
	effects := checkJournal(t, j, kept)

	session := (&nanoagent.Agent{Store: store}).Session(key)
	msgs := must(session.Messages(t.Context()))
	bothFromUser := func(a, b nanoagent.Message) bool { return a.Role == nanoagent.RoleUser && b.Role == a.Role } // a request merges them
	if err := providertest.CheckHistory(slices.CompactFunc(slices.Clone(msgs), bothFromUser)); err != nil {
		t.Errorf("the history is not valid: %v", err)
	}
	var sent []string
	for _, m := range msgs {
		if m.Role == nanoagent.RoleUser && m.CallID == "" {
			sent = append(sent, m.ID)
		}
	}
	equal(t, []string{"calls", "waits", "steered", "steer", "subagent", "handoff", "handback", "cancel", "edited"}, sent)
	equal(t, pdf("calls"), msgs[0].Parts[1])
	if status := must(session.Status(t.Context())); status.Open || status.Ready || status.Agent != "" || len(status.Background) > 0 {
		t.Errorf("the session is not at rest with its first agent: %+v", status)
	}

	all := slices.Concat(msgs, inSubagent)
	checkResults(t, all, effects, seen)
	checkDeliveries(t, all, j)
	seen.unawaited += len(j.events("unawaited"))

	facts := strings.Fields(strings.ReplaceAll(must(must(filestore.OpenMemory(filepath.Join(dir, "memory"))).Facts(t.Context(), key.Owner)), "-", ""))
	slices.Sort(facts)
	if equal(t, []string{"consolidated", "remembered"}, facts); !consolidated {
		t.Error("nothing was consolidated")
	}
	if t.Failed() {
		t.Log(strings.Join(providertest.Transcript(all), "\n"))
	}
}

// checkResults checks that each call was made once, and that the model was told the truth about it.
func checkResults(t *testing.T, msgs []nanoagent.Message, effects map[string][]string, seen *hardCases) {
	const callsNotRewound = 23
	results := slices.DeleteFunc(slices.Clone(msgs), func(m nanoagent.Message) bool { return m.Role != nanoagent.RoleTool })
	equal(t, callsNotRewound, len(results))
	seen.unknown-- // plain/cancel needs no kill for that,
	seen.rerun--   // and nor does idempotent/cancel
	for _, m := range results {
		switch text := m.Text(); {
		case m.IsError && runsOnce(m.ToolName) && strings.Contains(text, "unknown"):
			seen.unknown++
		case m.IsError:
			t.Errorf("%s failed: %s", m.ToolName, text)
		case m.ToolName == "clerk":
			equal(t, "clerk did clerk", text)
		case !strings.HasPrefix(text, m.ToolName+"/"): // it is the library's own tool, or it deferred
		case len(effects[text]) == 0:
			t.Errorf("%s has a result, but never ran", text)
		default:
			seen.rerun += len(effects[text]) - 1
		}
	}
}

// checkDeliveries checks that each result from outside reached a model once, with its file.
func checkDeliveries(t *testing.T, msgs []nanoagent.Message, j *journal) {
	for _, words := range j.events("handed") {
		name := words[1]
		told := slices.DeleteFunc(slices.Clone(msgs), func(m nanoagent.Message) bool { return !strings.Contains(m.Text(), resultOf(name)) })
		if len(told) != 1 {
			t.Errorf("the result of %s is in %d messages", name, len(told))
			continue
		}
		equal(t, pdf(name), told[0].Parts[len(told[0].Parts)-1])
	}
}

// checkJournal returns the idempotency keys of each job's runs.
func checkJournal(t *testing.T, j *journal, kept map[string]bool) map[string][]string {
	effects, earlier := map[string][]string{}, map[string][]string{}
	for _, words := range j.lines {
		event, name := words[0], words[1]
		tool, _, _ := strings.Cut(name, "/")
		switch same := earlier[event+" "+name]; {
		case event == "stored" && !kept[name]:
			t.Errorf("the acknowledged record %s is lost", name)
		case event == "approving" && earlier["decided "+name] != nil:
			t.Errorf("%s needed approval again", name)
		case event == "decided" && same != nil:
			t.Errorf("%s was settled twice", name)
		case same != nil && !slices.Equal(same, words):
			t.Errorf("%s ran again with another idempotency key or PendingID: %q, then %q", name, same, words)
		case event != "effect":
		case earlier["finished "+name] != nil || tool == "export" && earlier["decided "+name] != nil:
			t.Errorf("%s ran again after its result was stored", name)
		case tool == "refund" && earlier["approving "+name] == nil:
			t.Errorf("%s ran without approval", name)
		case same != nil && runsOnce(tool):
			t.Errorf("%s ran twice", name)
		default:
			effects[name] = append(effects[name], words[2])
		}
		earlier[event+" "+name] = words
	}
	return effects
}
