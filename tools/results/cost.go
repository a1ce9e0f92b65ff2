package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/itchyny/gojq"
)

const (
	valueBytes  = 16  // a value's place in an array
	memberBytes = 64  // its place in an object
	matchBytes  = 512 // the object that describes a match or one of its groups

	maxDepth       = 10_000 // gojq recurses on values, and a Go program cannot recover from a full stack
	maxDigits      = 1000   // parsing a number takes quadratic time
	maxNumberBits  = 4 * maxDigits
	maxComparisons = 1e8 // in one instruction, which nothing can interrupt
)

var (
	errDeepValue  = fmt.Errorf("the query nests a value more than %d levels deep", maxDepth)
	errLongNumber = fmt.Errorf("a number has more than %d digits", maxDigits)
	errArrayIndex = errors.New("an array cannot be an index here; use indices")
)

// A cost returns about how many bytes an operation on a and b will allocate. If the operation
// would take too long, it stops the query. Operands of the wrong type are left for gojq to report.
type cost func(m *meter, a, b any) int

var costs = map[string]cost{
	"walk": walkCost, "pairs": pairsCost, "paths": pathsCost, "index": indexCost, "match": matchCost,
	"+": addCost, "-": subtractCost, "*": multiplyCost, "/": splitCost,
	"join": joinCost, "transpose": transposeCost, "tonumber": toNumberCost, "fromjson": fromJSONCost,
	"explode":  func(_ *meter, a, _ any) int { return 2 * shallowSize(a, valueBytes) },
	"strftime": func(_ *meter, format, _ any) int { return shallowSize(format, 256) }, // "%1024Y" makes 1,024 bytes
}

// afford is the jq function _afford.
func (m *meter) afford(input any, arguments []any) any {
	m.reserve(costs[arguments[0].(string)](m, arguments[1], arguments[2]))
	if err := m.stopped(); err != nil {
		return err
	}
	return input
}

// size returns the bytes that v would take if no part of it were shared. Sharing lets a few
// steps, such as [., .] forty times, make a value that no builtin could finish walking.
func (m *meter) size(v any) int {
	total := 0
	var add func(v any, depth int) bool
	add = func(v any, depth int) bool {
		if total += valueBytes; total > m.limit {
			m.outOfMemory()
			return false
		}
		if depth > maxDepth {
			m.cancel(errDeepValue)
			return false
		}
		switch v := v.(type) {
		case []any:
			for _, item := range v {
				if !add(item, depth+1) {
					return false
				}
			}
		case map[string]any:
			for key, member := range v {
				if total += escapedSize(key); !add(member, depth+1) {
					return false
				}
			}
		case string:
			total += escapedSize(v)
		default:
			total += shallowSize(v, 1)
		}
		return true
	}
	add(v, 0)
	return total
}

// escapedSize allows for the characters that JSON or HTML writes as six.
func escapedSize(s string) int {
	size := len(s)
	for _, c := range []byte(s) {
		if c < ' ' && c != '\n' || c == 0x7f || c == '"' || c == '\'' {
			size += 5
		}
	}
	return size
}

// shallowSize returns the bytes that a copy of v's top level takes, counting perByte for each byte of a string.
func shallowSize(v any, perByte int) int {
	switch v := v.(type) {
	case string:
		return product(len(v), perByte)
	case json.Number:
		return len(v)
	case *big.Int:
		return v.BitLen() / 3
	case []any:
		return len(v) * valueBytes
	case map[string]any:
		return len(v) * memberBytes
	}
	return 0
}

// product multiplies without overflow. Its largest result is above any limit, and leaves room to add to.
func product[N int | float64](a int, b N) int {
	if p := float64(a) * float64(b); p > 0 {
		return int(min(p, math.MaxInt/8))
	}
	return 0
}

// walkCost allows for an output that is longer than the input, and that is copied as it grows.
func walkCost(m *meter, a, _ any) int { return 3 * m.size(a) }

// pairsCost is for operations that compare each part of a with each part of b.
func pairsCost(m *meter, a, b any) int {
	if product(m.size(a)/valueBytes, m.size(b)/valueBytes) > maxComparisons {
		m.cancel(errors.New("the query compares too many pairs of values; look them up in an object, as INDEX makes"))
	}
	return shallowSize(a, 1)
}

