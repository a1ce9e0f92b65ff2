package jsonx_test

import (
	"testing"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

func TestCountValues(t *testing.T) {
	for data, want := range map[string]int{
		``:                        0,
		`"a,[{"`:                  1,
		`{"a":[1,{}],"b":null}`:   5,
		`[1,2,3,4,5,6,7,8,9,0,1]`: 8, // it stops just over the limit
		`junk [{},{}]`:            4,
	} {
		if got := jsonx.CountValues([]byte(data), 7); got != want {
			t.Errorf("%s has %d values, want %d", data, got, want)
		}
	}
}
