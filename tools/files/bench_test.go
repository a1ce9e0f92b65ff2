package files

import (
	"fmt"
	"strings"
	"testing"
)

const sourceLine = "\tresult, err := compute(ctx, request.Value) // a usual line\n"

func bench(b *testing.B, f *fixture, name string, args any) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := f.call(b.Context(), args); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkTree(b *testing.B) {
	for _, n := range []int{2000, 20_000} {
		f := setup(b)
		for i := range n {
			f.put(fmt.Sprintf("p%d/q%d/f%d.go", i/500, i/20, i), strings.Repeat(sourceLine, 80))
		}
		bench(b, f, fmt.Sprint("glob/", n), globArgs{Pattern: "**/f7.go"})
		bench(b, f, fmt.Sprint("grep/", n), grepArgs{Pattern: `func \w+Handler`})
	}
}

func BenchmarkFile(b *testing.B) {
	for _, mb := range []int{3, 30} {
		n := mb * 1_000_000 / len(sourceLine)
		f := setup(b, "a", strings.Repeat(sourceLine, n)+"left\n")
		size := fmt.Sprint("/", mb, "MB")
		bench(b, f, "first-page"+size, readArgs{Path: "a"})
		bench(b, f, "last-page"+size, readArgs{Path: "a", Offset: n})
		bench(b, f, "grep"+size, grepArgs{Pattern: `func \w+Handler`})
		bench(b, f, "grep-any-case"+size, grepArgs{Pattern: "handler", IgnoreCase: true})
		bench(b, f, "grep-either"+size, grepArgs{Pattern: "TODO|FIXME"})
		bench(b, f, "grep-no-literal"+size, grepArgs{Pattern: `\d{4}`})
		bench(b, f, "edit"+size, editArgs{Path: "a", Old: "left", New: "left."})
	}
}

func BenchmarkNew(b *testing.B) {
	f := setup(b)
	for b.Loop() {
		f.with(Options{})
	}
}
