package mcp

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxName    = 64
	hashDigits = 10
	// maxServerPart leaves room for the tool's own name, which tells a model more.
	maxServerPart = 24
)

var (
	notInName   = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	looksHashed = regexp.MustCompile(fmt.Sprintf(`_[0-9a-f]{%d}$`, hashDigits))
)

// toolName returns mcp_<server>_<tool>, with a hash where that would be invalid
// or ambiguous. It depends on the configured servers' names but not on what they
// offer, so a stored call or approval never comes to mean another tool.
func toolName(server, tool string, servers []string) string {
	name := "mcp_" + server + "_" + tool
	plain := len(name) <= maxName && !notInName.MatchString(name) && !looksHashed.MatchString(name)
	for _, other := range servers {
		// mcp_a_b_c belongs to the server a_b, not to a.
		plain = plain && (len(other) <= len(server) || !strings.HasPrefix(name, "mcp_"+other+"_"))
	}
	if plain {
		return name
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", server, tool))
	name = "mcp_" + text.Head(notInName.ReplaceAllString(server, "_"), maxServerPart) + "_" + notInName.ReplaceAllString(tool, "_")
	return fmt.Sprintf("%s_%x", text.Head(name, maxName-1-hashDigits), sum[:hashDigits/2])
}
