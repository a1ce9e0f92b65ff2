package args

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestRepair(t *testing.T) {
	for in, want := range map[string]string{
		`{"a":1,}`:                             `{"a":1}`,
		`{"a":"x",,"b":1,,}`:                   `{"a":"x","b":1}`,
		`{"a":[1,2,],}`:                        `{"a":[1,2]}`,
		`{'a': 'it\'s "x"'}`:                   `{"a":"it's \"x\""}`,
		"```json\n{\"a\": 1}\n```":             `{"a":1}`,
		"```\n{a: True, b: None, c: False}```": `{"a":true,"b":null,"c":false}`,
		`{"p":"a\nb/c.txt",}`:                  `{"p":"a\nb/c.txt"}`,
		`{"p":"C:\\new\\u.txt",}`:              `{"p":"C:\\new\\u.txt"}`,
		"{\"p\":\"two\nlines\"}":               `{"p":"two\nlines"}`,
		`{"re":"\d+\.\w"}`:                     `{"re":"\\d+\\.\\w"}`,
		`{"n":12345678901234567890123,}`:       `{"n":12345678901234567890123}`,
		`{"a":"x" "b":"y"}`:                    `{"a":"x","b":"y"}`,
		`{"l":["abc,",],"s":"“q” // no",}`:     `{"l":["abc,"],"s":"“q” // no"}`,
		"{\"a\":1, // why\n/* b */ \"b\":2}":   `{"a":1,"b":2}`,
		`"{\"a\":1}"`:                          `{"a":1}`,
		`{“a”: “it’s\n”, "b": [“”]}`:           `{"a":"it’s\n","b":[""]}`,
		`{"a":{"b":1}}}`:                       `{"a":{"b":1}}`,
		`{城市: '北京'}`:                           `{"城市":"北京"}`,
	} {
		if got, err := Repair(in); err != nil || string(got) != want {
			t.Errorf("Repair(%s) = %s, %v; want %s", in, got, err, want)
		}
	}
}

