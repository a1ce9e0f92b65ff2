package gateway

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const chatStateFile = "state"

// chatStateDir holds what a channel has saved under [bus.ChatKeyPrefix]. That is not in the
// journal, so that another process can erase it while a gateway runs.
func chatStateDir(sessionID string) string { return filepath.Join("chats", fsutil.Name(sessionID)) }

// EraseChatState removes what a channel keeps of a chat's messages. Call it when you delete
// the chat's session, with the gateway's [Options.Dir]. The gateway may be running or not.
func EraseChatState(dir, sessionID string) error {
	if sessionID == "" {
		return nil
	}
	return os.RemoveAll(filepath.Join(dir, chatStateDir(sessionID)))
}

func (g *Gateway) loadChatState(chat bus.Address) (value []byte, err error) {
	err = g.inDir(func(root *os.Root) error {
		value, err = root.ReadFile(filepath.Join(chatStateDir(chat.String()), chatStateFile))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return value, err
}

func (g *Gateway) saveChatState(chat bus.Address, value []byte) error {
	if len(value) == 0 {
		return EraseChatState(g.opts.Dir, chat.String())
	}
	return g.inDir(func(root *os.Root) error {
		dir := chatStateDir(chat.String())
		if err := fsutil.MkdirAll(root, dir); err != nil {
			return err
		}
		return fsutil.WriteFile(root, filepath.Join(dir, chatStateFile), value)
	})
}
