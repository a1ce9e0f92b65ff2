package openapi

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxName    = 64
	hashDigits = 8
)

var (
	validPrefix = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_-]{0,31})?$`)
	notInName   = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

// assignNames names each operation's tool. A name that is too long, or that several share,
// ends in a hash of the method and path. No name depends on the order of operations
// or on which are included, so a stored call or approval does not come to mean another.
func assignNames(definitions []*operationDefinition, prefix string) {
	uses := map[string]int{}
	for _, def := range definitions {
		def.Name = prefix + sanitize(def.ID)
		if def.Name == prefix {
			def.Name += sanitize(strings.ToLower(def.Method) + " " + def.Path)
		}
		if first := def.Name[0]; '0' <= first && first <= '9' {
			def.Name = "_" + def.Name
		}
		uses[def.Name]++
	}
	for _, def := range definitions {
		if len(def.Name) <= maxName && uses[def.Name] == 1 {
			continue
		}
		stem, sum := text.Head(def.Name, maxName-1-hashDigits), sha256.Sum256([]byte(def.Method+" "+def.Path))
		for {
			if def.Name = fmt.Sprintf("%s_%x", stem, sum[:hashDigits/2]); uses[def.Name] == 0 {
				break
			}
			sum = sha256.Sum256(sum[:])
		}
		uses[def.Name]++
	}
}

func sanitize(name string) string {
	return strings.Trim(notInName.ReplaceAllString(name, "_"), "_-")
}
