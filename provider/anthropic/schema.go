package anthropic

import "github.com/nanoagent/nanoagent/internal/codec"

const (
	maxOptionalFields = 24
	maxUnionFields    = 16
)

// canConstrain reports whether the vendor can hold a reply to this schema.
func canConstrain(schema string) bool {
	ok, optional := codec.Strict(schema)
	return ok && optional <= maxOptionalFields && codec.Unions(schema) <= maxUnionFields
}
