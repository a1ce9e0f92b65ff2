package tape

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestVersion1(t *testing.T) {
	exchanges, err := Load("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, x := range exchanges {
		got = append(got, x.Request.Method, x.Request.URL, string(x.Request.Body), x.Response.Header["Content-Type"], string(x.Response.Body), x.Response.End)
	}
	want := []string{
		"POST", "https://llm.example/v1/chat/completions?key=REDACTED", `{"n":9007199254740993}`, "text/event-stream", "data: a\n\ndata: b\r\n\r\n", "dropped",
		"POST", "https://llm.example/upload", "\xff\x00", "", "", "stalled",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// Whatever loads must save, and load again the same.
func FuzzDecode(f *testing.F) {
	sample, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		exchanges, err := decode(data)
		if err != nil {
			return
		}
		path := filepath.Join(t.TempDir(), "tape.json")
		if err := Save(path, exchanges, &Secrets{}); err != nil {
			t.Fatal(err)
		}
		again, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, x := range exchanges {
			if i, diff := Match(again, x.Request, &Secrets{}); i < 0 {
				t.Error(diff)
			}
		}
	})
}
