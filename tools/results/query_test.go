package results_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/results"
)

func TestChecksDoNotChangeWhatAProgramMeans(t *testing.T) {
	const document = `{"a":[3,1,2],"s":"foo bar, Baz","o":{"x":{"y":1}},"big":12345678901234567890123,"f":0.10,"rows":[{"k":"p","n":1},{"k":"q","n":2},{"k":"p","n":4}]}`
	for program := range strings.Lines(`.big, .big + 1, .big * .big, .f, 9007199254740993, (.big | tostring, tojson)
		[(1,2) + (10,20)], [(1,2) * (3,4) - (5,6) / (1,2)], [(1,2) < (.a[0], .a[1])], .a - [1], .o * {x: {z: 2}}, .s / " ", "ab" * 2, 7 % 4
		(.a[] += (1,2)), (.a[0] -= 1), (.o.x.y *= 3), (.f /= 2), (.a[0] %= 2), (.z //= 1), (.a[1:] = [9]), (.a[5] = 0), (.p.q[1].r = 1) | [.a, .o, .f, .z, .p]
		(.a[] |= select(. > 1)), ((.a, .o) |= length), (.a[-1] = 7), ((.a[] | select(. == .)) = 0), ((.. | numbers) |= 0) | [.a, .o]
		.rows | sort_by(-.n), group_by(.k), unique_by(.k), min_by(.n), max_by(.k, .n), INDEX(.k), add(.[].n), JOIN(INDEX(.k); .k)
		reduce .rows[] as {k: $k, ("n"): $n} ({}; .[$k] += $n), [foreach .a[] as $x (0; . + $x; [$x, .])]
		.s | test("BAZ"; "i"), test(["B", "i"]), [match("o"; "g").offset], capture("(?<w>b.r)"), [scan("a.")], [splits(", *")], split(" "), split("A"; "i")
		.s | sub("(?<c>o)"; .c + "!", "?"), gsub("[ao]"; "_"), gsub("A"; ""; "i"), gsub(""; "-"), ltrimstr("foo"), (explode | implode), indices("a"), index("a")
		"a\(.a)b\("c")", @base64 "x\(.s)", (.a | @csv, @json, @text[1:], join("-")), {"k\(1)": 2}, .["s"], ."\("s")", .[("a", "s")]
		del(.a[0], .rows), pick(.o.x), [paths], fromstream(tostream), getpath(["o", "x"]), setpath(["n", 1]; 2), delpaths([["a"]]), path(getpath(["a"])[0])
		.o | with_entries(.key += "1"), walk(if type == "number" then . + 1 end), (tojson | fromjson), contains({x: {}}), has("x"), to_entries
		.a | nth(1), nth(1; .[]), first, [limit(2; .[])], ([., [1]] | transpose), any(. > 2), IN([1], .), pow(.[0]; 2), (map(tostring) | map(tonumber))
		def add: 7; def f(sort; $n): sort + $n; add, f(1; 2), (def join($x): $x; join(1)), (. as $_ | 1), (def g: 1; g + g)
		try error({a: 1}) catch .a, try (.s + 1) catch ., (.s | tonumber)?, (label $out | 1, break $out), (0 | todate), (1, halt, 2)`) {
		query, err := gojq.Parse(program)
		if err != nil {
			t.Fatal(program, err)
		}
		var input any
		decoder := json.NewDecoder(strings.NewReader(document))
		decoder.UseNumber()
		if err := decoder.Decode(&input); err != nil {
			t.Fatal(err)
		}
		var lines []string
		for outputs := query.Run(input); ; {
			value, ok := outputs.Next()
			if _, halted := value.(*gojq.HaltError); !ok || halted {
				break
			} else if err, failed := value.(error); failed {
				t.Fatal(program, err)
			}
			line, _ := gojq.Marshal(value)
			lines = append(lines, string(line))
		}
		if got, want := read(t, document, request{JQ: program}).Text(), strings.Join(lines, "\n"); got != want {
			t.Errorf("%s\ngot:\n%s\nwant:\n%s", program, got, want)
		}
	}
	contains(t, read(t, document, request{JQ: ".big + 1"}).Text(), "12345678901234567890124")
}

func TestProgramReachesNothingOutside(t *testing.T) {
	t.Setenv("RESULTS_TEST", "value")
	contains(t, read(t, `1`, request{JQ: "[env, $ENV]"}).Text(), "[{},{}]")
	for _, program := range []string{`input`, `inputs`, `import "a" as a; 1`, `include "a"; 1`, `import "a" as $a; $a`, `input_filename`, `debug`, `stderr`,
		`_multiply("x"; 2)`, `def _walkable: .; 1`, `def f($_walkable): 1; 1`, `.[`, strings.Repeat("1,", 3000) + "1"} {
		contains(t, read(t, `1`, request{JQ: program}).Text(), "the jq program is not valid")
	}
}

