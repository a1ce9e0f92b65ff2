package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	formatName    = "nanoagent-session"
	formatVersion = 1

	headerStart = `{"format":"` + formatName + `"`
	utf8BOM     = "\xef\xbb\xbf"
)

// A header is the first line of a log.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Owner   string `json:"owner"`
	ID      string `json:"id"`

	// JSON strings cannot hold invalid UTF-8.
	OwnerBytes []byte `json:"owner_bytes,omitempty"`
	IDBytes    []byte `json:"id_bytes,omitempty"`
}

func headerLine(key nanoagent.Key) ([]byte, error) {
	h := header{Format: formatName, Version: formatVersion, Owner: key.Owner, ID: key.ID}
	if !utf8.ValidString(key.Owner) || !utf8.ValidString(key.ID) {
		h.OwnerBytes, h.IDBytes = []byte(key.Owner), []byte(key.ID)
	}
	line, err := jsonx.Marshal(h)
	return append(line, '\n'), err
}

func (h *header) key() nanoagent.Key {
	if h.OwnerBytes != nil || h.IDBytes != nil {
		return nanoagent.Key{Owner: string(h.OwnerBytes), ID: string(h.IDBytes)}
	}
	return nanoagent.Key{Owner: h.Owner, ID: h.ID}
}

func (h *header) parse(line []byte) error {
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte(utf8BOM)), h, jsonx.Lenient)
	switch {
	case h.Version > formatVersion:
		return fmt.Errorf("the session has format version %d, and this release reads up to %d: upgrade nanoagent", h.Version, formatVersion)
	case err != nil || h.Format != formatName || h.Version < 1:
		return errors.New("the line is not a session's header; the file must be JSON Lines in UTF-8, not UTF-16, and start with " + headerStart)
	}
	return nil
}

// startsHeader reports whether line could be what is left of a header.
func startsHeader(line []byte) bool {
	line = bytes.TrimPrefix(line, []byte(utf8BOM))
	n := min(len(line), len(headerStart))
	return string(line[:n]) == headerStart[:n]
}
