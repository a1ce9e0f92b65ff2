package schema

import (
	"bytes"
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
		var last keyword
		if len(list) > 0 {
			last = list[len(list)-1]
		}
		prose := last.key == "description" && strings.HasPrefix(piece, " ") && strings.Contains(value, " ")
		switch {
		case piece == "" || piece == "uniqueItems=false":
		case paired && !prose && (slices.Contains(constraints, key) || slices.Contains(otherKeys, key)):
			list = append(list, keyword{key, value})
		case slices.Contains(flags, piece) || slices.Contains(flags, key) && last.key != "description":
			list = append(list, keyword{key, "true"})
		case keywordLike.MatchString(piece):
			panic(fmt.Sprintf("unknown jsonschema keyword %q", key))
		case last.key == "description" || last.key == "title" || last.key == "pattern" && unfinished(last.value, piece):
			list[len(list)-1].value += "," + piece
		case last.key == "enum" && !strings.Contains(key, " "):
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

// unfinished reports whether the comma between pattern and next is the pattern's own.
func unfinished(pattern, next string) bool {
	_, err := regexp.Compile(pattern)
	return err != nil || strings.Count(pattern, "{") > strings.Count(pattern, "}") ||
		!strings.HasSuffix(pattern, "$") && !strings.Contains(next, " ")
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
		value, _ := json.Marshal(k.value)
		dropped := k.key == "enum" && !bytes.Contains(encoded, bytes.Trim(value, `"`))
		if dropped || slices.Contains(constraints, k.key) && !bytes.Contains(encoded, []byte(`"`+k.key+`":`)) {
			panic(fmt.Sprintf("%s=%s does not fit the field's type", k.key, k.value))
		}
	}
}
