package gateway

import (
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	heartbeatFile   = "HEARTBEAT.md"
	heartbeatKey    = "heartbeat" // the session, and in the journal when the last one was due
	allQuiet        = "HEARTBEAT_OK"
	heartbeatPrompt = "[Periodic check. Work through the tasks from " + heartbeatFile + " below. Your final answer is sent to the user, " +
		"so if there is nothing new that they need to hear, answer only " + allQuiet + ".]\n"
)

var (
	comment     = regexp.MustCompile(`(?s)<!--.*?-->`)
	heading     = regexp.MustCompile(`^(#{1,6})(?:\s+(.*))?$`)
	doneHeading = regexp.MustCompile(`(?i)^(completed|done|已完成)( tasks)?$`)
	notATask    = regexp.MustCompile(`^([-*+_\s]*(\[ ?\])?|[-*+]\s+\[[xX]\].*)$`)
)

// heartbeats keeps its pace across restarts, and finishes one that was interrupted.
func (s *server) heartbeats() {
	var last time.Time
	stored, _ := s.journal.get(meta, heartbeatKey) // without it the count starts now
	known := last.UnmarshalText(stored) == nil && !last.After(time.Now())
	for ; ; known = false {
		if !known {
			last = time.Now().UTC()
			if !s.commit(func(t *txn) { t.put(meta, heartbeatKey, []byte(last.Format(time.RFC3339Nano))) }) {
				return
			}
		}
		if !retry.Sleep(s.intake, time.Until(last.Add(s.opts.Heartbeat))) {
			return
		}
		err := s.heartbeat(heartbeatKey + ":" + last.Format(time.RFC3339Nano))
		if err != nil && s.work.Err() != nil {
			return
		}
		if err != nil {
			s.log.Error("the heartbeat failed", "error", err)
		}
	}
}

// heartbeat reports to the chat in which the owner last wrote.
func (s *server) heartbeat(id string) error {
	known, err := s.ownersChats()
	if err != nil {
		return err
	}
	chat := bus.Chat{Address: known[0]}
	t, err := s.newTurn(s.work, chat, heartbeatKey)
	if err != nil {
		return err
	}
	content, err := readHeartbeat(t.workspace)
	if err != nil || !hasTasks(content) {
		return err
	}
	if err := s.room(chat.Address, nil); err != nil {
		return err
	}
	result, err := t.runAlone(s.work, id, heartbeatPrompt+text.Clip(content, 32<<10), nil)
	if err != nil || quiet(result) {
		return err
	}
	return s.report(chat, id, "The periodic check ran", strings.ReplaceAll(result, allQuiet, ""))
}

// quiet allows for the marks that models put around the word, but not for news beside it.
func quiet(answer string) bool {
	return strings.Trim(strings.ReplaceAll(answer, allQuiet, ""), " \t\r\n*_`.。!\"'") == ""
}

func readHeartbeat(workspace string) (string, error) {
	root, err := openWorkspace(workspace)
	if err != nil {
		return "", err
	}
	defer root.Close()
	content, err := fsutil.ReadText(root, heartbeatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.ReplaceAll(content, "\r\n", "\n"), err
}

// hasTasks reports whether there is more than headings, comments and what is
// done, so that an untouched file costs no model call.
func hasTasks(content string) bool {
	doneLevel := 0
	for line := range strings.Lines(comment.ReplaceAllString(content, "")) {
		line = strings.TrimSpace(line)
		if m := heading.FindStringSubmatch(line); m == nil {
			if doneLevel == 0 && !notATask.MatchString(line) {
				return true
			}
		} else if doneLevel == 0 || len(m[1]) <= doneLevel {
			if doneLevel = 0; doneHeading.MatchString(m[2]) {
				doneLevel = len(m[1])
			}
		}
	}
	return false
}
