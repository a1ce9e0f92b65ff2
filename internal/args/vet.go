package args

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxFanOut bounds how many schemas apply to one value. References can make
// that number endless or astronomical, and validation cannot be cancelled.
const maxFanOut = 10_000

// A vetter refuses schemas that compile but cannot work.
type vetter struct {
	defaults bool
	fanOut   map[*jsonschema.Schema]int
	queue    []*jsonschema.Schema
}

func vet(root *jsonschema.Schema, defaults bool) error {
	v := vetter{defaults, map[*jsonschema.Schema]int{}, []*jsonschema.Schema{root}}
	for i := 0; i < len(v.queue); i++ {
		if v.count(v.queue[i]) > maxFanOut {
			return errors.New("its references form a cycle, or apply too many schemas to one value")
		}
	}
	for s := range v.fanOut {
		if v.defaults && s.Default != nil {
			*s.Default = new(converter).value(s, *s.Default) // the reflector writes a slice's as strings
			if err := s.Validate(*s.Default); err != nil {
				return fmt.Errorf("the default at %s does not fit: %w", s.Location[len(resource):], describe(err))
			}
		}
	}
	return nil
}

// count returns how many schemas s applies to its value, and queues those for the value's parts.
func (v *vetter) count(s *jsonschema.Schema) int {
	if n, seen := v.fanOut[s]; seen || s == nil {
		return n
	}
	v.fanOut[s] = maxFanOut + 1 // which a cycle will find
	n := 1
	for _, same := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf, slices.Collect(maps.Values(s.DependentSchemas)),
		[]*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else}) {
		n = min(n+v.count(same), maxFanOut+1)
	}
	v.fanOut[s] = n

	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	v.queue = append(v.queue, additional, s.Items2020, s.Contains, s.PropertyNames, s.UnevaluatedItems, s.UnevaluatedProperties)
	v.queue = append(v.queue, s.PrefixItems...)
	v.queue = slices.AppendSeq(slices.AppendSeq(v.queue, maps.Values(s.Properties)), maps.Values(s.PatternProperties))
	return n
}
