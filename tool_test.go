package nanoagent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/nanoagent/nanoagent"
)

func echo[In any](name string) *nanoagent.FuncTool[In, In] {
	return nanoagent.NewTool(name, "", func(_ context.Context, in In) (In, error) { return in, nil })
}

func schemaOf(tool nanoagent.Tool) string {
	return string(nanoagent.NewRegistry(tool).Specs()[0].Schema)
}

func rawTool(schema string) nanoagent.Tool {
	return nanoagent.NewRawTool("t", "", json.RawMessage(schema), func(_ context.Context, in json.RawMessage) (string, error) {
		return string(in), nil
	})
}

type (
	base struct {
		ID     int `json:"id"`
		Shadow int `json:"name"`
	}
	labels []string
	order  struct {
		Name string `json:"name" jsonschema:"The name, in full,minLength=1"`
		base
		Unit   string             `json:"unit" jsonschema:"enum=C,enum=F,default=C,description=Scale, of course"`
		Count  *uint8             `json:"count" jsonschema:"maximum=9"`
		When   time.Time          `json:"when,omitzero"`
		Addr   netip.Addr         `json:"addr,omitzero"`
		Labels labels             `json:"labels,omitempty" jsonschema:"maxItems=2,pattern=^a{1,2}$"`
		Rates  map[string]float64 `json:"rates,omitempty"`
		Extra  any                `json:"extra,omitempty"`
		Skip   chan int           `json:"-"`
	}
	node struct {
		N    int    `json:"n"`
		Kids []node `json:"kids,omitempty"`
	}
	tree map[string]tree
)

func TestReflectedSchema(t *testing.T) {
	equal(t, schemaOf(echo[order]("t")), `{"properties":{`+
		`"name":{"type":"string","minLength":1,"description":"The name, in full"},"id":{"type":"integer"},`+
		`"unit":{"type":"string","enum":["C","F"],"description":"Scale, of course","default":"C"},`+
		`"count":{"type":"integer","maximum":9,"minimum":0},"when":{"type":"string","format":"date-time"},"addr":{"type":"string"},`+
		`"labels":{"items":{"type":"string","pattern":"^a{1,2}$"},"type":"array","maxItems":2},`+
		`"rates":{"additionalProperties":{"type":"number"},"type":"object"},"extra":{}},`+
		`"additionalProperties":false,"type":"object","required":["name","id"]}`)
	equal(t, schemaOf(echo[none]("t")), `{"properties":{},"additionalProperties":false,"type":"object"}`)
}

func TestArgumentsReachTheFunction(t *testing.T) {
	r := nanoagent.NewRegistry(echo[order]("order"), echo[*node]("node"), echo[tree]("tree"), echo[struct{ N json.Number }]("exact"))
	for _, c := range [][3]string{
		{"order", `{'name':'<a>', id:"7", count:None, when:"2027-01-02T03:04:05Z", extra:[9007199254740993,1.5],}`,
			`{"name":"<a>","id":7,"unit":"C","count":null,"when":"2027-01-02T03:04:05Z","extra":[9007199254740993,1.5]}`},
		{"node", `{"n":1,"kids":[{"n":2,"kids":[{"n":3,"kids":[{"n":"4"}]}]}]}`, `{"n":1,"kids":[{"n":2,"kids":[{"n":3,"kids":[{"n":4}]}]}]}`},
		{"exact", `{"N":0.10000000000000000001}`, `{"N":0.10000000000000000001}`},
		{"tree", `{"a":{"b":{"c":{}}}}`, `{"a":{"b":{"c":{}}}}`},
	} {
		equal(t, must(r.Call(t.Context(), c[0], []byte(c[1]))).Text(), c[2])
	}
	_, err := r.Call(t.Context(), "node", []byte(`{"n":1,"kids":[{"n":2,"kids":[{"n":3,"kids":[{}]}]}]}`))
	contains(t, fmt.Sprint(err), "/kids/0/kids/0/kids/0", "missing property 'n'")
	_, err = r.Call(t.Context(), "order", []byte(`{"name":"","id":1,"unit":"K","when":"today"}`))
	contains(t, fmt.Sprint(err), "/name", "/unit", "'C', 'F'", "/when")
}

