package codec

import (
	"sync"

	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// maxRewrittenBytes bounds a schemaCache, for hosts that make up schemas as they go.
const maxRewrittenBytes = 4 << 20

// A schemaCache keeps schemas in the form that vendors take. Rewriting one costs
// far more than a request's other work, and hosts alternate between a few lists of tools.
type schemaCache struct {
	mu        sync.Mutex
	rewritten map[schemaKey][]byte
	bytes     int
}

type schemaKey struct {
	schema          string
	answer, typeAll bool
}

// wireSchema returns a schema, a valid JSON object, as it is sent. The result must not be changed.
func (m *Model) wireSchema(valid []byte, answer bool) []byte {
	// The vendors that need a type for every value are those behind Chat and its gateways.
	c, key := m.schemas, schemaKey{schema: string(valid), answer: answer, typeAll: m.Protocol == catalog.Chat}
	c.mu.Lock()
	out, ok := c.rewritten[key]
	c.mu.Unlock()
	if ok {
		return out
	}
	if answer {
		out = schema.WireAnswer(valid, key.typeAll)
	} else {
		out = schema.Wire(valid, key.typeAll)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rewritten == nil || c.bytes > maxRewrittenBytes {
		c.rewritten, c.bytes = map[schemaKey][]byte{}, 0
	}
	c.rewritten[key], c.bytes = out, c.bytes+len(valid)+len(out)
	return out
}
