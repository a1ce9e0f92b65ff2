package provider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

// A schemaCase is a schema of a kind that third parties publish, and that a
// vendor refuses. JSON is written with single quotes.
type schemaCase struct {
	name, schema   string
	valid, invalid string   // arguments
	shown          []string // in the request, as for expect
}

// field is the schema of a tool with the one parameter v.
func field(schema string) string {
	return `{'type':'object','properties':{'v':` + schema + `},'required':['v']}`
}

var schemaCases = []schemaCase{
	{"root anyOf", `{'anyOf':[{'type':'object','properties':{'id':{'type':'integer'}},'required':['id']},{'type':'object','properties':{'slug':{'type':'string'}},'required':['slug']}]}`,
		`{'slug':'a'}`, `{}`, []string{`'properties':{'id':{'type':'integer'},'slug':{'type':'string'}}`, "(anyOf: "}},
	{"root oneOf with a tag", `{'type':'object','oneOf':[{'properties':{'op':{'const':'get'},'key':{'type':'string'}},'required':['op','key']},{'properties':{'op':{'const':'list'}},'required':['op']}]}`,
		`{'op':'list'}`, `{'op':'get'}`, []string{`'enum':['get']`, `'enum':['list']`, `'key':{'type':'string'}`, `'required':['op']`}},
	{"root allOf", `{'allOf':[{'$ref':'#/$defs/a'},{'properties':{'b':{'type':'integer'}},'required':['b']}],'$defs':{'a':{'type':'object','properties':{'a':{'type':'string'}},'required':['a']}}}`,
		`{'a':'x','b':1}`, `{'a':'x'}`, []string{`'properties':{'a':{'type':'string'},'b':{'type':'integer'}},'required':['a','b']`, "!allOf"}},
	{"root condition", `{'properties':{'mode':{'type':'string'}},'allOf':[{'if':{'properties':{'mode':{'const':'big'}}},'then':{'properties':{'size':{'type':'integer'}},'required':['size']}}]}`,
		`{'mode':'big','size':1}`, `{'mode':'big'}`, []string{`'size':{'type':'integer'}`}},
	{"root not", `{'properties':{'a':{'type':'string'},'b':{'type':'string'}},'not':{'required':['a','b']}}`, `{'a':'x'}`, `{'a':'x','b':'y'}`, []string{"(not: "}},
	{"root without properties", `{'type':'object'}`, `{'a':1}`, ``, []string{`{'type':'object','properties':{}}`}},
	{"array without items", field(`{'type':'array'}`), `{'v':[1,'a',[null]]}`, `{'v':1}`, nil},
	{"tuple", field(`{'type':'array','items':[{'type':'integer'},{'type':'string'}],'additionalItems':false}`), `{'v':[1,'a']}`, `{'v':[1,'a',2]}`, []string{"prefixItems: "}},
	{"type beside anyOf", field(`{'type':'object','anyOf':[{'properties':{'a':{'type':'string'}},'required':['a']},{'required':['b']}]}`), `{'v':{'a':'x'}}`, `{'v':{}}`, nil},
	{"list of types", field(`{'type':['object','null'],'properties':{'a':{'type':'string'}},'required':['a']}`), `{'v':null}`, `{'v':{}}`, []string{`{'type':'null'}`}},
	{"no type", field(`{'description':'Source'}`), `{'v':[[1]]}`, `{}`, []string{"Source"}},
	{"enum without a type", field(`{'enum':['a','b']}`), `{'v':'a'}`, `{'v':'c'}`, []string{`{'enum':['a','b'],'type':'string'}`}},
	{"enum of numbers", field(`{'type':'integer','enum':[1,2]}`), `{'v':2}`, `{'v':3}`, []string{"enum: [1,2]"}},
	{"enum with an empty string", field(`{'type':'string','enum':['a','']}`), `{'v':''}`, `{'v':'b'}`, nil},
	{"enum with a slash", field(`{'type':'string','enum':['text/plain']}`), `{'v':'text/plain'}`, `{'v':'b'}`, []string{"text/plain"}},
	{"required but not declared", `{'properties':{'a':{'type':'string'}},'required':['b']}`, `{'b':1}`, `{'a':'x'}`, nil},
	{"properties of a string", field(`{'type':'string','properties':{'a':{}},'required':['a']}`), `{'v':'x'}`, `{'v':{}}`, []string{`'v':{'type':'string'}`}},
	{"format and exclusive bound", `{'properties':{'url':{'type':'string','format':'uri'},'n':{'type':'number','exclusiveMinimum':0}}}`, `{'n':1}`, `{'n':0}`, []string{"format: uri", "exclusiveMinimum: 0"}},
	{"pattern without anchors", field(`{'type':'string','pattern':'a+'}`), `{'v':'bab'}`, `{'v':'b'}`, []string{"pattern: a+"}},
	{"pattern with a shorthand", field(`{'type':'string','pattern':'^\\d+$'}`), `{'v':'1'}`, `{'v':'b'}`, nil},
	{"pattern with a Unicode class", field(`{'type':'string','pattern':'^[\\p{L}]+$'}`), `{'v':'é'}`, `{'v':'1'}`, nil},
	{"pattern with a bracket in a class", field(`{'type':'string','pattern':'^[a[\\]]+$'}`), `{'v':'[a]'}`, `{'v':'1'}`, nil},
	{"simple pattern", field(`{'type':'string','pattern':'^(a|b)[0-9]{1,2}$'}`), `{'v':'a1'}`, `{'v':'1'}`, []string{`'pattern':'^(a|b)[0-9]{1,2}$'`}},
	{"large bounds", field(`{'type':'string','minLength':5000,'maxLength':65536}`), `{'v':'` + strings.Repeat("x", 5000) + `'}`, `{'v':'x'}`, []string{"65536", "5000"}},
	{"range upside down", `{'properties':{'v':{'type':'string','minLength':5,'maxLength':2}}}`, `{}`, `{'v':'abc'}`, nil},
	{"boolean schemas", `{'properties':{'any':true,'never':false,'opt':{'anyOf':[{'not':{}},{'type':'string'}]}}}`, `{'any':1}`, `{'never':1}`, []string{"!never", `'opt':{'type':'string'}`}},
	{"reference with siblings", `{'properties':{'v':{'$ref':'#/$defs/a','description':'Mine'}},'$defs':{'a':{'type':'integer','description':'Theirs'}}}`, `{'v':1}`, `{'v':'x'}`, []string{`{'description':'Mine','type':'integer'}`}},
	{"reference to a property", `{'properties':{'a':{'type':'integer'},'v':{'type':'array','items':{'$ref':'#/properties/a'}}}}`, `{'v':[1]}`, `{'v':['x']}`, []string{`'items':{'type':'integer'}`}},
	{"loop of required fields", `{'properties':{'v':{'$ref':'#/$defs/f'}},'$defs':{'f':{'anyOf':[{'type':'integer'},{'type':'object','properties':{'not':{'$ref':'#/$defs/f'}},'required':['not']}]}}}`,
		`{'v':{'not':{'not':1}}}`, `{'v':{'not':{'not':{}}}}`, []string{"$ref: #/$defs/f", "$defs: "}},
	{"reference that leads nowhere", `{'properties':{'v':{'$ref':'#/$defs/Issue'},'n':{'type':'integer'}}}`, `{'v':{'a':1}}`, `{'n':'x'}`, []string{"Issue"}},
	{"keywords of an editor", field(`{'type':'string','$comment':'c','x-order':1,'enumDescriptions':['First']}`), `{'v':'a'}`, `{'v':{}}`, []string{"First", "!x-order"}},
	{"OpenAPI", field(`{'type':'integer','nullable':true,'minimum':0,'exclusiveMinimum':true,'example':3}`), `{'v':null}`, `{'v':0}`, nil},
	{"types of a language", field(`{'type':['str','number[]']}`), `{'v':[1]}`, `{'v':{}}`, nil},
	{"empty array for properties", `{'type':'object','properties':[],'required':[]}`, `{}`, ``, []string{`'properties':{}`}},
	{"object for required", field(`{'type':'object','properties':{'r':{'type':'number'}},'required':{'circle':['r']}}`), `{'v':{}}`, `{'v':{'r':'x'}}`, []string{"circle"}},
	{"names that Claude refuses", `{'properties':{'StartTime<':{'type':'integer'},'StartTime>':{'type':'integer'},'城市':{'type':'string'}},'required':['城市']}`, `{'城市':'a'}`, `{}`, []string{"name: 城市"}},
	{"deep nesting", strings.Repeat(`{'type':'object','properties':{'a':`, 40) + `{}` + strings.Repeat(`}}`, 40), `{'a':{}}`, `{'a':1}`, nil},
}

