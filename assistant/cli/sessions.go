package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

const (
	minuteLayout = "2006-01-02 15:04"

	// you stands for Owner "" in tables and after --owner. Other owners hold a colon.
	you = "you"

	deleteWait = 10 * time.Second
)

func (c *call) listSessions(ctx context.Context, cfg *config.Config, s *assistant.Storage) error {
	list, err := c.allSessions(ctx, s.Sessions)
	rows := [][]string{{"SESSION", "OWNER", "UPDATED"}}
	for _, info := range list {
		rows = append(rows, []string{info.Key.ID, cmp.Or(info.Key.Owner, you), info.Updated.In(cfg.Location()).Format(minuteLayout)})
	}
	return errors.Join(c.table(rows), err)
}

func (c *call) deleteSession(ctx context.Context, _ *config.Config, s *assistant.Storage) error {
	key, err := c.findSession(ctx, s.Sessions, c.arg)
	if err != nil {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	if err := s.Sessions.Delete(wait, key); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s is in the middle of a turn; try again when that has ended", key.ID)
	} else if err != nil {
		return err
	}
	c.say("Deleted %s. What it added to memory stays.", key.ID)
	return nil
}

// allSessions returns those of every owner, or of the ones that --owner names.
func (c *call) allSessions(ctx context.Context, store nanoagent.SessionStore) (all []nanoagent.SessionInfo, err error) {
	owners, err := store.Owners(ctx)
	for _, owner := range owners {
		if c.owners == nil || slices.Contains(c.owners, owner) || slices.Contains(c.owners, cmp.Or(owner, you)) {
			list, listErr := store.List(ctx, owner)
			all, err = append(all, list...), errors.Join(err, listErr)
		}
	}
	return all, err
}

func (c *call) findSession(ctx context.Context, store nanoagent.SessionStore, id string) (nanoagent.Key, error) {
	list, err := c.allSessions(ctx, store)
	list = slices.DeleteFunc(list, func(info nanoagent.SessionInfo) bool { return info.Key.ID != id })
	switch len(list) {
	case 0:
		return nanoagent.Key{}, errors.Join(fmt.Errorf(`there is no session %q; "nanoagent sessions" lists them`, id), err)
	case 1:
		return list[0].Key, nil
	}
	var owners []string
	for _, info := range list {
		owners = append(owners, cmp.Or(info.Key.Owner, you))
	}
	return nanoagent.Key{}, fmt.Errorf("several owners have a session %q; add --owner with one of: %s", id, strings.Join(owners, ", "))
}

func (c *call) showSession(ctx context.Context, _ *config.Config, s *assistant.Storage) error {
	key, err := c.findSession(ctx, s.Sessions, c.arg)
	if err != nil {
		return err
	}
	msgs, err := (&nanoagent.Agent{Store: s.Sessions}).Session(key).Messages(ctx)
	for _, m := range msgs {
		var lines []string
		if text := m.Text(); text != "" {
			lines = append(lines, text)
		}
		for _, p := range m.Parts {
			if p.Call != nil {
				lines = append(lines, fmt.Sprintf("↳ %s %s", p.Call.Name, termtext.Visible(string(p.Call.Args))))
			} else if p.Kind == nanoagent.PartFile {
				lines = append(lines, "["+p.MediaType+"]")
			}
		}
		// Indented, so that no text can pass for another speaker's.
		c.say("%s: %s\n", strings.TrimSpace(string(m.Role)+" "+m.ToolName), strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  "))
	}
	return err
}
