package results

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/itchyny/gojq"
)

// A meter acts only between instructions, and a single one, such as "x" * 1e9, can exhaust the machine.
// So a program is rewritten to call _afford(kind; a; b) before each such instruction. That passes its
// input on, or stops the query if costs[kind] of a and b is too high.

const maxProgramBytes = 4 << 10

// stepwise are the builtins that need no check: each of their instructions does no more than copy one level of a value.
var stepwise = strings.Fields(`empty not select map map_values recurse while until repeat range limit skip first last
	isempty any all walk path paths tostream truncate_stream combinations length type keys has in to_entries reverse
	arrays objects iterables booleans numbers strings nulls values scalars`)

// checks are for the builtins that can cost more than a walk over their input and arguments, which is what the rest are charged.
var checks = map[string]string{
	"add(f)":          `_afford("walk"; [f]; null)`,
	"with_entries(f)": `_afford("walk"; to_entries | map(f); null)`,
	"min_by(f)":       checkKeys,
	"max_by(f)":       checkKeys,
	"sort_by(f)":      checkKeys,
	"group_by(f)":     checkKeys,
	"unique_by(f)":    checkKeys,

	"contains($x)": checkPairs,
	"inside($x)":   checkPairs,
	"index($x)":    checkPairs,
	"rindex($x)":   checkPairs,
	"indices($x)":  checkPairs + ` | _afford("explode"; .; null)`,

	"explode":           `_afford("explode"; .; null)`,
	"split($x)":         `_afford("/"; .; $x)`,
	"join($x)":          `_afford("join"; .; $x)`,
	"transpose":         `_afford("transpose"; .; null)`,
	"tonumber":          `_afford("tonumber"; .; null)`,
	"fromjson":          `_afford("fromjson"; .; null)`,
	"strftime($x)":      `_afford("strftime"; $x; null)`,
	"strflocaltime($x)": `_afford("strftime"; $x; null)`,

	"getpath($p)":       `_afford("paths"; [$p]; null)`,
	"setpath($p; $x)":   `_afford("paths"; [$p]; null)`,
	"delpaths($ps)":     `_afford("paths"; $ps; null)`,
	"del(f)":            `_afford("paths"; [path(f)]; null)`,
	"pick(f)":           `_afford("paths"; [path(f)]; null)`,
	"fromstream(f)":     `_afford("paths"; [f | .[0]]; null)`,
	"nth($x)":           checkIndex,
	"nth($x; f)":        checkIndex,
	"JOIN($x; f)":       checkIndex,
	"JOIN($x; f; g)":    checkIndex,
	"JOIN($x; f; g; h)": checkIndex,

	"test($re)":            checkMatch(`null`),
	"test($re; $flags)":    checkMatch(`$flags`),
	"match($re)":           checkMatch(`null`),
	"match($re; $flags)":   checkMatch(`$flags`),
	"capture($re)":         checkMatch(`null`),
	"capture($re; $flags)": checkMatch(`$flags`),
	"scan($re)":            checkMatch(`"g"`),
	"scan($re; $flags)":    checkMatch(`$flags + "g"`),
	"splits($re)":          checkMatch(`"g"`),
	"splits($re; $flags)":  checkMatch(`$flags + "g"`),
	"split($re; $flags)":   checkMatch(`$flags + "g"`),
	"sub($re; f)":          checkReplace(`null`),
	"sub($re; f; $flags)":  checkReplace(`$flags`),
	"gsub($re; f)":         checkReplace(`"g"`),
	"gsub($re; f; $flags)": checkReplace(`$flags + "g"`),
}

const (
	checkKeys  = `_afford("walk"; map([f]); null)`
	checkPairs = `_afford("pairs"; .; $x)`
	checkIndex = `_afford("index"; $x; null)`
)

func checkMatch(flags string) string {
	return `_afford("match"; .; if $re | type == "array" then $re else [$re, ` + flags + `] end)`
}

func checkReplace(flags string) string {
	return checkMatch(flags) + ` | _afford("transpose"; [capture($re; ` + flags + `) | [f]]; null)`
}

// helpers are what the rewritten program calls in place of operators.
const helpers = `
	def _walkable: _afford("walk"; .; null);
	def _as_index: _afford("index"; .; null);
	def _assignable(f): path(f) as $p | _afford("paths"; [$p]; null) | getpath($p);
	def _op_add(f; g): g as $b | f as $a | _afford("+"; $a; $b) | $a + $b;
	def _op_subtract(f; g): g as $b | f as $a | _afford("-"; $a; $b) | $a - $b;
	def _op_multiply(f; g): g as $b | f as $a | _afford("*"; $a; $b) | $a * $b;
	def _op_divide(f; g): g as $b | f as $a | _afford("/"; $a; $b) | $a / $b;
	def _op_add_to(f; $x): _assignable(f) |= _op_add(.; $x);
	def _op_subtract_from(f; $x): _assignable(f) |= _op_subtract(.; $x);
	def _op_multiply_by(f; $x): _assignable(f) |= _op_multiply(.; $x);
	def _op_divide_by(f; $x): _assignable(f) |= _op_divide(.; $x);
`

var operatorHelpers = map[gojq.Operator]string{
	gojq.OpAdd: "_op_add", gojq.OpUpdateAdd: "_op_add_to",
	gojq.OpSub: "_op_subtract", gojq.OpUpdateSub: "_op_subtract_from",
	gojq.OpMul: "_op_multiply", gojq.OpUpdateMul: "_op_multiply_by",
	gojq.OpDiv: "_op_divide", gojq.OpUpdateDiv: "_op_divide_by",
}