func echoTool(name, schema string) nanoagent.Tool {
	return nanoagent.NewRawTool(name, "", json.RawMessage(js(schema)), func(_ context.Context, in json.RawMessage) (string, error) { return string(in), nil })
}

var (
	parameterName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	hardPattern   = regexp.MustCompile(`^[^^]|[^$]$|\\[^.]|\(\?[^:]|\[[^\]]*\[`)
)

// refusal returns what one vendor or another would refuse in a schema, or "".
func refusal(value any, depth int, needType bool) string {
	s, ok := value.(map[string]any)
	if !ok || depth > 15 {
		return fmt.Sprintf("%.100v at depth %d", value, depth)
	}
	typ, _ := s["type"].(string)
	keywords, known := map[string]string{
		"": "anyOf", "null": "", "boolean": "default", "integer": "default minimum maximum", "number": "default minimum maximum",
		"string": "default enum format pattern minLength maxLength", "array": "items minItems maxItems", "object": "properties required additionalProperties",
	}[typ]
	if !known || typ == "" && (s["type"] != nil || needType && s["anyOf"] == nil) || typ == "array" && s["items"] == nil || depth == 0 && (typ != "object" || s["properties"] == nil) {
		return fmt.Sprint("the type of ", s)
	}
	properties, _ := s["properties"].(map[string]any)
	var parts []any
	for name, v := range s {
		list, _ := v.([]any)
		bad := !slices.Contains(strings.Fields("type title description "+keywords), name)
		switch name {
		case "anyOf":
			parts, bad = append(parts, list...), bad || len(list) == 0
		case "items", "additionalProperties":
			if _, isBool := v.(bool); name == "items" || !isBool {
				parts = append(parts, v)
			}
		case "properties":
			for key, p := range properties {
				parts, bad = append(parts, p), bad || depth == 0 && !parameterName.MatchString(key)
			}
		case "required":
			bad = bad || list == nil || slices.ContainsFunc(list, func(key any) bool { return properties[fmt.Sprint(key)] == nil })
		case "enum":
			bad = bad || len(list) == 0 || slices.ContainsFunc(list, func(v any) bool { s, _ := v.(string); return s == "" || strings.Contains(s, "/") })
		case "format":
			bad = bad || v != "date-time"
		case "pattern":
			bad = bad || hardPattern.MatchString(fmt.Sprint(v))
		case "minLength", "maxLength", "minItems", "maxItems":
			n, isNumber := v.(float64)
			high, bounded := s["max"+name[3:]].(float64)
			bad = bad || !isNumber || n > 1000 || bounded && n > high
		case "title", "description":
			_, isString := v.(string)
			bad = !isString
		}
		if bad {
			return fmt.Sprintf("%s in %v", name, s)
		}
	}
	for _, part := range parts {
		if why := refusal(part, depth+1, needType); why != "" {
			return why
		}
	}
	return ""
}

