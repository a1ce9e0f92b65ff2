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
)

const (
	minuteLayout = "2006-01-02 15:04"

	// you stands for Owner "" in tables and after --owner. Other owners hold a colon.
	you = "you"

	deleteWait = 10 * time.Second
)

// verb returns the first argument, and checks that it has the one more that all but "list" take.
func (c *call) verb(verbs ...string) (verb, arg string, err error) {
	switch {
	case len(c.args) == 0 || slices.Equal(c.args, []string{"list"}):
		return "list", "", nil
	case !slices.Contains(verbs, c.args[0]):
		return "", "", usageError(fmt.Sprintf("%q is not one of list, %s", strings.Join(c.args, " "), strings.Join(verbs, ", ")))
	case len(c.args) < 2:
		return "", "", usageError(c.args[0] + " needs an argument")
	}
	return c.args[0], c.args[1], nil
}

func (c *call) sessions(ctx context.Context) error {
	verb, id, err := c.verb("show", "delete")
	if err != nil {
		return err
	}
	return c.withStorage(ctx, func(cfg *config.Config, s *assistant.Storage) error {
		if verb == "list" {
			list, err := c.allSessions(ctx, s.Sessions)
			rows := [][]string{{"SESSION", "OWNER", "UPDATED"}}
			for _, info := range list {
				rows = append(rows, []string{info.Key.ID, cmp.Or(info.Key.Owner, you), info.Updated.In(cfg.Location()).Format(minuteLayout)})
			}
			return errors.Join(c.table(rows), err)
		}
		key, err := c.findSession(ctx, s.Sessions, id)
		if err != nil {
			return err
		}
		if verb == "show" {
			return c.showSession(ctx, s.Sessions, key)
		}
		wait, cancel := context.WithTimeout(ctx, deleteWait)
		defer cancel()
		if err := s.Sessions.Delete(wait, key); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s is in the middle of a turn; try again when that has ended", id)
		} else if err != nil {
			return err
		}
		c.say("Deleted %s. What it added to memory stays.", id)
		return nil
	})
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

func (c *call) showSession(ctx context.Context, store nanoagent.SessionStore, key nanoagent.Key) error {
	msgs, err := (&nanoagent.Agent{Store: store}).Session(key).Messages(ctx)
	for _, m := range msgs {
		var lines []string
		if text := m.Text(); text != "" {
			lines = append(lines, text)
		}
		for _, p := range m.Parts {
			if p.Call != nil {
				lines = append(lines, fmt.Sprintf("↳ %s %s", p.Call.Name, p.Call.Args))
			} else if p.Kind == nanoagent.PartFile {
				lines = append(lines, "["+p.MediaType+"]")
			}
		}
		// Indented, so that no text can pass for another speaker's.
		c.say("%s: %s\n", strings.TrimSpace(string(m.Role)+" "+m.ToolName), strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  "))
	}
	return err
}
