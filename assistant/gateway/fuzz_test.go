package gateway

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzText(f *testing.F) {
	for _, s := range []string{"/deny ABCDEFGHIJKLMNOPQRSTUVWXYZ why", "/", `..\..\con.txt`, "a.\xff", "# Done\n- a\n<!-- b", strings.Repeat("名", 200) + ".tar.gz"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if name := safeName(s); len(name) > 120 || !filepath.IsLocal("0-"+name) || strings.ContainsAny(name, "/\\ \x00$`'\"") || name[0] == '.' {
			t.Errorf("safeName(%q) = %q", s, name)
		}
		if cmd := parseCommand(s); cmd.name != "" && !strings.HasPrefix(strings.TrimSpace(s), "/") {
			t.Errorf("parseCommand(%q) = %v", s, cmd)
		}
		if !strings.Contains(s, "-->") && !hasTasks("water the plants\n"+s) {
			t.Errorf("%q hides the task before it", s)
		}
	})
}
