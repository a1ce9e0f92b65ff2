package jsonx

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEveryPrefixOfAnObjectCloses(t *testing.T) {
	const object = `{"a":"x\"\u00e9é}","list":[1,{"b":[true,"y"]},[]],"n":-12.5,"o":{}}`
	var p Prefix
	var values []string
	for _, c := range []byte("Here: " + object + " and {more}") {
		if value := p.Add(string([]byte{c})); value != nil {
			values = append(values, string(value))
		}
	}
	for _, value := range values {
		if !json.Valid([]byte(value)) || strings.Contains(value, `"n"`) && !strings.Contains(value, "-12.5") {
			t.Errorf("got %s", value)
		}
	}
	if len(values) < 15 || values[len(values)-1] != object {
		t.Errorf("got %q", values)
	}
}

func TestLongPrefixCostsInProportion(t *testing.T) {
	var p Prefix
	total := len(p.Add(`{"a":"`))
	for range 100_000 {
		total += len(p.Add("word "))
	}
	if total > 100*500_000 {
		t.Errorf("the values add up to %d bytes", total)
	}
}
