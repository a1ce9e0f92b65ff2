package terminal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// The history file is this header, then one Go-quoted string a line.
const (
	historyHeader = "nanoagent history 1\n"
	maxHistory    = 1000
	maxKeptLine   = 16 << 10
)

// loadHistory also makes the file, or trims it once it has doubled.
func loadHistory(path string) (history []string, err error) {
	if path == "" {
		return nil, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name := filepath.Base(path)
	content, err := fsutil.ReadText(root, name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && content == "" {
		return nil, fsutil.WriteFile(root, name, []byte(historyHeader))
	} else if err != nil {
		return nil, err
	}
	content, ok := strings.CutPrefix(strings.ReplaceAll(content, "\r\n", "\n"), historyHeader)
	if !ok {
		return nil, fmt.Errorf("%s does not begin with %q", path, historyHeader)
	}
	all := strings.Split(content, "\n")
	kept := all[max(0, len(all)-1-maxHistory):]
	for _, quoted := range kept {
		if line, err := strconv.Unquote(quoted); err == nil { // a crash can tear the last one
			history = append(history, termtext.Clean(line))
		}
	}
	if len(all) > 2*maxHistory {
		err = fsutil.WriteFile(root, name, []byte(historyHeader+strings.Join(kept, "\n")))
	}
	return history, err
}

func appendHistory(path, line string) error {
	if path == "" || len(line) > maxKeptLine {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(strconv.Quote(line) + "\n")
	return errors.Join(err, f.Close())
}
