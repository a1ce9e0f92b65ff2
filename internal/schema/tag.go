package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

var (
	// The library drops a constraint that does not fit its field, so these are verified.
	constraints = strings.Fields(`enum default pattern format minimum maximum exclusiveMinimum exclusiveMaximum
		multipleOf minLength maxLength minItems maxItems uniqueItems`)
	otherKeys = strings.Fields(`description title example type readOnly writeOnly oneof_type anyof_type`)
	flags     = strings.Fields(`required nullable uniqueItems`)
	// Commas are ordinary characters in the values of these.
	freeText = strings.Fields(`description title pattern`)

	keywordLike = regexp.MustCompile(`^[A-Za-z_]+=\S*$`)
)

type keyword struct{ key, value string }

// A tag is a parsed jsonschema struct tag.
type tag struct {
	keywords    []keyword
	description string
	extras      string
}

func parseTag(st reflect.StructTag) tag {
	var list []keyword
	const comma = "\x00"
	for piece := range strings.SplitSeq(strings.ReplaceAll(st.Get("jsonschema"), `\,`, comma), ",") {
		piece = strings.ReplaceAll(piece, comma, ",")
		key, value, paired := strings.Cut(strings.TrimSpace(piece), "=")
		var last string
		if len(list) > 0 {
			last = list[len(list)-1].key
		}
		switch {
		case piece == "":
		case paired && (slices.Contains(constraints, key) || slices.Contains(otherKeys, key)):
			list = append(list, keyword{key, value})
		case slices.Contains(flags, piece) || slices.Contains(flags, key) && last != "description":
			list = append(list, keyword{key, "true"})
		case keywordLike.MatchString(piece):
			panic(fmt.Sprintf("unknown jsonschema keyword %q", key))
		case slices.Contains(freeText, last):
			list[len(list)-1].value += "," + piece
		case last == "enum" && !strings.Contains(key, " "):
			panic(fmt.Sprintf("write enum=%s or description=%[1]s", key))
		default:
			list = append(list, keyword{"description", strings.TrimSpace(piece)})
		}
	}
	t := tag{description: st.Get("jsonschema_description"), extras: st.Get("jsonschema_extras")}
	for _, k := range list {
		if k.key == "description" {
			t.description = cmp.Or(t.description, k.value)
		} else {
			t.keywords = append(t.keywords, k)
		}
	}
	return t
}

func (t tag) has(key string) bool {
	return slices.ContainsFunc(t.keywords, func(k keyword) bool { return k.key == key })
}

// forLibrary writes the tag in the one form that invopop/jsonschema reads whole.
func (t tag) forLibrary(jsonOptions []string) reflect.StructTag {
	var pieces []string
	for _, k := range t.keywords {
		if k.key == "nullable" {
			pieces = append(pieces, k.key)
		} else {
			pieces = append(pieces, k.key+"="+strings.ReplaceAll(k.value, ",", `\,`))
		}
	}
	name := "F"
	if slices.Contains(jsonOptions, "string") {
		name += ",string"
	}
	return reflect.StructTag(fmt.Sprintf("json:%q jsonschema:%q jsonschema_description:%q jsonschema_extras:%q",
		name, strings.Join(pieces, ","), t.description, t.extras))
}

func (t tag) verify(prop *jsonschema.Schema) {
	if len(t.keywords) == 0 {
		return
	}
	encoded, err := json.Marshal(prop)
	if err != nil {
		panic(err)
	}
	for _, k := range t.keywords {
		if slices.Contains(constraints, k.key) && !strings.Contains(string(encoded), `"`+k.key+`":`) {
			panic(fmt.Sprintf("%s=%s does not fit the field's type", k.key, k.value))
		}
	}
}