func addCost(_ *meter, a, b any) int { return shallowSize(a, 1) + shallowSize(b, 1) }

func subtractCost(m *meter, a, b any) int {
	if _, ok := a.([]any); ok {
		return pairsCost(m, a, b)
	}
	return 0
}

func multiplyCost(m *meter, a, b any) int {
	for _, operands := range [][2]any{{a, b}, {b, a}} {
		switch v := operands[0].(type) {
		case string:
			times, _ := gojq.ToFloat64(operands[1])
			return product(len(v), times)
		case map[string]any:
			return walkCost(m, a, nil) + walkCost(m, b, nil)
		case *big.Int:
			if v.BitLen() > maxNumberBits {
				m.cancel(errLongNumber)
			}
		}
	}
	return 0
}

func splitCost(_ *meter, a, b any) int {
	s, _ := a.(string)
	separator, _ := b.(string)
	return product(strings.Count(s, separator), 3*valueBytes)
}

func joinCost(m *meter, items, separator any) int {
	return walkCost(m, items, nil) + 3*product(shallowSize(items, 0)/valueBytes, shallowSize(separator, 1))
}

// transposeCost counts the nulls that pad each row to the length of the longest.
func transposeCost(m *meter, a, _ any) int {
	rows, _ := a.([]any)
	longest := 0
	for _, row := range rows {
		longest = max(longest, shallowSize(row, 0))
	}
	return walkCost(m, a, nil) + product(len(rows), longest)
}

func toNumberCost(m *meter, a, _ any) int {
	if s, ok := a.(string); ok && len(s) > maxDigits && strings.Trim(s[:maxDigits], "+-.0123456789") == "" {
		m.cancel(errLongNumber)
	}
	return 0
}

// fromJSONCost decodes the text under the meter first. What fits then will fit again.
func fromJSONCost(m *meter, a, _ any) int {
	s, _ := a.(string)
	if len(s) <= maxDigits {
		return 0
	}
	value, _ := m.decode(s) // gojq reports bad syntax, and the meter has the other errors
	return walkCost(m, value, nil)
}

// pathsCost counts the array that setting an index makes: .[1e8] = 1 pads with nulls.
func pathsCost(m *meter, a, _ any) int {
	paths, _ := a.([]any)
	largest := m.size(a)
	for _, path := range paths {
		keys, _ := path.([]any)
		if m.Err() != nil {
			break
		} else if len(keys) > maxDepth {
			m.cancel(errDeepValue)
		}
		padding := 0
		for _, key := range keys {
			indexCost(m, key, nil)
			index, _ := gojq.ToFloat64(key)
			padding = min(padding+product(valueBytes, index), m.limit+1)
		}
		largest = max(largest, padding)
	}
	return largest
}

// indexCost refuses array[array], which is a search that the check of indices would not see.
func indexCost(m *meter, key, _ any) int {
	if _, ok := key.([]any); ok {
		m.cancel(errArrayIndex)
	}
	return 0
}

// matchCost is for a regular expression, given as [pattern, flags]. Unless even the worst case is quick,
// it first finds the matches under the meter, since gojq's own search cannot be stopped.
func matchCost(m *meter, a, b any) int {
	s, _ := a.(string)
	arguments, _ := b.([]any)
	var given [2]string
	for i := range min(len(arguments), len(given)) {
		given[i], _ = arguments[i].(string)
	}
	source, flags := given[0], given[1]
	if strings.Contains(flags, "i") {
		source = "(?i)" + source
	}
	if strings.Contains(flags, "m") {
		source = "(?s)" + source
	}
	p := m.patterns[source]
	if p == nil {
		var err error
		if p, err = compilePattern(source); err != nil {
			m.cancel(&programError{err.Error()})
			return 0
		}
		m.patterns[source] = p
	}

	matches := 1
	if strings.Contains(flags, "g") {
		matches += len(s)
	}
	if product(product(p.instructions, len(s)), matches) > maxComparisons/10 {
		most, find := matches, p.finder(s, m.step)
		matches = 0
		for from := 0; from <= len(s) && matches < most; matches++ {
			start, end, found := find(from)
			if !found {
				break
			}
			from = resumeAfter(s, start, end)
		}
	}
	return product(matches, matchBytes*(1+p.alone.NumSubexp()))
}