func TestRepairRefuses(t *testing.T) {
	for _, in := range []string{
		``, `[1]`, `5`, `null`, `here: {"a":1}`, `{"a":1}{"a":2}`, `{"a":1}, "b":2}`,
		`{"cmd":"rm -rf build/ca`, `{"a":1`, `{"a":[1,2}`, `{"a":}`, `{"a"}`, `{"a":[1,...]}`, `{"a":1.}`, `{"a":007}`,
		`{"a":hello}`, `{"a":"say "hi" now"}`, `{"a":["x""y"]}`, `{"a":"x"+"y"}`, `{"a":NaN}`, `{"a":[1,000]}`,
		`{"p":"C:\new\dir"}`, `{'a':'\x41'}`, `{"a":"it\'s"}`,
		`{“a”: “x", "b": "y”}`, `{“a”: “say “hi” now”}`, `{“a”: “cut}`, `{“a”: “x\”}`,
		`{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `,}`,
		`{"a":[` + strings.Repeat("1,", 50_000) + `]}`,
	} {
		if got, err := Repair(in); err == nil {
			t.Errorf("Repair(%.60s) = %.60s, want an error", in, got)
		}
	}
}

func TestRepairKeepsValuesAndNeverCompletes(t *testing.T) {
	for seed := range 300 {
		want := rapid.MapOfN(rapid.String(), rapid.SliceOfN(rapid.String(), 1, 3), 1, 3).Example(seed)
		whole, _ := json.Marshal(want)
		broken := string(whole[:len(whole)-1]) + ",}"
		fixed, err := Repair(broken)
		var got map[string][]string
		if err != nil || json.Unmarshal(fixed, &got) != nil || !cmp.Equal(want, got) {
			t.Fatalf("Repair(%s) = %s, %v", broken, fixed, err)
		}
		for i := range broken {
			if got, err := Repair(broken[:i]); err == nil {
				t.Fatalf("Repair(%s) completed it to %s", broken[:i], got)
			}
		}
	}
}

const testSchema = `{"type":"object","additionalProperties":false,"required":["n"],"properties":{
	"n":{"type":"integer","maximum":1e30}, "f":{"type":"number"}, "b":{"type":"boolean"}, "s":{"type":"string"},
	"l":{"type":"array","items":{"type":"integer"}}, "o":{"$ref":"#"},
	"m":{"type":"object","additionalProperties":{"type":"boolean"}},
	"either":{"type":["string","integer"]}, "opt":{"anyOf":[{"type":"integer"},{"type":"null"}]}}}`

func TestCheck(t *testing.T) {
	c, err := Compile([]byte(testSchema), Options{})
	if err != nil {
		t.Fatal(err)
	}
	for in, want := range map[string]string{
		`{"s":"<x>","n":1}`:                  `{"s":"<x>","n":1}`,
		`{"n":"5","f":"1.5","b":"True"}`:     `{"b":true,"f":1.5,"n":5}`,
		`{"n":5.0,"s":12345}`:                `{"n":5,"s":"12345"}`,
		`{"n":"9007199254740993"}`:           `{"n":9007199254740993}`,
		`{"n":1e3,"l":"[1,\"2\"]","s":null}`: `{"l":[1,2],"n":1000}`,
		`{"n":1,"o":"{\"n\":\"2\"}"}`:        `{"n":1,"o":{"n":2}}`,
		`{"n":1,"m":{"k":"false"}}`:          `{"m":{"k":false},"n":1}`,
		`{"n":1,"either":"5","opt":null}`:    `{"n":1,"either":"5","opt":null}`,
		`{"n":1,"opt":"5"}`:                  `{"n":1,"opt":5}`,
		`{"n":1,"l":"['1',2,]"}`:             `{"l":[1,2],"n":1}`,
		`{"n":1,"n":1}`:                      `{"n":1,"n":1}`,
	} {
		if got, err := c.Check([]byte(in)); err != nil || string(got) != want {
			t.Errorf("Check(%s) = %s, %v; want %s", in, got, err, want)
		}
	}
	for in, want := range map[string]string{
		`{"n":5.5}`:              "at '/n': got number, want integer",
		`{"n":"5 apples"}`:       "got string, want integer",
		`{"n":1,"l":"[1,2"}`:     "want array",
		`{"n":1,"o":"{\"n\":1"}`: "want object",
		`{"n":1,"s":false}`:      "got boolean, want string",
		`{"n":null}`:             "got null",
		`{"n":1,"l":"1,2"}`:      "want array",
		`{"z":1,"y":1,"b":1}`:    "additional properties 'y', 'z' not allowed; at '/b': got number, want boolean; missing property 'n'",
		`{"n":1,"n":2}`:          "twice",
		`{"n":1e99999999}`:       "out of range",
		strings.Repeat(`{"o":`, 200) + "1" + strings.Repeat("}", 200): "nested",
	} {
		if _, err := c.Check([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check(%.60s) = %v, want %q", in, err, want)
		}
	}
}

func TestCompileLoadsNothing(t *testing.T) {
	if _, err := Compile([]byte(`{"$ref":"file:///schema.json"}`), Options{}); err == nil || !strings.Contains(err.Error(), "no URLLoader") {
		t.Errorf("got %v", err)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`{'n': "5", l: [1,2,], /* c */ "o": "{\"n\":1e2}",}`)
	c, _ := Compile([]byte(testSchema), Options{})
	f.Fuzz(func(t *testing.T, in string) {
		fixed, err := Repair(in)
		if err != nil {
			return
		}
		if !json.Valid(fixed) || fixed[0] != '{' {
			t.Fatalf("Repair gave %s", fixed)
		}
		if final, err := c.Check(fixed); err == nil {
			if again, err := c.Check(final); err != nil || string(again) != string(final) {
				t.Fatalf("%s became %s, %v", final, again, err)
			}
		}
	})
}

func BenchmarkRepair(b *testing.B) {
	for name, in := range map[string]string{
		"100KB string": fmt.Sprintf(`{"s":%q,}`, strings.Repeat("a/b\n", 25_000)),
		"1MB string":   fmt.Sprintf(`{"s":%q,}`, strings.Repeat("a/b\n", 250_000)),
		"most tokens":  `{"a":[` + strings.Repeat("1,", 2000) + `]}`,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Repair(in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