// Each of these would take gigabytes or hours in one instruction, so each must be refused before it.
func TestCostlyInstructionIsRefused(t *testing.T) {
	results.SetTimeout(t, time.Hour)
	const (
		shared = `reduce range(60) as $i ("x" * 1000; [., .]) | `
		merged = `reduce range(60) as $i ("x" * 1000; {a: ., b: .}) | `
		deep   = `reduce range(20000) as $i (1; [.]) | `
		long   = `"x" * 1e7 | `
	)
	for want, programs := range map[string][]string{
		"MiB of memory": {
			`"x" * 1e9`, `1e9 * "x"`, `"x" * infinite`, `["x"] | .[0] *= 1e9`, `try ("x" * 1e9) catch 1`, `("x" * 1e9)?`,
			`null | .[5e8] = 1`, `null | .[5e8] |= 1`, `null | .[5e8] += 1`, `null | .[5e8] //= 1`, `null | setpath([5e8]; 1)`,
			`null | pick(.[5e8])`, `fromstream([[5e8], 1])`, `null | setpath([range(100) | 1e6]; 1)`,
			shared + `.`, shared + `tojson`, shared + `tostring`, shared + `@json`, shared + `"\(.)"`, shared + `@sh "\(.)"`,
			shared + `flatten`, shared + `. == .`, shared + `sort`, shared + `unique`, shared + `contains(.)`, shared + `. - .`,
			shared + `error`, shared + `IN(.)`, shared + `INDEX(.)`, shared + `. as $x | [1, 2] | sort_by($x)`, merged + `. * .`,
			long + `explode`, long + `split("")`, long + `. / ""`, long + `add(limit(1000; repeat(.)))`, long + `[limit(1000; repeat(.))] | add`,
			long + `. as $x | [range(1000)] | join($x)`, long + `. as $x | "a" * 1000 | gsub("a"; $x)`,
			`[range(2e4) | []] + [[range(2e4)]] | transpose`, `"\u0000" * 2e7 | tojson`, `0 | strftime("%1024Y" * 1e6)`,
		},
		"levels deep":    {deep + `tojson`, deep + `.`, deep + `del(getpath([range(20000) | 0]))`, `null | setpath([range(20000) | 0]; 1)`},
		"digits":         {`reduce range(99) as $i (3; . * .)`, `"1" * 1e7 | tonumber`, `"1" * 1e7 | fromjson`},
		"too many pairs": {`[range(3e4)] | . - .`, `[range(3e4)] | contains(.)`, `[range(3e4)] | indices(.)`},
		"be an index":    {shared + `.[.]`, shared + `nth(.)`, shared + `getpath([[1]])`, shared + `. as {(.): $x} | 1`},
	} {
		for _, program := range programs {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			m := read(t, `1`, request{JQ: program})
			runtime.ReadMemStats(&after)
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; !m.IsError || !strings.Contains(m.Text(), want) || allocated > 100 {
				t.Errorf("%s allocated %d MiB and gave %.200q, want %q", program, allocated, m.Text(), want)
			}
		}
	}
}

func TestGrowingQueryIsStoppedAndSparesOthers(t *testing.T) {
	results.SetTimeout(t, time.Hour)
	var wg sync.WaitGroup
	for _, program := range []string{
		`[range(1e9)]`, `[repeat("x" * 1000)]`, `def f: [f]; f`, `reduce range(99) as $i ("x"; . + .)`, `[1] | def f: . + . | f; f`,
		`"x" | last(recurse("\(.)\(.)"))`, `[range(1e5)] as $a | def f: $a | map(f); f`, `[repeat(("x" * 1e5)[:1])]`, `"x" * 3e5 | [match(""; "g")]`,
	} {
		wg.Go(func() {
			m, err := readWith(t.Context(), nanoagent.Limits{}, `1`, request{JQ: program})
			if err != nil || !strings.Contains(m.Text(), "MiB of memory") {
				t.Errorf("%s gave %.200q, %v", program, m.Text(), err)
			}
		})
	}
	contains(t, read(t, orders(5000), request{JQ: `.orders | map(.id) | add`}).Text(), "12497500")
	wg.Wait()
}

func TestGarbageDoesNotCount(t *testing.T) {
	results.SetTimeout(t, time.Hour)
	contains(t, read(t, `1`, request{JQ: `reduce range(100) as $i (0; . + ("x" * 4e6 | utf8bytelength))`}).Text(), "400000000")
}

func TestEndlessWorkIsStopped(t *testing.T) {
	whole := `"` + strings.Repeat("a", 1<<20) + `"`
	for name, in := range map[string]request{
		"loop":              {JQ: `last(repeat(1))`},
		"quadratic matches": {JQ: `[scan("a.*b|a")] | length`},
		"slow pattern":      {Search: `a{1000}a{1000}a{1000}b`, Regex: true},
	} {
		t.Run(name, func(t *testing.T) {
			results.SetTimeout(t, time.Hour)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if _, err := readWith(ctx, nanoagent.Limits{}, whole, in); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a cancelled turn gave %v", err)
			}
			results.SetTimeout(t, 100*time.Millisecond)
			contains(t, read(t, whole, in).Text(), "100ms")
		})
	}
}
