package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxFilesPerMessage = 10

// MessageArgs are the arguments of [MessageTool].
type MessageArgs struct {
	Content string   `json:"content" jsonschema:"The text to send"`
	Channel string   `json:"channel,omitempty" jsonschema:"Leave out for this chat"`
	ChatID  string   `json:"chat_id,omitempty" jsonschema:"Leave out for this chat"`
	Media   []string `json:"media,omitempty" jsonschema:"Paths of files in the workspace to attach"`
}

// MessageTool returns the tool "message", which works in any gateway's turns.
// It sends to the turn's own chat. Owner "" can also reach [Direct] and the
// private chats in which the owner has written. Files come only from the workspace.
func MessageTool() *nanoagent.FuncTool[MessageArgs, string] {
	tool := nanoagent.NewTool("message", "Send files, or a separate message, to this chat or another chat of the same user. "+
		"Your answer is delivered anyway, so do not send it with this.", sendMessage)
	tool.Idempotent = true
	return tool
}

func turnFrom(ctx context.Context) (*turn, error) {
	t, ok := ctx.Value(turnKey{}).(*turn)
	if !ok {
		return nil, errors.New("this tool works only in a chat")
	}
	return t, nil
}

// callID is the same if the call runs again after a crash.
func callID(ctx context.Context) string { return cmp.Or(nanoagent.IdempotencyKey(ctx), rand.Text()) }

func sendMessage(ctx context.Context, in MessageArgs) (string, error) {
	t, err := turnFrom(ctx)
	if err != nil {
		return "", err
	}
	let := letter{ID: callID(ctx), Text: in.Content}
	if let.To, err = t.target(in.Channel, in.ChatID); err != nil {
		return "", err
	}
	if let.Files, err = t.attach(let.To, in.Media); err != nil {
		return "", err
	}
	if text.Blank(let.Text) && len(let.Files) == 0 {
		return "", errors.New("there is nothing to send")
	}
	switch s := t.server; {
	case t.onMessage != nil && let.To == t.chat.Address:
		return "Shown to the user.", t.onMessage(let.Text, let.Files)
	case s == nil || s.routes[let.To.Channel] == nil:
		return fmt.Sprintf("Queued for %v. It goes out only while a gateway or chat for that channel is running.", let.To), t.gateway.post(let)
	default:
		if err := s.room(let.To, let.Files); err != nil {
			return "", err
		}
		return fmt.Sprintf("Queued for %v.", let.To), s.send(let, move{once: "letter " + let.ID})
	}
}

// target finds the chat that the model means, among those of the turn's owner.
func (t *turn) target(channel, chat string) (bus.Address, error) {
	own := []bus.Address{t.chat.Address}
	matches := func(a bus.Address) bool {
		return (channel == "" || channel == a.Channel) && (chat == "" || chat == a.Chat)
	}
	if t.chat.Owner == "" && !matches(own[0]) {
		var err error
		if own, err = t.gateway.ownersChats(); err != nil {
			return bus.Address{}, err
		}
	}
	if i := slices.IndexFunc(own, matches); i >= 0 {
		return own[i], nil
	}
	return bus.Address{}, fmt.Errorf("not sent: from here you can write only to %v (channel:chat_id)", own)
}

func (t *turn) attach(to bus.Address, paths []string) (attached []bus.File, err error) {
	limit := t.gateway.opts.Limits.Attachment
	total := 2 * limit
	if r := t.gateway.routes[to.Channel]; r != nil {
		limit = min(limit, r.info.MaxFile)
	}
	switch {
	case len(paths) > 0 && limit == 0:
		return nil, errors.New("not sent: this channel takes no files")
	case len(paths) > maxFilesPerMessage:
		return nil, fmt.Errorf("not sent: attach at most %d files at a time", maxFilesPerMessage)
	}
	for _, name := range paths {
		f, err := load(t.workspace, name, min(limit, total))
		if err != nil {
			return nil, fmt.Errorf("not sent: cannot attach %q: %w", name, err)
		}
		attached, total = append(attached, f), total-int64(len(f.Data))
	}
	return attached, nil
}

// SpawnArgs are the arguments of [SpawnTool].
type SpawnArgs struct {
	Task  string `json:"task" jsonschema:"The whole task. Whoever does it sees nothing of this conversation.,minLength=1"`
	Label string `json:"label,omitempty" jsonschema:"A few words to name it by"`
}

// SpawnTool returns the tool "spawn", which works in any gateway's turns. The
// chat's agent does the task in a session of its own, and the result goes to the
// chat. A task outlasts a restart. It cannot spawn or add jobs, and its calls that
// need approval are declined.
func SpawnTool() *nanoagent.FuncTool[SpawnArgs, string] {
	tool := nanoagent.NewTool("spawn", "Start a long task in the background. Its result is sent to this chat when it is done. "+
		"It cannot use tools that need approval.", spawn)
	tool.Idempotent = true
	tool.Timeout = -1 // in Ask it does the task, which has limits of its own
	return tool
}

func spawn(ctx context.Context, in SpawnArgs) (string, error) {
	t, err := turnFrom(ctx)
	if err != nil {
		return "", err
	}
	if t.background {
		return "", errors.New("a background turn cannot spawn: do the work yourself")
	}
	title := text.Short(strings.Join(strings.Fields(cmp.Or(in.Label, in.Task)), " "), 80)
	e := &entry{ID: callID(ctx), Kind: kindTask, Chat: t.chat, Title: title, Text: in.Task, Meta: nanoagent.MetaFrom(ctx)}
	s := t.server
	if s == nil { // nothing will be running later
		task, err := t.gateway.newTurn(withAttended(ctx, false), t.chat, taskSession(e))
		if err != nil {
			return "", err
		}
		task.onMessage = t.onMessage
		result, err := task.runAlone(ctx, e.ID, taskPrompt+e.Text, e.Meta)
		return "The task is done, and the user has not seen its result:\n" + result, err
	}
	s.inLane(t.chat.Address, func(l *lane) {
		if len(l.tasks) >= s.opts.Limits.Tasks && !slices.ContainsFunc(l.tasks, func(o *entry) bool { return o.ID == e.ID }) {
			err = fmt.Errorf("%d tasks are already running: wait for one, or do the work yourself", len(l.tasks))
		}
	})
	if err == nil && !s.move(t.chat.Address, move{once: "task " + e.ID, add: e}) {
		err = errClosed
	}
	return "Started. The result will be sent to this chat.", err
}