// compile returns program with its checks. It passes gojq no loader and no inputs,
// so the program reaches no module, file or environment variable.
func compile(program string, m *meter) (*gojq.Code, error) {
	if len(program) > maxProgramBytes {
		return nil, fmt.Errorf("it is over %d bytes", maxProgramBytes)
	}
	query, err := gojq.Parse(program)
	if err != nil {
		return nil, err
	}
	r := rewriter{called: map[string]bool{}}
	r.visit(reflect.ValueOf(query))
	if r.usesReservedName {
		return nil, errors.New("the name of a function or parameter must not start with _")
	}
	definitions := helpers
	for _, name := range slices.Sorted(maps.Keys(r.called)) {
		definitions += checkedBuiltins()[name]
	}
	prelude, err := gojq.Parse(definitions + ".")
	if err != nil {
		return nil, err
	}
	query.FuncDefs = append(prelude.FuncDefs, query.FuncDefs...)
	return gojq.Compile(query, gojq.WithFunction("_afford", 3, 3, m.afford))
}

// checkedBuiltins maps each builtin, as name/arity, to a definition that takes its place and checks before it calls it.
var checkedBuiltins = sync.OnceValue(func() map[string]string {
	definitions := map[string]string{}
	names, _ := call("builtins").Run(nil).Next()
	for _, builtin := range names.([]any) {
		name, arity, _ := strings.Cut(builtin.(string), "/")
		if slices.Contains(stepwise, name) {
			continue
		}
		var parameters, arguments string
		if n := int(arity[0] - '0'); n > 0 {
			letters := strings.Split("fghijklmn"[:n], "")
			parameters = "(" + strings.Join(letters, "; ") + ")"
			arguments = "(" + strings.Join(letters, " | _walkable; ") + " | _walkable)"
		}
		definitions[builtin.(string)] = fmt.Sprintf("def _builtin_%[1]s%[2]s: %[1]s%[3]s; def %[1]s%[2]s: _walkable | _builtin_%[1]s%[2]s;",
			name, parameters, arguments)
	}
	for signature, check := range checks {
		name, _, _ := strings.Cut(signature, "(")
		arity := strings.Count(signature, "(") + strings.Count(signature, ";")
		definitions[fmt.Sprint(name, "/", arity)] = fmt.Sprintf("def _builtin_%[1]s: %[1]s; def %[1]s: %[2]s | _builtin_%[1]s;", signature, check)
	}
	return definitions
})

// A rewriter adds checks to the parts of a program that are not calls, and notes what it calls.
type rewriter struct {
	called           map[string]bool
	usesReservedName bool
}

// visit rewrites a syntax tree from its leaves up. It finds the nodes by reflection, so that it misses no kind of them.
func (r *rewriter) visit(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			r.visit(v.Index(i))
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		for i := range v.Elem().NumField() {
			r.visit(v.Elem().Field(i))
		}
		r.rewrite(v.Interface())
	}
}

func (r *rewriter) rewrite(node any) {
	switch node := node.(type) {
	case *gojq.Func:
		r.called[fmt.Sprint(node.Name, "/", len(node.Args))] = true
		r.noteName(node.Name)
	case *gojq.FuncDef:
		r.noteName(node.Name)
		for _, parameter := range node.Args {
			r.noteName(strings.TrimPrefix(parameter, "$"))
		}
	case *gojq.Query:
		rewriteOperator(node)
	case *gojq.Index:
		if node.Start != nil && !node.IsSlice && !isScalarLiteral(node.Start) {
			node.Start = pipe(node.Start, call("_as_index"))
		}
	case *gojq.PatternObject:
		if node.KeyQuery != nil {
			node.KeyQuery = pipe(node.KeyQuery, call("_as_index"))
		}
	case *gojq.String:
		for i, piece := range node.Queries {
			if piece.Term.Str == nil { // an interpolation
				node.Queries[i] = pipe(piece, call("_walkable"))
			}
		}
	case *gojq.Term:
		if node.Type == gojq.TermTypeFormat && node.Str == nil {
			format := &gojq.Query{Term: &gojq.Term{Type: node.Type, Format: node.Format}}
			*node = gojq.Term{Type: gojq.TermTypeQuery, Query: pipe(call("_walkable"), format), SuffixList: node.SuffixList}
		}
	}
}

// noteName catches names that would reach gojq's unchecked internals, or replace a check.
func (r *rewriter) noteName(name string) {
	r.usesReservedName = r.usesReservedName || strings.HasPrefix(name, "_")
}

func rewriteOperator(q *gojq.Query) {
	switch q.Op {
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		q.Left = call("_assignable", q.Left)
	case gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		if !isScalarLiteral(q.Left) && !isScalarLiteral(q.Right) { // a comparison walks no further than either side
			q.Right = pipe(q.Right, call("_walkable"))
		}
	default:
		if helper, ok := operatorHelpers[q.Op]; ok {
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call(helper, q.Left, q.Right).Term}
		}
	}
}

func isScalarLiteral(q *gojq.Query) bool {
	scalars := []gojq.TermType{gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber, gojq.TermTypeString}
	return q.Term != nil && len(q.Term.SuffixList) == 0 && slices.Contains(scalars, q.Term.Type)
}

func call(name string, arguments ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: arguments}}}
}

func pipe(from, to *gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeQuery, Query: &gojq.Query{Left: from, Op: gojq.OpPipe, Right: to}}}
}
