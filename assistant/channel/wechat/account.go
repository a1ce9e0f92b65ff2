package wechat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const accountVersion = 1

// An Account is what a login gives.
type Account struct {
	Token   string `json:"token"`
	BotID   string `json:"bot_id"`
	UserID  string `json:"user_id"`  // who scanned the code: the id for an allow-list
	BaseURL string `json:"base_url"` // where the API is for this account
}

// String leaves out the token.
func (a Account) String() string { return "bot " + a.BotID + " of " + a.UserID }

// LogValue leaves out the token, which a JSON log would otherwise show.
func (a Account) LogValue() slog.Value { return slog.StringValue(a.String()) }

type accountFile struct {
	Version int `json:"version"`
	Account
}

func (c *client) currentAccount() (a Account, err error) {
	if a.Token = c.opts.Token; a.Token == "" {
		if a, err = readAccount(c.opts.AccountFile); err != nil {
			return a, err
		}
	}
	if a.Token, err = link.Token(a.Token); err != nil {
		return a, fmt.Errorf("wechat: %w", err)
	}
	return a, nil
}

func readAccount(path string) (Account, error) {
	f, err := os.Open(path)
	if path == "" || errors.Is(err, fs.ErrNotExist) {
		return Account{}, ErrNoLogin
	} else if err != nil {
		return Account{}, err
	}
	defer f.Close()
	content, err := fsutil.Text(f)
	if err != nil {
		return Account{}, fmt.Errorf("%s: %w", path, err)
	}
	var file accountFile
	if json.Unmarshal([]byte(content), &file) != nil || file.Version != accountVersion || file.Token == "" {
		return Account{}, fmt.Errorf("%s is damaged, or from a newer version: %w", path, ErrNoLogin)
	}
	return file.Account, nil
}

func writeAccount(path string, a Account) error {
	data, err := json.MarshalIndent(accountFile{accountVersion, a}, "", "  ")
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	// A file that is replaced keeps its permissions.
	if err := root.Chmod(filepath.Base(path), 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fsutil.WriteFile(root, filepath.Base(path), append(data, '\n'))
}