type checked struct {
	User  string `json:"user" jsonschema:"pattern=^[a-z]+$,The user name"`
	Order string `json:"order,omitempty" jsonschema:"Sort order, default=asc if empty"`
	Limit *int   `json:"limit" jsonschema:"nullable,default=7"`
	Pages []int  `json:"pages" jsonschema:"default=1,default=2"`
}

func (c *checked) UnmarshalJSON(data []byte) error {
	type plain checked
	return json.Unmarshal(data, (*plain)(c))
}

func TestTagsAndOwnUnmarshalers(t *testing.T) {
	r := nanoagent.NewRegistry(echo[checked]("t"))
	equal(t, must(r.Call(t.Context(), "t", []byte(`{"user":"ann"}`))).Text(), `{"user":"ann","limit":7,"pages":[1,2]}`)
	_, err := r.Call(t.Context(), "t", []byte(`{"user":"Ann"}`))
	contains(t, fmt.Sprint(err), "/user")
}

func TestLetterCaseDoesNotSlipPastTheSchema(t *testing.T) {
	_, err := nanoagent.NewRegistry(rawTool(`{"properties":{"n":{"maximum":1}}}`)).Call(t.Context(), "t", []byte(`{"N":5}`))
	contains(t, fmt.Sprint(err), `write "N" as "n"`)
}

func TestRawSchemaIsMadePortable(t *testing.T) {
	equal(t, schemaOf(rawTool(`{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"id":{"type":"integer"}},
		"properties":{"z":{"$ref":"#/definitions/id","description":"Z"},"$schema":true,"a":{"items":true,"const":true}}}`)),
		`{"type":"object","properties":{"z":{"description":"Z","type":"integer"},"$schema":{},"a":{"items":{},"const":true}}}`)
	equal(t, schemaOf(rawTool(``)), `{"type":"object","properties":{}}`)

	long := rawTool(`{"properties":{"s":{"description":"Text","maxLength":2000}}}`)
	equal(t, schemaOf(long), `{"type":"object","properties":{"s":{"description":"Text (at most 2000 characters)"}}}`)
	_, err := nanoagent.NewRegistry(long).Call(t.Context(), "t", []byte(`{"s":"`+strings.Repeat("x", 2001)+`"}`))
	contains(t, fmt.Sprint(err), "maxLength")

	defs := `"d0":{"type":"string"}`
	for i := 1; i < 40; i++ {
		defs += fmt.Sprintf(`,"d%d":{"properties":{"a":{"$ref":"#/$defs/d%d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`, i, i-1)
	}
	doubling := schemaOf(rawTool(`{"$ref":"#/$defs/d39","$defs":{` + defs + `}}`))
	if err := new(nanoagent.Registry).Register(rawTool(doubling)); err != nil || len(doubling) > 1<<20 {
		t.Errorf("%d bytes, %v", len(doubling), err)
	}
}