// offer sends a registry's tools to the fake vendor, checks them against the
// rules of the real ones, and returns their schemas as they were sent.
func offer(t *testing.T, srv *providertest.Server, protocol provider.Protocol, tools *nanoagent.Registry) (schemas []string) {
	t.Helper()
	a := &nanoagent.Agent{Provider: must(t, "custom/m", provider.Options{BaseURL: srv.URL, Protocol: protocol}), Tools: tools}
	if _, err := a.Run(t.Context(), hello()); err != nil {
		t.Fatalf("%s: %v", protocol, err)
	}
	requests := srv.Requests()
	for i, tool := range requests[len(requests)-1].Request.Tools {
		var s any
		if err := json.Unmarshal(tool.Schema, &s); err != nil {
			t.Fatal(err)
		}
		if why := refusal(s, 0, protocol == provider.Chat); why != "" {
			t.Fatalf("%s: a vendor refuses %s\nfrom %s", protocol, why, tools.Specs()[i].Schema)
		}
		schemas = append(schemas, string(tool.Schema))
	}
	return schemas
}

func TestThirdPartySchemasSuitEveryVendor(t *testing.T) {
	for _, c := range schemaCases {
		t.Run(c.name, func(t *testing.T) {
			tools := new(nanoagent.Registry)
			if err := tools.Register(echoTool("t", c.schema)); err != nil {
				t.Fatal(err)
			}
			srv := providertest.NewServerFunc(t, providertest.Reply("Hello."))
			for _, protocol := range protocols {
				expect(t, offer(t, srv, protocol, tools)[0], c.shown...)
			}
			if out, err := tools.Call(t.Context(), "t", []byte(js(c.valid))); err != nil || out.Text() != js(c.valid) {
				t.Errorf("valid arguments gave %.100s, %v", out.Text(), err)
			}
			if _, err := tools.Call(t.Context(), "t", []byte(js(c.invalid))); c.invalid != "" && err == nil {
				t.Errorf("%s was accepted", c.invalid)
			}
		})
	}
}

