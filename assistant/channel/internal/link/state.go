package link

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

const stateVersion = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// Load returns what [Save] kept under key, or the zero value.
func Load[T any](host bus.Host, key string) (T, error) {
	var e envelope[T]
	data, err := host.Load(key)
	if err != nil || data == nil {
		return e.Value, err
	}
	if json.Unmarshal(data, &e) != nil || e.Version != stateVersion {
		return e.Value, fmt.Errorf("the channel's stored %q is damaged, or from a newer version", key)
	}
	return e.Value, nil
}

// Save keeps a value with the format's version.
func Save[T any](host bus.Host, key string, value T) error {
	data, err := json.Marshal(envelope[T]{stateVersion, value})
	if err != nil {
		return err
	}
	return host.Save(key, data)
}

// Fingerprint tells one account's state from another's without storing its token.
func Fingerprint(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:8])
}