func TestRegistrationNamesTheCause(t *testing.T) {
	type wrapped struct{ nanoagent.Tool }
	for want, tool := range map[string]nanoagent.Tool{
		"a name is":               echo[none]("get weather"),
		"1 to 64":                 echo[none](strings.Repeat("a", 65)),
		"In.C: unsupported type":  echo[struct{ In struct{ C chan int } }]("t"),
		"unsupported type func()": wrapped{echo[struct{ F func() }]("t")},
		"interface io.Reader":     echo[struct{ R io.Reader }]("t"),
		"map keys":                echo[struct{ M map[bool]int }]("t"),
		"not a struct":            echo[string]("t"),
		`keyword "minimun"`: echo[struct {
			N int `jsonschema:"minimun=1"`
		}]("t"),
		"minimum=1 does not fit": echo[struct {
			S string `jsonschema:"minimum=1"`
		}]("t"),
		"write enum=b": echo[struct {
			S string `jsonschema:"enum=a,b"`
		}]("t"),
		"default at #/properties/N": echo[struct {
			N int `jsonschema:"default=0,minimum=1"`
		}]("t"),
		"enum=two does not fit": echo[struct {
			N int `jsonschema:"enum=1,enum=two"`
		}]("t"),
		"only the format date-time": echo[struct {
			T time.Time `jsonschema:"format=date"`
		}]("t"),
		"cycle":             rawTool(`{"properties":{"x":{"allOf":[{"$ref":"#/properties/x"},{"$ref":"#/properties/x"}]}}}`),
		"is nil":            nil,
		"no function":       nanoagent.NewTool[none, none]("t", "", nil),
		"not a JSON object": rawTool(`{`),
		"invalid schema":    rawTool(`{"type":"thing"}`),
		`must be "object"`:  rawTool(`{"type":"array"}`),
	} {
		contains(t, fmt.Sprint(new(nanoagent.Registry).Register(tool)), want)
	}
}

func TestRegistry(t *testing.T) {
	names := func(r *nanoagent.Registry) (s string) {
		for _, spec := range r.Specs() {
			s += spec.Name
		}
		return s
	}
	r := nanoagent.NewRegistry(echo[none]("b"), echo[none]("a"))
	contains(t, fmt.Sprint(r.Register(echo[none]("c"), echo[none]("a"))), "duplicate")
	equal(t, names(r), "ab")
	equal(t, names(must(r.Subset("b"))), "b")
	_, err := r.Subset("x")
	contains(t, fmt.Sprint(err), `"x"`, "a, b")

	clone := r.Clone()
	var wg sync.WaitGroup
	for _, name := range []string{"e", "d", "c"} {
		wg.Go(func() {
			is(t, r.Register(echo[none](name)), nil)
			contains(t, names(r), name)
		})
	}
	wg.Wait()
	is(t, r.Replace([]string{"a", "b"}, echo[number]("b")), nil)
	equal(t, names(r)+" "+names(clone), "bcde ab")
}

func TestRegistryCallKeepsApproval(t *testing.T) {
	var ran []int
	tool := recorder("pay", &ran)
	r := nanoagent.NewRegistry(tool)
	tool.NeedsApproval = func(in number) bool { return in.N > 1 } // set late, and it still counts
	_, err := r.Call(t.Context(), "pay", []byte(`{"n":"2"}`))
	is(t, err, nanoagent.ErrNeedsApproval)
	must(r.Call(t.Context(), "pay", []byte(`{"n":1}`)))
	equal(t, ran, []int{1})
}

func FuzzSchema(f *testing.F) {
	f.Add(`{"$defs":{"a":{"items":[{"$ref":"#/$defs/a"}]}},"properties":{"x":{"$ref":"#/$defs/a"},"y":{"anyOf":[true,{"$ref":"#"}]}}}`, `{"x":"[1]"}`)
	f.Fuzz(func(t *testing.T, schema, args string) {
		var r nanoagent.Registry
		if r.Register(rawTool(schema)) != nil {
			return
		}
		if !json.Valid(r.Specs()[0].Schema) {
			t.Fatalf("exported %s", r.Specs()[0].Schema)
		}
		if _, err := r.Call(t.Context(), "t", []byte(args)); err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(err)
		}
	})
}

// A city's schema comes from a list that the host can change.
type city string

var cities []any

func (city) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "string", Enum: cities} }

func TestASchemaFromAMethodIsReadAfresh(t *testing.T) {
	for _, name := range []string{"Oslo", "Lima"} {
		cities = []any{name}
		contains(t, string(echo[struct{ To []city }]("go").Spec().Schema), name)
	}
}
