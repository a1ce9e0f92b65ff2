package results_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func preview(whole string, limit int) string { return tool.Spec().Preview("call_1", whole, limit) }

func orders(n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":%d,"customer":{"name":"Customer %d","vip":%v},"total":%d.50,"tags":["a","b"],"note":"Leave it at door %d"}`,
			i, i%97, i%7 == 0, i%300, i)
	}
	return `{"orders":[` + strings.Join(items, ",") + `],"next":"page-2"}`
}

func TestPreviewTellsTheShape(t *testing.T) {
	var wide strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&wide, `"key%d":{"a":1},`, i)
	}
	for whole, wants := range map[string][]string{
		orders(1000): {`id "call_1"`, "a JSON object of 2 keys", "\n.orders: array of 1000 items\n", `.orders[].customer.name: string "Customer 0"`, `.next: string "page-2"`},
		`[{"a b":null,"n":12345678901234567890},{"a b":[1]},{"a b":[]}]`: {`.[]."a b": null|array of 0 to 1 item`, ".[].n: number 12345678901234567890 (optional)"},
		`{"wide":{` + wide.String() + `"z":1},"last":{"x":true}}`:        {".wide: object of 5001 keys", ".last.x: boolean true", "Other paths are left out"},
		strings.Repeat("{\"level\":\"info\"}\n", 900):                    {"15300 bytes, JSON Lines", "900 items", `.[].level: string "info"`},
		"name,note\n" + strings.Repeat("Ann,\"a,\nb\"\n", 900):           {"CSV with 2 columns and 901 rows", "\nname,note\nAnn"},
		"first\n" + strings.Repeat("line\n", 900) + "last\n":             {"text of 902 lines", "\nfirst\nline\n", "line\n[Bytes ", "left out.]\nline\n", "last\n"},
		`[` + strings.Repeat("1,", 9000):                                 {"text of 1 line"},
		strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000):        {"text of 1 line"},
	} {
		contains(t, preview(whole, 2048), wants...)
	}
}

func TestPreviewFitsItsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, limit := strings.Repeat(texts.Draw(t, "text"), 5), rapid.IntRange(256, 2048).Draw(t, "limit")
		whole = rapid.SampledFrom([]string{"", "<untrusted-1>"}).Draw(t, "mark") + whole
		if rapid.Bool().Draw(t, "as JSON") {
			data, _ := json.Marshal(rapid.MapOf(rapid.String(), rapid.Just([]string{whole})).Draw(t, "object"))
			whole = string(data)
		}
		got, reference := preview(whole, limit), preview(whole, 256)
		if len(got) > limit || !utf8.ValidString(got) || got != preview(whole, limit) {
			t.Fatalf("%d bytes: %q", len(got), got)
		}
		if len(reference) > 256 || strings.Contains(reference, "\n") {
			t.Fatalf("the reference is %q", reference)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for _, n := range []int{100, 18_000, 270_000} {
		whole := orders(n)
		b.Run(fmt.Sprint(len(whole)/1000, "kB/preview"), func(b *testing.B) {
			for b.Loop() {
				preview(whole, 2048)
			}
		})
		for name, in := range map[string]request{
			"page":   {Offset: len(whole) / 2},
			"search": {Search: "page-2"},
			"regex":  {Search: `page-\d`, Regex: true},
			"jq":     {JQ: `.orders | group_by(.customer.name) | map({name: .[0].customer.name, sum: map(.total) | add})`},
		} {
			b.Run(fmt.Sprint(len(whole)/1000, "kB/turn with ", name), func(b *testing.B) {
				for b.Loop() {
					if m := read(b, whole, in); m.IsError {
						b.Fatal(m.Text())
					}
				}
			})
		}
	}
}