func TestARenamedParameterReachesTheToolUnderItsOwnName(t *testing.T) {
	srv := providertest.NewServerFunc(t, providertest.Reply("Hello."))
	tools := nanoagent.NewRegistry(echoTool("t", `{'anyOf':[{'properties':{'ids[]':{'type':'integer'}},'required':['ids[]']}]}`))
	alias := regexp.MustCompile(`ids_\w+`).FindString(offer(t, srv, provider.Anthropic, tools)[0])
	if out, err := tools.Call(t.Context(), "t", fmt.Appendf(nil, `{%q:"7"}`, alias)); err != nil || out.Text() != `{"ids[]":7}` {
		t.Errorf("%s gave %s, %v", alias, out.Text(), err)
	}
	if _, err := tools.Call(t.Context(), "t", fmt.Appendf(nil, `{%q:7,"ids[]":8}`, alias)); err == nil {
		t.Error("two values for one parameter were accepted")
	}
}

// randomSchema mixes keywords with no regard for sense.
func randomSchema(r *rand.Rand, depth int) string {
	pick := func(words string) string { all := strings.Fields(words); return all[r.IntN(len(all))] }
	const junk = `null true false 0 2 -1 1.5 5000 1e30 '' 'a' '3' 'a/b' '(?=a)' '^a$' [] {} ['a','a'] ['a',1,null] {'a':['b']}`
	if depth > 0 && r.IntN(10) == 0 {
		return pick(junk)
	}
	var members []string
	seen := map[string]bool{}
	for range r.IntN(5 - min(depth, 4)/2) {
		sub := func() string { return randomSchema(r, depth+1) }
		var name, value string
		switch kind := r.IntN(9); {
		case kind < 2 && depth < 5:
			name, value = pick(`properties properties properties $defs patternProperties dependencies`), `{'a':`+sub()+`,'`+pick(`b b[] required`)+`':`+sub()+`}`
		case kind == 2 && depth < 5:
			name, value = pick(`anyOf oneOf allOf items prefixItems`), `[`+sub()+`,`+sub()+`]`
		case kind == 3 && depth < 5:
			name, value = pick(`items additionalProperties not if then else contains`), sub()
		case kind < 6 && depth > 0:
			name, value = "type", pick(`'object' 'array' 'string' 'int' 'any' ['string','null'] ['array','object']`)
		case kind == 6:
			name, value = "$ref", pick(`'#' '#/$defs/a' '#/properties/a' '#/properties' '#/anyOf/0' 'a' 5`)
		default:
			name, value = pick(`enum const default required nullable pattern format minimum exclusiveMinimum minLength maxLength
				minItems multipleOf description title $id $anchor properties items anyOf allOf additionalProperties dependentRequired`), pick(junk)
		}
		if !seen[name] {
			seen[name], members = true, append(members, `'`+name+`':`+value)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestNoRegisteredSchemaFailsARequest(t *testing.T) {
	const schemas = 600
	r, tools := rand.New(rand.NewPCG(1, 2)), new(nanoagent.Registry)
	for i := range schemas {
		s := randomSchema(r, 0)
		// Only a schema that applies itself without end, or is not of an object, is beyond mending.
		if err := tools.Register(echoTool(fmt.Sprint("t", i), s)); err != nil && !strings.Contains(err.Error(), "cycle") && !strings.Contains(err.Error(), "root's type") {
			t.Fatalf("%s: %v", s, err)
		}
	}
	specs := tools.Specs()
	if len(specs) < schemas*3/4 {
		t.Fatalf("only %d schemas were registered", len(specs))
	}
	srv := providertest.NewServerFunc(t, providertest.Reply("Hello."))
	for group := range slices.Chunk(specs, 100) {
		var names []string
		for _, spec := range group {
			names = append(names, spec.Name)
		}
		subset, _ := tools.Subset(names...)
		offer(t, srv, provider.Chat, subset)
		if !slices.Equal(offer(t, srv, provider.Anthropic, subset), offer(t, srv, provider.Gemini, subset)) {
			t.Fatal("the same schemas were written in two ways")
		}
	}
}

func TestLlamaTakesThirdPartySchemas(t *testing.T) {
	llama(t, func(t *testing.T, a *nanoagent.Agent, _ provider.Options, stream bool) {
		if stream {
			return // the request is the same
		}
		for _, c := range schemaCases {
			if c.name == "range upside down" {
				continue // if this one got through, the server would fill the machine's memory
			}
			req := &nanoagent.Request{Messages: hello(), Tools: nanoagent.NewRegistry(echoTool("t", c.schema)).Specs(), Settings: nanoagent.Settings{MaxTokens: 1}}
			if _, err := a.Provider.Chat(t.Context(), req); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
	})
}

func TestMessagesFallsBackOverSixteenUnions(t *testing.T) {
	for fields, want := range map[int]string{16: "'format':{'type':'json_schema'", 17: "!json_schema"} {
		var properties, required []string
		for i := range fields {
			union := []string{`{'type':['string','null']}`, `{'anyOf':[{'type':'string'},{'type':'integer'}]}`}[i%2]
			properties, required = append(properties, fmt.Sprintf("'f%d':%s", i, union)), append(required, fmt.Sprintf("'f%d'", i))
		}
		schema := fmt.Sprintf(`{'type':'object','additionalProperties':false,'properties':{%s},'required':[%s]}`, strings.Join(properties, ","), strings.Join(required, ","))
		s := &stub{}
		expect(t, sent(t, s, s.provider(t, "anthropic", provider.Options{}), &nanoagent.Request{Messages: hello(), AnswerSchema: []byte(js(schema))}), want)
	}
}

func TestAnAnswerSchemaLosesWhatVendorsRefuseAndKeepsItsNames(t *testing.T) {
	schema := js(`{'type':'object','properties':{'城市':{'type':'string','pattern':'[a-z]+'}}}`)
	for _, model := range []string{"openai/gpt-4.1", "openai/gpt-5", "gemini/gemini-2.5-flash"} {
		s := &stub{}
		body := sent(t, s, s.provider(t, model, provider.Options{}), &nanoagent.Request{Messages: hello(), AnswerSchema: []byte(schema)})
		expect(t, body, "'城市':{'type':'string'", "!'pattern':")
	}
}
